"""The list of skills with its search and filters, the teams, and the guide for contributors."""

from collections.abc import Sequence
from typing import Any

from flask import Response, request
from werkzeug.exceptions import BadRequest, NotFound

from skillramp.catalog import search
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.insight import usage
from skillramp.catalog.site import snippets
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render
from skillramp.core import limits

_MAX_SHARED = 150


@page("/", "readers")
def skills(context: RequestContext) -> Response:
    index, text = (
        search.skill_index(context.view, context.caller),
        request.args.get("q", "").strip(),
    )
    if len(text) > limits.SEARCH_CHARS:
        raise BadRequest(
            gettext("A search is at most %(most)s characters.", most=limits.SEARCH_CHARS)
        )
    given = {name: value for name in index.facets if (value := request.args.get(name, "").strip())}
    chosen = {name: index.facets[name].labels.get(given[name].casefold()) for name in given}
    unknown = {name: given[name] for name in given if chosen[name] is None}
    found = search.find(
        context.node.store, context.view, context.caller, text, given, limits.SEARCH_RESULTS
    )
    return render(
        "skills.html",
        400 if unknown else 200,
        text=text,
        facets=index.facets,
        chosen=chosen,
        filters={name: label for name, label in chosen.items() if label},
        unknown=unknown,
        any=bool(index.keys),
        cut=bool(text) and len(found) == limits.SEARCH_RESULTS,
        **_rows(context, found),
    )


@page("/teams", "readers")
def teams(context: RequestContext) -> Response:
    index = search.skill_index(context.view, context.caller)
    owners = index.facets["team"]
    rows = [
        (name, len(owners.members[folded]), len(index.shared.get(name, ())))
        for folded, name in sorted(owners.labels.items())
    ]
    return render("teams.html", page=page_of(rows, 100))


@page("/teams/<path:name>", "readers")
def team(context: RequestContext, name: str) -> Response:
    index = search.skill_index(context.view, context.caller)
    owners = index.facets["team"]
    if (label := owners.labels.get(name.casefold())) is None:
        raise NotFound(gettext("There is no team named “%(name)s”.", name=name[:100]))
    shared = [context.skill(each) for each in index.shared.get(label, ())[:_MAX_SHARED]]
    owned = list(owners.members[name.casefold()])
    return render("team.html", team=label, shared=shared, **_rows(context, owned))


@page("/contribute", "readers")
def contribute(context: RequestContext) -> Response:
    return render("contribute.html", install=snippets.INSTALL_SKILLRAMP)


def _rows(context: RequestContext, keys: Sequence[str]) -> dict[str, Any]:
    shown, visible = page_of(keys), context.view.visible(context.caller)
    health = usage.health(context.node.store, shown.rows)
    return {"page": shown, "rows": [(visible[name], health.get(name)) for name in shown.rows]}
