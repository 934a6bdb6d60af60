"""Recognises a request that got no offer only because its skill is not shared with the caller."""

from collections.abc import Callable
from functools import lru_cache

from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.routing.router import Router
from skillramp.snapshot.model import Caller
from skillramp.snapshot.view import View
from skillramp.telemetry.batch import DecodedBatch
from skillramp.telemetry.events import Route

_EVERYONE = Caller(role="operator")

# Most revisions only change a percent, so they can share the previous revision's router.
_router: Callable[[tuple[Listing, ...]], Router] = lru_cache(1)(Router)


def mark_unavailable(view: View, caller: Caller, batch: DecodedBatch) -> None:
    """Routes each request without an offer again, over all skills. A client cannot do that."""

    def build() -> Router:
        skills = view.visible(_EVERYONE).values()
        return _router(tuple(skill.listing() for skill in skills if skill.active_version))

    routes = (event for event in batch.events.values() if isinstance(event, Route))
    for event in routes:
        if event.offered or event.unavailable or not event.request:
            continue
        if len(visible := view.visible(caller)) < len(view.visible(_EVERYONE)):
            best = view.memo(_EVERYONE, "offered router", build).search(event.request, k=1)
            event.unavailable = any(key(match.listing.name) not in visible for match in best)
