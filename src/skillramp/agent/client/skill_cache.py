"""Keeps what a client builds from a snapshot in memory: loaded skills, and the router."""

from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.routing.terms import NO_TERMS, with_terms
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key
from skillramp.core.snapshot import SkillState, Snapshot, is_offered

if TYPE_CHECKING:
    from skillramp.core.routing.router import Router


class SkillCache:
    def __init__(self, source: SkillSource, embeddings: str | None) -> None:
        self._source, self._embeddings = source, embeddings
        self._loaded: OrderedDict[tuple[str, str, str], LoadedSkill] = OrderedDict()
        self._building = ForkSafeLock()
        self._listings: list[Listing] = []
        self._index: RoutingIndex | None = None
        self._prefetched: Snapshot | None = None

    def skill(self, state: SkillState, version: str, digest: str) -> LoadedSkill:
        if (skill := self._loaded.get((state.name, version, digest))) is None:
            skill = LoadedSkill(self._source.package(state, version, digest))
            self._loaded[state.name, version, digest], self._prefetched = skill, None
            if len(self._loaded) > limits.LOADED_RELEASES:
                self._loaded.popitem(last=False)
        return skill

    def index(self, snapshot: Snapshot) -> "RoutingIndex":
        if (index := self._index) and index.snapshot is snapshot:
            return index
        with self._building:
            if (index := self._index) and index.snapshot is snapshot:
                return index
            return self._build_index(snapshot)

    def _build_index(self, snapshot: Snapshot) -> "RoutingIndex":
        # NumPy is slow to import, and `call` needs none.
        from skillramp.core.routing.router import Router

        versions = {name: _live_versions(state) for name, state in snapshot.skills.items()}
        releases = [
            (snapshot.skills[name].listing(version), snapshot.skills[name].offers[version].digest)
            for name, used in versions.items()
            for version in used
        ]
        digests = {digest for _, digest in releases}
        terms = self._source.terms(digests)
        listings = [
            with_terms(listing, terms.get(digest, NO_TERMS)) for listing, digest in releases
        ]
        # Most revisions only move a percent, and leave the text as it was.
        same = self._index.router if self._index and listings == self._listings else None
        router = same or Router(listings, embeddings=self._embeddings)
        varying = {n: v for n, v in versions.items() if _varies(snapshot.skills[n], v)}
        self._index = RoutingIndex(snapshot, router, varying, digests <= terms.keys())
        self._listings = listings
        return self._index

    def prefetch(self) -> None:
        """Builds the router and loads both versions of used skills before a request needs them."""
        snapshot = self._source.snapshot
        if self._index and not self._index.has_all_terms:
            with self._building:
                self._build_index(snapshot)
        elif self._index:
            self.index(snapshot)
        if snapshot is self._prefetched:
            return
        with suppress(SkillrampError):
            for name in {name for name, *_ in list(self._loaded)}:
                if state := snapshot.skills.get(key(name)):
                    for version in state.offers.keys() & {state.active_version, state.now.canary}:
                        self.skill(state, version, state.offers[version].digest)
            self._prefetched = snapshot


class RoutingIndex(NamedTuple):
    snapshot: Snapshot
    router: "Router"
    varying: dict[str, list[str]]  # The versions of each skill that differs between sessions.
    has_all_terms: bool


def _live_versions(state: SkillState) -> list[str]:
    if not is_offered(state.tier, state.status):
        return []
    offered = (version for phase in state.phases for version in (phase.stable, phase.canary))
    return sorted(state.offers.keys() & ({state.pin} if state.pin else set(offered)))


def _varies(state: SkillState, versions: list[str]) -> bool:
    return len(versions) > 1 or (bool(versions) and bool(state.withdrawn or not state.now.stable))
