"""Compares two releases of a skill for one reader, with nothing that the reader may not see."""

from functools import cache, lru_cache

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.hidden_skills import shown_manifest
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import Release, archive_of, manifest_of, may_read_files
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.compatibility import differences
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.schema_comparison import Difference, worst_first
from skillramp.core.snapshot import SkillState


class Upgrades:
    """Serves one request, and reads each manifest once."""

    def __init__(self, context: RequestContext, state: SkillState) -> None:
        self._context, self._state = context, state
        self._manifest = cache(self._read_manifest)

    def differences(self, old: Release, new: Release) -> list[Difference]:
        view, caller = self._context.view, self._context.caller
        before, after = (
            shown_manifest(view, caller, self._manifest(self._state.name, each.version))
            for each in (old, new)
        )
        lost: frozenset[str] = frozenset()
        if before.type == after.type == "instructions":
            store, name = self._context.node.store, self._state.name
            lost = _file_names(store, name, old.digest) - _file_names(store, name, new.digest)
        found = differences(before, after, self.other_skill, lost)
        if all(may_read_files(caller, self._state, each) for each in (old, new)):
            return found
        return worst_first(_without_names(each) for each in found)

    def other_skill(self, name: str) -> Manifest | None:
        """Returns the manifest that agents get of a skill, if the reader may see it."""
        other = self._context.view.visible(self._context.caller).get(key(name))
        if other is None or other.active_version is None:
            return None
        return self._manifest(other.name, other.active_version)

    def _read_manifest(self, name: str, version: str) -> Manifest:
        with self._context.node.store.read() as connection:
            return manifest_of(connection, name, version)


@lru_cache(maxsize=1024)
def _file_names(store: Store, name: str, digest: str) -> frozenset[str]:
    """A release never changes, and a skill's page asks for eleven of them."""
    with store.read() as connection:
        return frozenset(unpack(archive_of(connection, digest), name)[0])


def _without_names(difference: Difference) -> Difference:
    if difference.place == ("files",):
        return Difference(difference.place, "are removed or renamed", difference.risk)
    return difference
