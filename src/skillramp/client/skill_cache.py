"""What a client has made from a snapshot: loaded skills, and the router."""

from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from skillramp.client.sources.base import Source
from skillramp.errors import SkillrampError
from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.runtime.fork_safe_lock import Lock
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.snapshot.model import SkillState, Snapshot, is_offered

if TYPE_CHECKING:
    from skillramp.routing.router import Router

MAX_LOADED = 256


class SkillCache:
    def __init__(self, source: Source, embeddings: str | None) -> None:
        self._source, self._embeddings = source, embeddings
        self._loaded: OrderedDict[tuple[str, str, str], LoadedSkill] = OrderedDict()
        self._building = Lock()
        self._listings: list[Listing] = []
        self._index: Index | None = None
        self._readied: Snapshot | None = None

    def skill(self, state: SkillState, version: str, digest: str) -> LoadedSkill:
        if (skill := self._loaded.get((state.name, version, digest))) is None:
            skill = LoadedSkill(self._source.package(state, version, digest))
            self._loaded[state.name, version, digest], self._readied = skill, None
            if len(self._loaded) > MAX_LOADED:
                self._loaded.popitem(last=False)
        return skill

    def index(self, snapshot: Snapshot) -> "Index":
        if (index := self._index) and index.snapshot is snapshot:
            return index
        # NumPy is slow to import, and `call` needs none.
        from skillramp.routing.router import Router

        with self._building:
            index = self._index
            if not index or index.snapshot is not snapshot:
                versions = {name: _in_use(state) for name, state in snapshot.skills.items()}
                listings = [
                    snapshot.skills[name].listing(version)
                    for name, used in versions.items()
                    for version in used
                ]
                # Most revisions only move a percent, and leave the text as it was.
                same = index and listings == self._listings
                router = (
                    index.router
                    if index and same
                    else Router(listings, embeddings=self._embeddings)
                )
                varying = {
                    name: used
                    for name, used in versions.items()
                    if _varies(snapshot.skills[name], used)
                }
                index = self._index = Index(snapshot, router, varying)
                self._listings = listings
            return index

    def keep_ready(self) -> None:
        """Does for a new snapshot what a request would wait for, or could not do in an outage."""
        snapshot = self._source.snapshot
        if self._index:
            self.index(snapshot)
        if snapshot is self._readied:
            return
        with suppress(SkillrampError):
            for name in {name for name, *_ in list(self._loaded)}:
                if state := snapshot.skills.get(key(name)):
                    for version in state.offers.keys() & {state.active_version, state.now.canary}:
                        self.skill(state, version, state.offers[version].digest)
            self._readied = snapshot


class Index(NamedTuple):
    snapshot: Snapshot
    router: "Router"
    varying: dict[str, list[str]]  # the indexed versions of skills that differ between sessions


def _in_use(state: SkillState) -> list[str]:
    if not is_offered(state.tier, state.status):
        return []
    offered = (version for phase in state.phases for version in (phase.stable, phase.canary))
    return sorted(state.offers.keys() & ({state.pin} if state.pin else set(offered)))


def _varies(state: SkillState, versions: list[str]) -> bool:
    return len(versions) > 1 or (bool(versions) and bool(state.withdrawn or not state.now.stable))
