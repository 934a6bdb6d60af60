"""Presents a working tree as a catalog with one revision, which offers every tier."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.client.sources.base import EMPTY_SNAPSHOT
from skillramp.errors import NotFound, SkillrampError
from skillramp.package.layout import SKILLS
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.package.worktree import Worktree, read_worktree, walk
from skillramp.snapshot.model import Phase, PublishedRelease, SkillState, Snapshot

log = logging.getLogger("skillramp")

REVISION = "local"


class WorkingTreeSource:
    is_frozen, dropped_batches = False, 0

    def __init__(self, root: Path) -> None:
        if not (root / SKILLS).is_dir():
            raise SkillrampError(f"{root} is not a marketplace: it has no {SKILLS}/ folder")
        self._root = root
        self._stamps: object = None
        self.tree = Worktree({}, {})
        self.snapshot = EMPTY_SNAPSHOT
        self.refresh()

    def refresh(self) -> bool:
        stamps = {}
        for path in walk(self._root / SKILLS):
            with suppress(FileNotFoundError):
                status = (self._root / SKILLS / path).lstat()
                stamps[path] = status.st_ctime_ns, status.st_mtime_ns, status.st_size
        if stamps != self._stamps:
            self.tree = read_worktree(self._root)
            for error in self.tree.broken.values():
                log.warning("left out: %s", error)
            skills = {name: _state(package) for name, package in self.tree.packages.items()}
            self.snapshot, self._stamps = Snapshot(REVISION, {REVISION: 1}, skills), stamps
        return True

    def why_absent(self, name: str) -> str | None:
        broken = self.tree.broken.items()
        return next((str(e) for folder, e in broken if key(Path(folder).name) == key(name)), None)

    def pin(self, session_id: str, held: str | None) -> str:
        return REVISION

    def pin_many(self, held: Mapping[str, str]) -> Mapping[str, str]:
        return held

    def digest(self, skill: SkillState, version: str) -> str:
        if version != skill.tip:
            raise NotFound(f"The working tree has {skill.name} {skill.tip}, not {version}.")
        return skill.offers[version].digest

    def package(self, skill: SkillState, version: str, digest: str) -> Package:
        package = self.tree.packages.get(key(skill.name))
        if package is None or package.digest != digest:
            raise SkillrampError("its files changed just now")
        return package

    def report(self, event: dict[str, Any]) -> None:
        pass

    def flush(self) -> bool:
        return True

    def close(self) -> None:
        pass


def _state(package: Package) -> SkillState:
    manifest = package.manifest
    return SkillState(
        name=manifest.name,
        tip=manifest.version,
        tier="L3",
        owner=manifest.owner,
        teams=manifest.teams,
        status=manifest.status,
        replaced_by=manifest.replaced_by,
        pin=None,
        phases=(Phase(0, manifest.version),),
        withdrawn={},
        offers={manifest.version: PublishedRelease(manifest.listing, package.digest)},
    )
