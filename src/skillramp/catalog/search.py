"""Searches the catalog for a person, with the router that agents use."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache

from skillramp.package.listing import Listing
from skillramp.routing.router import Match, Router
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.view import View

# Most revisions only change a percent, so they can share the previous revision's router.
_router: Callable[[tuple[Listing, ...]], Router] = lru_cache(8)(Router)


def search(
    view: View, caller: Caller, text: str, most: int | None = None, exclude: Collection[str] = ()
) -> list[Match]:
    """Returns the visible skills that share a word with `text`, however weak the match is."""
    visible = view.visible(caller)
    router = view.memo(caller, "router", lambda: _router(tuple(map(_listing, visible.values()))))
    matches = router.search(text, k=most or len(visible), min_score=0, exclude=exclude)
    return [match for match in matches if match.words]


def _listing(skill: SkillState) -> Listing:
    """The router leaves out a disabled skill, which a person must still be able to look up."""
    listing = skill.listing()
    return replace(listing, status="deprecated") if skill.status == "disabled" else listing
