"""Reads new commits into releases. Nothing that it writes is visible until the sync commits."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from skillramp.errors import InvalidFile
from skillramp.package.archive import pack
from skillramp.package.cases import CASES_FILE
from skillramp.package.manifest import Manifest
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.package.worktree import name_taken
from skillramp.releases import history
from skillramp.releases.git import Repository
from skillramp.releases.history import FolderChange
from skillramp.releases.queries import releases_of
from skillramp.store import bulk
from skillramp.store.database import Store
from skillramp.store.tables import archives, skills

_BUFFER_BYTES = 16 << 20


@dataclass(frozen=True)
class SkillAtTip:
    """A skill's last good state on the branch."""

    folder: str
    manifest: Manifest
    notes: bytes


@dataclass
class Scan:
    releases: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)  # new rows
    tips: dict[str, SkillAtTip | None] = field(default_factory=dict)  # by skill; None: deleted
    refusals: dict[str, str | None] = field(default_factory=dict)  # by folder; None: not refused


def scan(
    store: Store, repo: Repository, head: str, since: str | None, refused: Collection[str]
) -> Scan:
    """Reads the commits after `since`, or all of them, and checks the `refused` folders again."""
    with store.read() as connection:
        present = sa.select(skills.c.folder, skills.c.skill).where(skills.c.folder.is_not(None))
        stored = dict(connection.execute(present).all())
    reader = _Reader(store, repo, stored if since else {})
    for _, changes in groupby(history.changes(repo, head, since), attrgetter("commit")):
        # Deletions first, so that a moved skill does not conflict with its old folder.
        reader.read(sorted(changes, key=lambda change: bool(change.files)))
    found = reader.found
    # A folder that was refused because its name was taken may be valid now.
    again = {*(refused if since else ()), *filter(found.refusals.get, found.refusals)}
    at = history.committed_at(repo, head) if again else 0
    reader.read(FolderChange(head, at, folder, repo.tree(head, folder)) for folder in sorted(again))
    if not since:
        for folder, skill in stored.items():
            if not found.refusals.get(folder):
                found.tips.setdefault(skill, None)
    reader.write_archives()
    return found


class _Reader:
    def __init__(self, store: Store, repo: Repository, skill_in: dict[str, str]) -> None:
        self.found = Scan()
        self._store = store
        self._repo = repo
        self._skill_in = skill_in
        self._folder_of = {skill: folder for folder, skill in skill_in.items()}
        self._archives: dict[tuple[str, str], dict[str, Any]] = {}
        self._buffered = 0

    def read(self, changes: Iterable[FolderChange]) -> None:
        for change in changes:
            try:
                if change.files:
                    self._accept(change, self._repo.package(change.folder, change.files))
                else:
                    self._remove(change.folder)
                self.found.refusals[change.folder] = None
            except InvalidFile as error:
                self.found.refusals[change.folder] = str(error).replace("\0", "")

    def write_archives(self) -> None:
        """Stores the buffered archives, so that the sync's own transaction stays short."""
        with self._store.write() as connection:
            bulk.insert_missing(connection, archives, list(self._archives.values()))
        self._archives.clear()
        self._buffered = 0

    def _accept(self, change: FolderChange, package: Package) -> None:
        skill = key(package.manifest.name)
        if (other := self._folder_of.get(skill, change.folder)) != change.folder:
            raise InvalidFile(name_taken(package, other))
        self._release(skill, change, package)
        self._remove(change.folder)
        self._folder_of[skill], self._skill_in[change.folder] = change.folder, skill
        extras = filter(None, (package.find("README.md"), package.find(CASES_FILE)))
        notes = pack({path: package.files[path] for path in extras})
        self.found.tips[skill] = SkillAtTip(change.folder, package.manifest, notes)

    def _remove(self, folder: str) -> None:
        if skill := self._skill_in.pop(folder, None):
            del self._folder_of[skill]
            self.found.tips[skill] = None

    def _release(self, skill: str, change: FolderChange, package: Package) -> None:
        """Records a new version. If the scan finds several contents for it, the last one wins:
        a rebase merge also lands a pull request's drafts, and review saw only the final one."""
        manifest, version = package.manifest, package.manifest.version
        with self._store.read() as connection:
            known = releases_of(connection, skill).get(version)
        if known and known.digest != package.digest:
            message = (
                f"{manifest.name} {version} was released from {known.commit[:12]} "
                "with other content, and a release never changes"
            )
            raise InvalidFile(package.problem("version", message=message, help="raise the version"))
        if known or self.found.releases.get((skill, version), {}).get("digest") == package.digest:
            return
        self.found.releases[skill, version] = {
            "skill": skill,
            "version": version,
            "tier": manifest.tier,
            "digest": package.digest,
            "commit": change.commit,
            "committed_at": change.at,
            "manifest": manifest,
        }
        self._archives[skill, version] = {"digest": package.digest, "bytes": package.archive}
        self._buffered += len(package.archive)
        if self._buffered > _BUFFER_BYTES:
            self.write_archives()
