"""The routes for the usage report, and for records of calls and requests."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.telemetry import insight, records


class ReportQuery(Struct):
    days: Annotated[int, Meta(ge=1, le=3660)] = 30


class RecordsQuery(Struct):
    skill: Annotated[str, Meta(description="Default: every skill that the caller owns")] = ""
    type: Literal["call", "route"] = "call"
    before: Annotated[float, Meta(ge=0, le=1e12, description="The last record's `at`")] = 0
    limit: Annotated[int, Meta(ge=1, le=500)] = records.PAGE


class Records(Struct):
    records: list[records.Record]


@route("GET", "/api/v1/report", "readers")
def report(context: RequestContext, query: ReportQuery) -> insight.UsageReport:
    """Returns the usage of each skill and version, and what needs attention."""
    return insight.report(context.node.store, context.view, context.caller, query.days)


@route("GET", "/api/v1/records", "readers")
def list_records(context: RequestContext, query: RecordsQuery) -> Records:
    """Lists records of calls or of requests, newest first.

    Only the skill's owner and operators get the `private` field.
    """
    store, view, caller = context.node.store, context.view, context.caller
    page = records.records(
        store, view, caller, query.skill, type=query.type, before=query.before, most=query.limit
    )
    return Records(page)
