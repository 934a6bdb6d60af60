"""How the catalog's skills are used, and one skill's calls."""

import re
from collections.abc import Sequence

from flask import Response, request
from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import HEADERS, page, render
from skillramp.releases.queries import releases_of
from skillramp.telemetry import insight, records
from skillramp.telemetry.usage_csv import usage_csv

_MAX_DAYS = 3650
_RECORDS = 25
_OUTCOMES = ("fine", "refusal", "error", "not_run")


@page("/insight", "readers")
def report(context: RequestContext) -> Response:
    days = whole_number("days", 30, _MAX_DAYS)
    found = insight.report(context.node.store, context.view, context.caller, days, timed=False)
    shown = page_of(sorted(found.rows, key=lambda row: -row.calls), 50)
    rows = insight.with_times(context.node.store, shown.rows, days)
    return render("insight.html", report=found, days=days, page=shown, rows=rows)


@page("/insight.csv", "readers")
def spreadsheet(context: RequestContext) -> Response:
    days = whole_number("days", 30, _MAX_DAYS)
    found = insight.report(context.node.store, context.view, context.caller, days)
    # Without a byte-order mark, Excel reads a Chinese team's name in the system's code page.
    content = usage_csv(map(vars, found.rows)).encode()
    saved = {"Content-Disposition": "attachment; filename=usage.csv"}
    return Response(content, headers=HEADERS | saved, mimetype="text/csv")


@page("/skills/<name>/calls", "readers")
def calls(context: RequestContext, name: str) -> Response:
    skill, days = context.skill(name), whole_number("days", 30, _MAX_DAYS)
    store, view, caller = context.node.store, context.view, context.caller
    whole, versions = insight.usage(store, skill.name, days)
    with store.read() as connection:
        released = list(releases_of(connection, skill.name))
    version, outcome = _choice("version", released), _choice("outcome", _OUTCOMES)
    before = _time("before")
    found = records.records(
        store,
        view,
        caller,
        name,
        before=before,
        version=version,
        outcome=outcome,
        most=_RECORDS + 1,
    )
    return render(
        "calls.html",
        skill=skill,
        days=days,
        usage=whole,
        versions=versions,
        daily=insight.daily(store, name, days),
        choices={"version": (released, version), "outcome": (_OUTCOMES, outcome)},
        before=before,
        records=found[:_RECORDS],
        more=len(found) > _RECORDS,
    )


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
