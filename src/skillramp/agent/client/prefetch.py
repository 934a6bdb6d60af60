"""Fills the cache with all that a host needs to start without a catalog or a package index."""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from skillramp.agent import cache
from skillramp.agent.client.sources import CatalogSource
from skillramp.agent.runtime.sandbox.dependencies import install
from skillramp.core.errors import InvalidFile, NotFound, SkillrampError
from skillramp.core.formats.documents import nearest
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.result import SkillError
from skillramp.core.snapshot import SkillState
from skillramp.core.user_folders import cache_root, is_read_only

_RUN_WITHOUT_A_WORKER = ("instructions", "workflow")


@dataclass(frozen=True)
class Prefetched:
    skill: str
    version: str
    active: bool  # whether a new session outside the canary gets it
    error: str | None  # why this release could not run on any host like this one


def prefetch(source: CatalogSource, names: Collection[str]) -> Iterator[Prefetched]:
    """Fetches these skills and those that they call, or all. Raises if the fault is not theirs."""
    if source.outage:
        raise SkillrampError(source.outage)
    if is_read_only(cache_root()):
        raise SkillrampError(f"{cache_root()} is read-only: set SKILLRAMP_CACHE to another folder")
    skills = {name: each for name, each in source.snapshot.skills.items() if _versions(each)}
    for name in names:
        if key(name) not in skills:
            meant = nearest(name, (each.name for each in skills.values()))
            hint = f" Did you mean {meant}?" if meant else ""
            raise NotFound(f"No skill named {name!r} is offered to this token.{hint}")
    source.save_snapshot()
    # A host routes among all skills, whichever of them were named.
    digests = {offer.digest for each in skills.values() for offer in each.offers.values()}
    if digests - source.terms(digests).keys():
        raise SkillrampError("the catalog did not send the terms that routing needs: try again")
    waiting = deque(map(key, names) if names else skills)
    while waiting:
        if state := skills.pop(waiting.popleft(), None):
            for version in _versions(state):
                error = None
                try:
                    manifest = _fetch(source, state, version)
                    waiting += map(key, manifest.needed_skills)
                    if manifest.type not in _RUN_WITHOUT_A_WORKER:
                        install(manifest.dependencies)
                except (InvalidFile, SkillError) as fault:
                    error = str(fault)
                yield Prefetched(state.name, version, version == state.active_version, error)


def _versions(state: SkillState) -> list[str]:
    """Returns the versions that a new or a resumed session, or a shadow run, may need."""
    in_use = state.versions_in_use
    shadowed = {state.shadow.version} if state.shadow and in_use else set()
    return sorted(state.offers.keys() & (in_use | shadowed))


def _fetch(source: CatalogSource, state: SkillState, version: str) -> Manifest:
    digest = state.offers[version].digest
    manifest = source.package(state, version, digest).manifest
    if not cache.cached_archive(digest):  # A running host does without, and so is not told.
        raise SkillrampError(f"{state.name} {version} could not be written to {cache_root()}")
    return manifest
