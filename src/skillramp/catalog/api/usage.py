"""The routes for the usage report, and for records of calls and requests."""

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.insight import findings, records
from skillramp.core.protocol.usage import (
    FeedbackQuery,
    FeedbackReasons,
    Records,
    RecordsQuery,
    ReportQuery,
    UsageReport,
)


@route("GET", "/api/v1/report", "readers")
def report(context: RequestContext, query: ReportQuery) -> UsageReport:
    """Returns the usage of each skill and version, and what needs attention."""
    return findings.report(context.node.store, context.view, context.caller, query.days)


@route("GET", "/api/v1/feedback", "readers")
def list_feedback(context: RequestContext, query: FeedbackQuery) -> FeedbackReasons:
    """Lists the reasons given with feedback on the skills that the caller owns, newest first."""
    return records.latest_reasons(context.node.store, context.view, context.caller, query)


@route("GET", "/api/v1/records", "readers")
def list_records(context: RequestContext, query: RecordsQuery) -> Records:
    """Lists records of calls or of requests, newest first.

    Only the skill's owner and operators get the `private` field.
    """
    return Records(records.records(context.node.store, context.view, context.caller, query))
