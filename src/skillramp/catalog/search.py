"""Filters and searches the catalog for a person, with the router that agents use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

from skillramp.catalog.store.view import View
from skillramp.core.routing.router import Router
from skillramp.core.routing.text import is_cjk
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState

_MAX_OPTIONS = 150

# Most revisions only change a percent, so they can share the previous revision's router.
_router: Callable[[tuple[Listing, ...]], Router] = lru_cache(8)(Router)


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
    view: View, caller: Caller, text: str, filters: Mapping[str, str], most: int | None = None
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
    return list(dict.fromkeys([*_ranked(view, caller, text, most, others), *named]))[:most]


def _ranked(
    view: View, caller: Caller, text: str, most: int | None, exclude: Collection[str]
) -> list[str]:
    """Returns the skills that share a word with `text`, however weak the match is."""
    visible = view.visible(caller)
    router = view.memo(caller, "router", lambda: _router(tuple(map(_listing, visible.values()))))
    matches = router.search(text, k=most or len(visible), min_score=0, exclude=exclude)
    offered = cache(partial(router.search, text, exclude=exclude))
    # Unrelated Chinese texts often share single characters, so that alone is not a match.
    typed = set(text.split())
    return [
        key(match.listing.name)
        for match in matches
        if any(len(word) > 1 or not is_cjk(word) or word in typed for word in match.words)
        or (len(match.words) > 1 and match in offered())
    ]


def _listing(skill: SkillState) -> Listing:
    """The router leaves out a disabled skill, which a person must still be able to look up."""
    listing = skill.listing()
    return replace(listing, status="deprecated") if skill.status == "disabled" else listing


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
