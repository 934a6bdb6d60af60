"""Filters and searches the catalog for a person, with the router that agents use."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import stored_terms
from skillramp.catalog.store.view import View
from skillramp.core.protocol.skills import Terms
from skillramp.core.routing.router import Router
from skillramp.core.routing.terms import with_terms
from skillramp.core.routing.text import is_cjk
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState, is_offered

_MAX_OPTIONS = 150


@dataclass(frozen=True)
class Facet:
    labels: Mapping[str, str]  # each value's spelling, by its case-folded form
    members: Mapping[str, Mapping[str, None]]  # by folded value: skill keys, in list order
    options: Sequence[str]  # the commonest labels


@dataclass(frozen=True)
class FilterIndex:
    """The list's filters. They are built once for each revision and audience, not per request."""

    keys: Sequence[str]
    facets: Mapping[str, Facet]
    shared: Mapping[str, Sequence[str]]  # by team: other teams' L2 skills that it may use


def skill_index(view: View, caller: Caller) -> FilterIndex:
    return view.memo(
        caller, "facets", lambda: _build_index(view.visible(caller), view.settings.teams)
    )


def find(
    store: Store,
    view: View,
    caller: Caller,
    text: str,
    filters: Mapping[str, str],
    most: int | None = None,
) -> Sequence[str]:
    """Returns the keys of the skills that pass the filters. With a `text`, the best `most`."""
    index = skill_index(view, caller)
    found = index.keys
    for name, value in filters.items():
        members = index.facets[name].members.get(value.casefold(), {})
        found = list(members if found is index.keys else filter(members.__contains__, found))
    if not text:
        return found
    others = () if found is index.keys else frozenset(index.keys).difference(found)
    # People also type half a name, which the router does not match.
    part = key(text)
    named = (name for name in found if part in name)
    visible = view.visible(caller).values()
    router = view.memo(caller, "router", lambda: router_of(store, caller, visible))
    ranked = _ranked(router, text, most or len(visible), others)
    return list(dict.fromkeys([*ranked, *named]))[:most]


def router_of(store: Store, caller: Caller, skills: Iterable[SkillState]) -> Router:
    """Returns a router over these skills, which reads no body that the caller may not."""
    return _router(store, tuple(_entry(caller, skill) for skill in skills))


def listings(store: Store, view: View, caller: Caller) -> list[Listing]:
    """Returns what the caller's search reads of each skill."""
    return _with_terms(store, [_entry(caller, skill) for skill in view.visible(caller).values()])


def _ranked(router: Router, text: str, most: int, exclude: Collection[str]) -> list[str]:
    """Returns the skills that share a word with `text`, however weak the match is."""
    matches = router.search(text, k=most, min_score=0, exclude=exclude)
    offered = cache(partial(router.search, text, exclude=exclude))
    # Unrelated Chinese texts often share single characters, so that alone is not a match.
    typed = set(text.split())
    return [
        key(match.listing.name)
        for match in matches
        for words in [match.words]
        if any(len(word) > 1 or not is_cjk(word) or word in typed for word in words)
        or (len(words) > 1 and match in offered())
    ]


class _Entry(NamedTuple):
    listing: Listing
    digest: str
    with_body: bool


def _entry(caller: Caller, skill: SkillState) -> _Entry:
    listing = skill.listing()
    if skill.status == "disabled":  # the router would leave it out, and a person may look it up
        listing = replace(listing, status="deprecated")
    # Visitors may not read an L1 skill's files, and a search would tell them what is in those.
    with_body = caller.role != "anonymous" or is_offered(skill.tier)
    return _Entry(listing, skill.offers[listing.version].digest, with_body)


# Most revisions only change a percent, so they can share the previous revision's router.
@lru_cache(8)
def _router(store: Store, entries: tuple[_Entry, ...]) -> Router:
    return Router(_with_terms(store, entries))


def _with_terms(store: Store, entries: Sequence[_Entry]) -> list[Listing]:
    with store.read() as connection:
        stored = stored_terms(connection, {entry.digest for entry in entries})
    found = []
    for listing, digest, with_body in entries:
        terms = stored.get(digest, Terms())
        found.append(with_terms(listing, terms if with_body else Terms(terms.title)))
    return found


def _build_index(visible: Mapping[str, SkillState], teams: Iterable[str]) -> FilterIndex:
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
    return FilterIndex(list(listings), facets, dict(shared))


def _facet(pairs: Iterable[tuple[str | None, str]], always: Sequence[str] = ()) -> Facet:
    labels = {label.casefold(): label for label in always}
    members: dict[str, dict[str, None]] = {folded: {} for folded in labels}
    for label, name in pairs:
        if label:
            labels.setdefault(folded := label.casefold(), label)
            members.setdefault(folded, {})[name] = None
    commonest = sorted(members, key=lambda folded: -len(members[folded]))[:_MAX_OPTIONS]
    return Facet(labels, members, [labels[folded] for folded in sorted(commonest)])
