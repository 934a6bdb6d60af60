"""The list of skills with its search and filters, the teams, and the guide for contributors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flask import Response, request
from werkzeug.exceptions import BadRequest, NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.search import search
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render
from skillramp.package.names import key
from skillramp.snapshot.model import SkillState
from skillramp.telemetry import insight

MAX_QUERY_CHARS = 2000
MAX_FOUND = 250
_MAX_OPTIONS = 150


@dataclass(frozen=True)
class _Facet:
    labels: Mapping[str, str]  # each value's spelling, by its case-folded form
    members: Mapping[str, Mapping[str, None]]  # by folded value: skill keys, in list order
    options: Sequence[str]  # the commonest labels


@dataclass(frozen=True)
class _Index:
    """The list's filters. They are built once for each revision and audience, not per request."""

    keys: Sequence[str]
    facets: Mapping[str, _Facet]
    shared: Mapping[str, Sequence[str]]  # by team: other teams' L2 skills that it may use


@page("/", "readers")
def skills(context: RequestContext) -> Response:
    index, text = _index(context), request.args.get("q", "").strip()
    if len(text) > MAX_QUERY_CHARS:
        raise BadRequest(gettext("A search is at most %(most)s characters.", most=MAX_QUERY_CHARS))
    given = {name: value for name in index.facets if (value := request.args.get(name, "").strip())}
    chosen = {name: index.facets[name].labels.get(given[name].casefold()) for name in given}
    unknown = {name: given[name] for name in given if chosen[name] is None}
    found = index.keys
    for name, value in given.items():
        members = index.facets[name].members.get(value.casefold(), {})
        found = list(members if found is index.keys else filter(members.__contains__, found))
    if text:
        found = _search(context, index, text, found)
    return render(
        "skills.html",
        400 if unknown else 200,
        text=text,
        facets=index.facets,
        chosen=chosen,
        unknown=unknown,
        any=bool(index.keys),
        cut=bool(text) and len(found) == MAX_FOUND,
        **_rows(context, found),
    )


@page("/teams", "readers")
def teams(context: RequestContext) -> Response:
    index = _index(context)
    owners = index.facets["team"]
    rows = [
        (name, len(owners.members[folded]), len(index.shared.get(name, ())))
        for folded, name in sorted(owners.labels.items())
    ]
    return render("teams.html", page=page_of(rows, 100))


@page("/teams/<path:name>", "readers")
def team(context: RequestContext, name: str) -> Response:
    index = _index(context)
    owners = index.facets["team"]
    if (label := owners.labels.get(name.casefold())) is None:
        raise NotFound(gettext("There is no team named “%(name)s”.", name=name[:100]))
    shared = [context.skill(each) for each in index.shared.get(label, ())[:_MAX_OPTIONS]]
    owned = list(owners.members[name.casefold()])
    return render("team.html", team=label, shared=shared, **_rows(context, owned))


@page("/contribute", "readers")
def contribute(context: RequestContext) -> Response:
    return render("contribute.html")


def _search(context: RequestContext, index: _Index, text: str, among: Sequence[str]) -> list[str]:
    """Returns the router's matches, then names that contain the text, for a half-typed name."""
    others = () if among is index.keys else frozenset(index.keys).difference(among)
    ranked = (
        key(m.listing.name) for m in search(context.view, context.caller, text, MAX_FOUND, others)
    )
    part = key(text)
    return list(dict.fromkeys([*ranked, *(name for name in among if part in name)]))[:MAX_FOUND]


def _rows(context: RequestContext, keys: Sequence[str]) -> dict[str, Any]:
    shown, visible = page_of(keys), context.view.visible(context.caller)
    health = insight.health(context.node.store, shown.rows)
    return {"page": shown, "rows": [(visible[name], health.get(name)) for name in shown.rows]}


def _index(context: RequestContext) -> _Index:
    view = context.view
    return view.memo(
        context.caller,
        "site",
        lambda: _build_index(view.visible(context.caller), view.settings.teams),
    )


def _build_index(visible: Mapping[str, SkillState], teams: Iterable[str]) -> _Index:
    # One import can bring hundreds of experiments, which would bury what agents can use.
    states = sorted(visible.items(), key=lambda pair: not pair[1].active_version)
    listings = {name: each.offers[each.active_version or each.tip].listing for name, each in states}
    shared = defaultdict(list)
    for name, each in states:
        for team in set(each.teams) - {each.owner} if each.tier == "L2" else ():
            shared[team].append(name)
    facets = {
        "tier": _facet(((each.tier, name) for name, each in states), ("L1", "L2", "L3")),
        "domain": _facet((each.domain, name) for name, each in listings.items()),
        "team": _facet(((each.owner, name) for name, each in states), [*teams, *shared]),
        "tag": _facet((tag, name) for name, each in listings.items() for tag in each.tags),
        "status": _facet(
            ((each.status, name) for name, each in states), ("active", "deprecated", "disabled")
        ),
    }
    return _Index(list(listings), facets, dict(shared))


def _facet(pairs: Iterable[tuple[str | None, str]], always: Sequence[str] = ()) -> _Facet:
    labels = {label.casefold(): label for label in always}
    members: dict[str, dict[str, None]] = {folded: {} for folded in labels}
    for label, name in pairs:
        if label:
            labels.setdefault(folded := label.casefold(), label)
            members.setdefault(folded, {})[name] = None
    commonest = sorted(members, key=lambda folded: -len(members[folded]))[:_MAX_OPTIONS]
    return _Facet(labels, members, [labels[folded] for folded in sorted(commonest)])
