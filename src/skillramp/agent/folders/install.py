"""Installs, updates, checks and removes locked skills."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from skillramp.agent import cache
from skillramp.agent.folders import releases
from skillramp.agent.folders.folder import Edits, Folder, folder_digest
from skillramp.agent.folders.lock import FORMAT, Locked, lock_bytes, read_lock
from skillramp.agent.folders.project import DEFAULT_DIR, LOCK_FILE, Project
from skillramp.agent.folders.releases import Download, download, find_card, find_release
from skillramp.agent.folders.report import FolderReport, FolderRow, advice_about, describe_change
from skillramp.agent.http import Api
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import NotFound, Refused
from skillramp.core.protocol.coding_agents import CheckIn, CheckInResult
from skillramp.core.protocol.skills import ReleaseDetails, SkillCard
from skillramp.core.skill.agent_skill import AgentSkill
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import FOLDER_FORMAT, folder_name, key
from skillramp.core.user_folders import cache_entry


class Installer:
    """Carries out one command, and fills `report`.

    `into` is its `--dir`. Without one, a skill goes to the folders that connected agents read.
    """

    def __init__(
        self,
        project: Project,
        into: str | None = None,
        update: bool = False,
        read: Sequence[str] = (),
    ) -> None:
        self._usual_dirs = list(dict.fromkeys(map(project.relative, read))) or [DEFAULT_DIR]
        self._project, self._into, self._update = project, into and project.relative(into), update
        self._swaps: dict[Path, AgentSkill | None] = {}  # None removes the folder
        self._repairs: list[Callable[[], None]] = []
        self._requirements: list[tuple[Locked, str]] = []  # who requires which name
        self._migrated_count = 0
        self.report = FolderReport()

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Locked]]:
        """Yields the lock's entries to change. No file changes until everything is checked."""
        file = self._project.lock_file
        with FileLock(cache_entry("installing", str(file))):
            before = read_lock(file)
            yield (entries := dict(before.skills))
            with Staging() as staging:
                for path, skill in self._swaps.items():
                    Folder(path).swap(staging, skill)
                if before.format < FORMAT or entries != before.skills:
                    (new := staging.beside(file) / LOCK_FILE).write_bytes(lock_bytes(entries))
                    new.replace(file)
            for repair in self._repairs:
                repair()
            if before.format < FORMAT:
                self.report.warnings.append(f"{LOCK_FILE} was migrated to format {FORMAT}.")
            if count := self._migrated_count:
                self.report.warnings.append(
                    f"{count:,} of the locked skills moved to folder format {FOLDER_FORMAT}, which "
                    "keeps an author's SKILL.md as it was written."
                )
            cache.keep_for_lock(file)

    def install(self, api: Api, requests: Sequence[str]) -> None:
        """Installs the requested skills, or restores the whole lock if none is requested."""
        asked, project = releases.split_requests(requests), self._project
        if not asked and not project.lock_file.exists():
            where = project.lock_file if project.is_global else f"{LOCK_FILE} here"
            raise Refused(f"there is no {where}: name a skill to install")
        with self._changing() as entries:
            for name, wanted in (asked or {each.name: None for each in entries.values()}).items():
                old = entries.get(key(name))
                is_usual = old is None or old.dirs == (DEFAULT_DIR,)
                dirs = [self._into] if self._into else self._usual_dirs if is_usual else []
                entries[key(name)] = self._add(api, name, wanted, old, dirs if asked else None)
            # A restore gives the lock's exact bytes, and nothing more.
            if asked or self._update:
                self._add_requirements(api, entries)
        paths = {project.folder(row.folder).path: row.name for row in self.report.skills}
        self.report.warnings += advice_about(paths, project.root)

    def _add_requirements(self, api: Api, entries: dict[str, Locked]) -> None:
        """Adds what the planned releases require beside them, and what that requires in turn."""
        while self._requirements:
            by, name = self._requirements.pop(0)
            if key(name) not in entries:
                answer = api.call("POST", "check-in", send=CheckIn([name]), expect=CheckInResult)
                standing = answer.skills.get(name)
                if not (usable := standing and (name if standing.version else standing.successor)):
                    self.report.warnings.append(f"{by.name} requires {name}, which you cannot get.")
                    continue
                name = usable
            old = entries.get(key(name))
            dirs = [each for each in by.dirs if each not in (old.dirs if old else ())]
            dirs = [d for d in dirs if not self._project.folder(f"{d}/{folder_name(name)}").marker]
            if dirs:
                entries[key(name)] = self._add(api, name, None, old, dirs)

    def _add(
        self, api: Api, name: str, wanted: str | None, old: Locked | None, into: list[str] | None
    ) -> Locked:
        """Plans one skill's folders, and returns its entry for the lock.

        `into` is the folders to add for a skill that was named, and None for one from the lock.
        """
        is_named = into is not None
        wanted, card = wanted or (old.range if old else releases.ANY), find_card(api, name)
        locked = find_release(api, name, old.version) if old else None
        if old and locked and releases.is_locked_release(api, locked, old):
            if locked.digest != old.digest:
                old = replace(old, digest=locked.digest)
                self.report.warnings.append(
                    f"This catalog has {old.name} {old.version} with the same files as {LOCK_FILE} "
                    "had, under another digest."
                )
        elif old and (locked or card):
            raise Refused(
                f"{LOCK_FILE} holds a {old.name} {old.version} whose digest this catalog does not "
                "have. If it is from another source, first run "
                + self._project.install_command(f"--remove {old.name}")
            )
        kept = locked if old and wanted == old.range else None
        release = self._choose(api, name, wanted, card, kept)
        if old and self._update and old.digest == release.digest and releases.is_withdrawn(release):
            self._report_release(old, release, card)
            self._remove_withdrawn(api, old)
            return old
        self.report.warnings += releases.warnings_about(release, card)
        if is_named or self._update:
            self.report.warnings += releases.waiting_canary(self._project, release.version, card)

        got = download(api, release.name, release.version, release.digest)
        chosen = [self._into] if self._into else []
        dirs = dict.fromkeys([*(old.dirs if old else ()), *(into or ())])
        digests = release.digest, folder_digest(got.skill.files)
        new = Locked(release.name, wanted, release.version, *digests, tuple(dirs), FOLDER_FORMAT)
        if old and old.digest == new.digest:
            new = self._migrated(old, new, got)
        self._requirements += [(new, each) for each in release.manifest.requires]
        folders = dict(self._folders(new, new.dirs if is_named else chosen or new.dirs))
        for shown, folder in folders.items():
            state, path = "linked", folder.path
            if not (path.is_symlink() and path.resolve() in (f.path for f in folders.values())):
                state = self._plan_folder(api, shown, got, new, old, is_named)
            self._note(new, shown, state)
            note = describe_change(new.name, got.skill)
            if note and state in ("installed", "replaced", "restored"):
                self.report.notes = list(dict.fromkeys([*self.report.notes, note]))
        return new

    def _migrated(self, old: Locked, new: Locked, got: Download) -> Locked:
        """Returns the entry of a release that stays, whose folder may be of an earlier format."""
        if old.folder_digest == new.folder_digest:
            return replace(new, folder_format=old.folder_format)
        if not got.gives(old):
            raise Refused(
                f"{new.name} {new.version} does not give the folder_digest in {LOCK_FILE}: "
                f"delete its entry there, and install {new.name}@{new.version} again"
            )
        self._migrated_count += 1
        return new

    def _choose(
        self, api: Api, name: str, wanted: str, card: SkillCard | None, kept: ReleaseDetails | None
    ) -> ReleaseDetails:
        """`kept` is the release in the lock, unless another range is wanted now."""
        if kept and not (self._update and card):
            return kept
        card = card or api.call("GET", "skills", name, expect=SkillCard)  # it says why not
        try:
            version = releases.choose(card, wanted).version
        except Refused as reason:
            if not kept:
                raise
            if not releases.is_withdrawn(kept):
                self.report.warnings.append(f"{reason}. It stays at {kept.version}.")
            return kept
        return api.call("GET", "skills", name, version, expect=ReleaseDetails)

    def _plan_folder(
        self, api: Api, shown: str, got: Download, new: Locked, old: Locked | None, is_named: bool
    ) -> str:
        """Decides what to write in one folder, and returns the state to report."""
        if (folder := self._project.folder(shown)).marker:
            raise Refused(
                f"{shown} is followed, and a skill cannot be both followed and locked: "
                f"run `skillramp connect AGENT --remove {new.name}` first"
            )
        if not folder.files():
            self._swaps[folder.path] = got.skill
            return "installed"
        edits, is_current = got.edits_in(folder), old and old.digest == new.digest
        if not edits.changed and (is_current or not (edits.added and edits.missing)):
            if edits.added:
                added = Edits(added=edits.added)
                self.report.warnings.append(f"{shown} has files of your own ({added}).")
            return self._repair(folder, got.skill)
        version = folder.version() or (old.version if old else "")
        earlier = _edits_since(api, folder, new.name, version)
        if earlier and not earlier.hold_work:
            self._swaps[folder.path] = got.skill
            return "replaced"
        if old is None:
            cause = f"{shown} already exists, from another source"
            raise Refused(f"{cause}: move it away, or choose a --dir")
        if not (is_current and version == new.version and (self._update or not is_named)):
            raise _has_local_edits(shown, earlier or edits)
        # This skill has nothing to update, so its edits need not stop the others.
        (self.report.warnings if self._update else self.report.errors).append(
            f"{shown} has local edits ({edits}), and was left as it is. To get the release back, "
            f"delete those files and run {self._project.install_command()}."
        )
        return "differs"

    def _repair(self, folder: Folder, skill: AgentSkill) -> str:
        """Plans to write the files that are missing, of an earlier format, or not executable."""
        edits = folder.edits(skill.files)
        scripts = (each for each in skill.executable if not os.access(folder.path / each, os.X_OK))
        lost = filter(folder.contains, (*edits.missing, *edits.changed, *scripts))
        files = {name: skill.files[name] for name in lost}
        self._repairs.append(partial(write_files, folder.path, files, skill.executable))
        return "restored" if files else "unchanged"

    def _remove_withdrawn(self, api: Api, entry: Locked) -> None:
        """Takes away a bad version that nothing replaces. Its entry stays, for a later update."""
        for shown, folder in self._folders(entry, entry.dirs):
            state = "missing"
            if folder.files():
                edits = _edits_since(api, folder, entry.name, folder.version() or entry.version)
                if edits is None or edits.hold_work:
                    self.report.errors.append(f"{shown} has local edits, so it was not removed.")
                    state = "differs"
                else:
                    self._swaps[folder.path], state = None, "removed"
            self._note(entry, shown, state)

    def _folders(self, entry: Locked, directories: Sequence[str]) -> Iterator[tuple[str, Folder]]:
        """Yields the folders to write to, each with its name in messages."""
        for directory in directories:
            folder = self._project.folder(shown := entry.folder_in(directory))
            is_chosen = directory == self._into or (folder.path / "SKILL.md").exists()
            if not (is_chosen or self._project.may_write(folder.path.parent)):
                cause = f"{directory} is outside this project"
                raise Refused(f"{cause}: to install there, name it with --dir")
            yield shown, folder

    def remove(self, names: Sequence[str]) -> None:
        """Removes skills from every folder in the lock, or only from `into`."""
        with self._changing() as entries:
            for name in {key(name): name for name in names}.values():
                if (entry := entries.pop(key(name), None)) is None:
                    raise NotFound(f"{name} is not in {LOCK_FILE}")
                dirs = [self._into] if self._into else entry.dirs
                rest = replace(entry, dirs=tuple(each for each in entry.dirs if each not in dirs))
                if rest.dirs:
                    entries[key(name)] = rest
                needed = {self._project.folder(each).path.resolve() for each in rest.folders}
                for directory in dirs:
                    folder = self._project.folder(shown := entry.folder_in(directory))
                    if directory not in entry.dirs and not folder.files():
                        where = ", ".join(entry.dirs)
                        raise NotFound(f"{name} is in {where}, and not in {directory}")
                    if folder.path in needed:
                        cause = f"another folder of {name} links to {shown}"
                        raise Refused(f"{cause}: remove that first")
                    if folder.files():
                        if (edits := _edits(folder, entry)) is None or edits.hold_work:
                            raise _has_local_edits(shown, edits)
                        self._swaps[folder.path] = None
                    self._note(entry, shown, "removed")

    def check(self, api: Api | None) -> None:
        """Lists the folders. With a catalog, withdrawn versions and edits are errors."""
        if api and not self._project.lock_file.exists():
            raise Refused(f"there is no {self._project.lock_file} to check")
        for entry in read_lock(self._project.lock_file).skills.values():
            if api:
                release = find_release(api, entry.name, entry.version)
                if not (release and releases.is_locked_release(api, release, entry)):
                    label = f"{entry.name} {entry.version} with the digest in {LOCK_FILE}"
                    self.report.errors.append(f"This catalog has no {label}.")
                    continue
                entry = replace(entry, digest=release.digest)
                self._report_release(entry, release, find_card(api, entry.name))
            for shown in entry.folders:
                if not (folder := self._project.folder(shown)).files():
                    self._note(entry, shown, "missing")
                    continue
                differs = (edits := _edits(folder, entry, api)) is None or any(edits)
                self._note(entry, shown, "differs" if differs else "installed")
                if api and differs:
                    self.report.errors.append(f"{shown} differs from {LOCK_FILE} ({edits}).")

    def _report_release(
        self, entry: Locked, release: ReleaseDetails, card: SkillCard | None
    ) -> None:
        notes = releases.warnings_about(release, card)
        if releases.is_withdrawn(release):
            way_out = releases.replacement_advice(self._project, entry.name, entry.range, card)
            self.report.errors.append(f"{next(notes)} {way_out}")
        self.report.warnings += notes

    def _note(self, entry: Locked, shown: str, state: str) -> None:
        self.report.skills.append(FolderRow(entry.name, entry.version, entry.range, shown, state))


def is_personal(project: Project, given: str) -> bool:
    """Whether recording a `--dir` would add a path in the user's home to a project's lock."""
    path = project.relative(given)
    if project.is_global or not Path(path).is_relative_to(Path.home()):
        return False
    return not any(path in entry.dirs for entry in read_lock(project.lock_file).skills.values())


def _edits(folder: Folder, entry: Locked, api: Api | None = None) -> Edits | None:
    """Returns None if the folder differs, and the release that would show how is not at hand."""
    if folder.has_digest(entry.folder_digest):
        return Edits()
    if api:
        return download(api, entry.name, entry.version, entry.digest).edits_in(folder)
    archive = cache.cached_archive(entry.digest)
    return Download(entry.name, entry.version, archive).edits_in(folder) if archive else None


def _edits_since(api: Api, folder: Folder, name: str, version: str) -> Edits | None:
    """Compares a folder with a release. After a pull, that is not the one in the lock."""
    if not (release := version and find_release(api, name, version)):
        return None
    return download(api, name, release.version, release.digest).edits_in(folder)


def _has_local_edits(shown: str, edits: Edits | None) -> Refused:
    detail = f" ({edits})" if edits else ", or is not from this catalog"
    cause = f"{shown} has local edits{detail}"
    return Refused(f"{cause}, so nothing was changed. Move or delete them, and try again")
