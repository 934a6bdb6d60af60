"""The routes for the usage report, and for records of calls and requests."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.insight import findings, records


class ReportQuery(Struct):
    days: Annotated[int, Meta(ge=1, le=3660)] = 30


class Records(Struct):
    records: list[records.Record]


@route("GET", "/api/v1/report", "readers")
def report(context: RequestContext, query: ReportQuery) -> findings.UsageReport:
    """Returns the usage of each skill and version, and what needs attention."""
    return findings.report(context.node.store, context.view, context.caller, query.days)


@route("GET", "/api/v1/records", "readers")
def list_records(context: RequestContext, query: records.RecordsQuery) -> Records:
    """Lists records of calls or of requests, newest first.

    Only the skill's owner and operators get the `private` field.
    """
    return Records(records.records(context.node.store, context.view, context.caller, query))
