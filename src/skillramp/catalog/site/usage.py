"""How the catalog's skills are used, and one skill's calls."""

from flask import Response

from skillramp.catalog import insight, records
from skillramp.catalog.access import Ask
from skillramp.catalog.site.frame import HEADERS, page, render
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.spreadsheet import usage_csv

_MAX_DAYS = 3650
# Paged by number: a batch's records share one time, so a time cannot say where a page ended.
_RECORDS = 250


@page("/insight", "readers")
def report(ask: Ask) -> Response:
    found = insight.report(ask, whole_number("days", 30, _MAX_DAYS))
    busiest = sorted(found.rows, key=lambda row: -row.calls)
    return render("insight.html", report=found, days=found.days, page=page_of(busiest, 50))


@page("/insight.csv", "readers")
def spreadsheet(ask: Ask) -> Response:
    found = insight.report(ask, whole_number("days", 30, _MAX_DAYS))
    # Without a byte-order mark, Excel reads a Chinese team's name in the system's code page.
    content = usage_csv(map(vars, found.rows)).encode("utf-8-sig")
    saved = {"Content-Disposition": "attachment; filename=usage.csv"}
    return Response(content, headers=HEADERS | saved, mimetype="text/csv")


@page("/skills/<name>/calls", "readers")
def calls(ask: Ask, name: str) -> Response:
    skill, days = ask.skill(name), whole_number("days", 30, _MAX_DAYS)
    whole, versions = insight.usage(ask, name, days)
    return render(
        "calls.html",
        skill=skill,
        days=days,
        usage=whole,
        versions=versions,
        page=page_of(records.records(ask, name, most=_RECORDS)),
        most=_RECORDS,
    )
