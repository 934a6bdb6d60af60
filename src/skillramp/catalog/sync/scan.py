"""Reads new commits into releases, and works out what the branch's head asks of each skill.

Every commit can add a release, but only the head decides what sessions get: a skill that is refused
there keeps what it had. Nothing that the scan writes is visible until the sync commits.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import Release, archive_of, releases_of
from skillramp.catalog.store.tables import archives, skills, terms
from skillramp.catalog.sync.renames import Renames
from skillramp.catalog.sync.withdrawn import WithdrawnReleases
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.routing.terms import NO_TERMS, terms_of
from skillramp.core.skill.archive import pack
from skillramp.core.skill.cases import CASES_FILE
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, missing_file
from skillramp.core.skill.worktree import name_taken
from skillramp.core.snapshot import is_offered
from skillramp.repository import history
from skillramp.repository.git import Repository
from skillramp.repository.history import FolderChange

_BUFFER_BYTES = 16 << 20


@dataclass(frozen=True)
class SkillAtTip:
    folder: str
    manifest: Manifest
    notes: bytes


@dataclass
class Scan:
    releases: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)  # new rows
    tips: dict[str, SkillAtTip] = field(default_factory=dict)  # the skills that changed and load
    # The skills that were deleted (None), or that moved to a folder which is refused.
    folders: dict[str, str | None] = field(default_factory=dict)
    refusals: dict[str, str | None] = field(default_factory=dict)  # by folder; None: not refused
    # For a skill that has gone: the name that it was renamed to, or its last `replaced_by`.
    successors: dict[str, str] = field(default_factory=dict)
    gone: dict[str, SkillAtTip] = field(default_factory=dict)  # as it last was, if the scan saw it


def scan(
    store: Store,
    repo: Repository,
    head: str,
    since: str | None,
    refused: Collection[str],
    *,
    all_successors: bool = False,
) -> Scan:
    """Reads the commits after `since`, or all of them, and checks the `refused` folders again.

    `all_successors` also looks for them in the commits up to `since`.
    """
    with store.read() as connection:
        rows = connection.execute(sa.select(skills.c.skill, skills.c.folder)).all()
    stored = {skill: folder for skill, folder in rows if folder}
    reader = _Reader(store, repo, stored, from_start=not since)
    for _, changes in groupby(history.changes(repo, head, since), attrgetter("commit")):
        reader.read(changes)
    reader.check_head(head, refused if since else ())
    reader.write_archives()
    # An empty database has nothing to keep, so there a refused skill gets its last good state.
    if rows:
        reader.keep_refused_skills()
    # A new skill whose folder was refused may be the second half of a rename in an earlier sync.
    repaired = (s for s, tip in reader.found.tips.items() if tip.folder in refused)
    if since and (all_successors or any(skill not in stored for skill in repaired)):
        whole = scan(store, repo, head, None, ())
        reader.found.successors, reader.found.gone = whole.successors, whole.gone
    return reader.found


class _Reader:
    def __init__(
        self, store: Store, repo: Repository, stored: Mapping[str, str], *, from_start: bool
    ) -> None:
        self.found = Scan()
        self._store = store
        self._repo = repo
        self._stored = stored  # each skill's folder before this scan
        self._stored_in = {folder: skill for skill, folder in stored.items()}
        self._folder_of = {} if from_start else dict(stored)
        self._skill_in = {} if from_start else dict(self._stored_in)
        self._meant: dict[str, str] = {}  # by folder: the skill that it seems to hold, if refused
        self._renames = Renames(store, repo)
        self._withdrawn = WithdrawnReleases(store)
        self._archives: dict[tuple[str, str], dict[str, Any]] = {}
        self._terms: list[dict[str, Any]] = []
        self._buffered = 0

    def read(self, changes: Iterable[FolderChange]) -> None:
        """Applies the changes of one commit."""
        # Deletions first, so that a moved skill does not conflict with its old folder.
        for change in sorted(changes, key=lambda change: bool(change.files)):
            folder = change.folder
            holder = self._skill_in.get(folder) or self._stored_in.get(folder)
            self._meant[folder] = holder or key(folder.rpartition("/")[2])
            try:
                if change.files:
                    self._accept(change, self._repo.package(folder, change.files))
                else:
                    self._remove(folder)
                self.found.refusals[folder] = None
            except InvalidFile as error:
                self.found.refusals[folder] = str(error).replace("\0", "")
                self._renames.refused(folder)
        self.found.successors |= self._renames.end_commit()

    def check_head(self, head: str, refused_before: Collection[str]) -> None:
        """Reads the refused folders again, and refuses those that have lost only their manifest."""
        refusals = self.found.refusals
        # A folder that was refused because its name was taken may be valid now.
        again = {*refused_before, *filter(refusals.get, refusals), *self._return_names()}
        if not again and self._stored.keys() <= self._folder_of.keys():
            return
        tree, at = history.tree_at(self._repo, head), history.committed_at(self._repo, head)
        self.read(FolderChange(head, at, folder, tree.files_of(folder)) for folder in sorted(again))
        for skill, folder in self._stored.items():
            if skill not in self._folder_of and tree.has_only_loose_files(folder):
                help = "restore it, or delete the whole folder to remove the skill"
                refusals[folder] = str(
                    Problem(folder, 1, "there is no skill.yaml or SKILL.md", help)
                )

    def keep_refused_skills(self) -> None:
        """Discards what earlier commits said of a skill that is refused at the head."""
        found = self.found
        refused = {folder for folder, message in found.refusals.items() if message}
        found.tips = {skill: tip for skill, tip in found.tips.items() if tip.folder not in refused}
        valid = {skill for skill, folder in self._folder_of.items() if folder not in refused}
        missing = {skill: folder for skill, folder in self._stored.items() if skill not in valid}
        # Each refused folder stands for one skill: the one that it names, or else its last one.
        kept: dict[str, str] = {}
        for skill, folder in (
            *((s, f) for s, f in missing.items() if self._meant.get(f) == s),
            *((self._meant[f], f) for f in sorted(refused & self._meant.keys())),
            *self._folder_of.items(),
            *missing.items(),
        ):
            if skill in missing and skill not in kept and folder in refused:
                kept[skill] = folder
                refused.remove(folder)
        found.folders = {s: kept.get(s) for s, folder in missing.items() if kept.get(s) != folder}

    def write_archives(self) -> None:
        """Stores the buffered archives and terms, to keep the sync's own transaction short."""
        with self._store.write() as connection:
            bulk.insert_missing(connection, archives, list(self._archives.values()))
            bulk.insert_missing(connection, terms, self._terms)
        self._archives.clear()
        self._terms.clear()
        self._buffered = 0

    def _return_names(self) -> list[str]:
        """Gives a name back to the folder that had it, where a rewritten history let another
        folder take it first. Returns the folders that need reading again."""
        again = []
        for skill, folder in self._stored.items():
            other = self._folder_of.get(skill, folder)
            if other != folder and self.found.refusals.get(folder) and self._meant[folder] == skill:
                self._remove(other)
                self._assign(skill, folder)
                for release in [each for each in self.found.releases if each[0] == skill]:
                    del self.found.releases[release]
                again.append(other)
        return again

    def _accept(self, change: FolderChange, package: Package) -> None:
        skill = self._meant[change.folder] = key(package.manifest.name)
        if (other := self._folder_of.get(skill, change.folder)) != change.folder:
            raise InvalidFile(name_taken(package, other))
        with self._store.read() as connection:
            released = releases_of(connection, skill)
        self._check_release(skill, package, released)
        if package.manifest.version not in released:
            self._add_release(skill, change, package)
        self._assign(skill, change.folder)
        self._renames.arrived(skill, change)
        extras = filter(None, (package.find("README.md"), package.find(CASES_FILE)))
        notes = pack({path: package.files[path] for path in extras})
        self.found.tips[skill] = SkillAtTip(change.folder, package.manifest, notes)

    def _assign(self, skill: str, folder: str) -> None:
        self._remove(folder)
        self._folder_of[skill], self._skill_in[folder] = folder, skill
        self.found.gone.pop(skill, None)
        self.found.successors.pop(skill, None)

    def _remove(self, folder: str) -> None:
        if skill := self._skill_in.pop(folder, None):
            del self._folder_of[skill]
            self._renames.left(skill)
            if tip := self.found.tips.pop(skill, None):
                self.found.gone[skill] = tip
                if tip.manifest.replaced_by:
                    self.found.successors[skill] = tip.manifest.replaced_by

    def _check_release(self, skill: str, package: Package, released: dict[str, Release]) -> None:
        """Raises `InvalidFile` if a package that loads must still not be published."""
        manifest, known = package.manifest, released.get(package.manifest.version)
        if known and not self._is_unchanged(known, package):
            message = (
                f"{manifest.name} {manifest.version} was released from {known.commit[:12]} "
                "with other content, and a release never changes"
            )
            raise InvalidFile(package.problem("version", message=message, help="raise the version"))
        # SKILL.md alone is a valid skill, at L1, so losing skill.yaml would withdraw it silently.
        is_versioned = any("version" in source.data for source in package.sources)
        if released and not known and not is_versioned and skill in self._stored:
            message = f"{manifest.name} has releases, but no longer states its version"
            help = "restore skill.yaml, or state the version and the tier in SKILL.md"
            raise InvalidFile(package.problem(message=message, help=help))
        if not is_offered(manifest.tier, manifest.status):
            return
        if problem := missing_file(package):
            raise InvalidFile(problem)
        if skill not in self._stored or not any(is_offered(r.tier) for r in released.values()):
            self._check_not_withdrawn(package)

    def _is_unchanged(self, release: Release, package: Package) -> bool:
        if release.digest == package.digest:
            return True
        with self._store.read() as connection:
            return package.is_content_of(archive_of(connection, release.digest))

    def _check_not_withdrawn(self, package: Package) -> None:
        def is_gone(skill: str) -> bool:
            return self._folder_of.get(skill, package.folder) == package.folder

        if old := self._withdrawn.copied_by(package, is_gone):
            self._meant[package.folder] = old.skill  # which stays on offer until this is fixed
            message = (
                f"{package.manifest.name} would be stable at once with the content of "
                f"{old.skill} {old.version}, which was {old.how}"
            )
            help = "start the new name from a version that works, or fix this one"
            raise InvalidFile(package.problem("name", message=message, help=help))

    def _add_release(self, skill: str, change: FolderChange, package: Package) -> None:
        """Records a new version. If the scan finds several contents for it, the last one wins:
        a rebase merge also lands a pull request's drafts, and review saw only the final one."""
        manifest, version = package.manifest, package.manifest.version
        if self.found.releases.get((skill, version), {}).get("digest") == package.digest:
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
        if (found := terms_of(package)) != NO_TERMS:
            self._terms.append({"digest": package.digest, "data": found})
        self._buffered += len(package.archive)
        if self._buffered > _BUFFER_BYTES:
            self.write_archives()
