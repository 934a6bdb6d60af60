"""How the catalog's skills are used, and one skill's calls and feedback."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from flask import Response, request
from msgspec.structs import replace
from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.insight import findings, records, shared_failures, usage
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import HEADERS, page, render
from skillramp.catalog.store.releases import visible_releases
from skillramp.core.formats.spreadsheet import structs_to_csv
from skillramp.core.protocol.usage import FeedbackQuery, RecordsQuery, Usage

_MAX_DAYS = 3650
_RECORDS = 25
_REASONS = 50
_SHARED = 10
_OUTCOMES = ("fine", "refusal", "error", "not_run")

_Query = TypeVar("_Query", RecordsQuery, FeedbackQuery)


@page("/insight", "readers")
def report(context: RequestContext) -> Response:
    days = whole_number("days", 30, _MAX_DAYS)
    found = findings.recent_report(context.node.store, context.view, context.caller, days)
    shown = page_of(found.rows, 50)
    rows = usage.of_versions(context.node.store, shown.rows, days)
    return render("insight.html", report=found, days=days, page=shown, rows=rows)


@page("/insight.csv", "readers")
def spreadsheet(context: RequestContext) -> Response:
    days = whole_number("days", 30, _MAX_DAYS)
    found = findings.report(context.node.store, context.view, context.caller, days)
    saved = {"Content-Disposition": "attachment; filename=usage.csv"}
    return Response(structs_to_csv(Usage, found.rows), headers=HEADERS | saved, mimetype="text/csv")


@page("/skills/<name>/calls", "readers")
def calls(context: RequestContext, name: str) -> Response:
    skill, days = context.skill(name), whole_number("days", 30, _MAX_DAYS)
    store, view, caller = context.node.store, context.view, context.caller
    whole, versions = usage.of_skill(store, skill.name, days)
    with store.read() as connection:
        released = list(visible_releases(connection, caller, skill))
    filters: dict[str, Any] = {
        "version": _choice("version", released),
        "outcome": _choice("outcome", _OUTCOMES),
        "error_code": _text("error_code"),
        "session": _text("session"),
        "before": _time("before"),
    }
    filters = {name: value for name, value in filters.items() if value}
    query = RecordsQuery(skill.name, limit=_RECORDS, **filters)
    found = records.records(store, view, caller, query)
    more = found and records.records(store, view, caller, _next_one(query, found[-1].at))
    return render(
        "calls.html",
        skill=skill,
        days=days,
        usage=whole,
        versions=versions,
        daily=usage.daily(store, name, days),
        choices={"version": released, "outcome": _OUTCOMES, "error_code": list(whole.codes)[:100]},
        filters=filters,
        records=found,
        more=bool(more),
    )


@page("/skills/<name>/feedback", "readers")
def feedback(context: RequestContext, name: str) -> Response:
    skill, store = context.owned_skill(name), context.node.store
    query = FeedbackQuery(skill.name, before=_time("before") or 0, limit=_REASONS)
    read = partial(records.latest_reasons, store, context.view, context.caller)
    found = read(query)
    more = found.feedback and read(_next_one(query, found.feedback[-1].at)).feedback
    return render(
        "feedback.html",
        skill=skill,
        shared=page_of(shared_failures.of_skill(store, skill.name), _SHARED),
        reasons=found.feedback,
        total=found.total,
        before=query.before,
        more=bool(more),
    )


def _next_one(query: _Query, last_at: float) -> _Query:
    return replace(query, before=last_at, limit=1)


def _text(name: str) -> str:
    return request.args.get(name, "").strip().replace("\0", "\ufffd")  # PostgreSQL refuses a NUL


def _choice(name: str, choices: Sequence[str]) -> str | None:
    text = request.args.get(name, "").strip()
    if text and text not in choices:
        raise BadRequest(
            gettext(
                "“%(name)s” has no choice “%(text)s”. It takes: %(choices)s",
                name=name,
                text=text[:40],
                choices=", ".join(choices[:10]),
            )
        )
    return text or None


def _time(name: str) -> float | None:
    text = request.args.get(name, "").strip()
    if text and not re.fullmatch(r"\d{1,11}(\.\d{1,9})?", text):
        raise BadRequest(gettext("“%(name)s” takes a time, in seconds since 1970.", name=name))
    return float(text) if text else None
