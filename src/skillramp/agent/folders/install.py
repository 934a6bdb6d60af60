"""Installs, updates, checks and removes locked skills."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from skillramp.agent import cache
from skillramp.agent.folders import releases
from skillramp.agent.folders.folder import (
    Edits,
    file_hashes,
    find_edits,
    folder_digest,
    has_digest,
    is_followed,
    list_files,
    swap,
    version_on_disk,
)
from skillramp.agent.folders.lock import FORMAT, Locked, lock_bytes, read_lock
from skillramp.agent.folders.project import DEFAULT_DIR, LOCK_FILE, Project
from skillramp.agent.folders.releases import Download, download, find_card, find_release
from skillramp.agent.folders.report import FolderReport, FolderRow, advice_about
from skillramp.agent.http import Api
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import NotFound, Refused
from skillramp.core.protocol.skills import ReleaseDetails, SkillCard
from skillramp.core.skill.agent_skill import FOLDER_FORMAT, AgentSkill
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import key
from skillramp.core.user_folders import cache_entry


class _Changes:
    """What a command is going to do. Everything is fetched and checked before a file changes."""

    def __init__(self, project: Project) -> None:
        self.before = read_lock(project.lock_file)
        self.locked = dict(self.before.skills)
        self.swaps: dict[Path, AgentSkill | None] = {}  # None removes the folder
        self.repairs: dict[Path, tuple[AgentSkill, set[str]]] = {}  # the files to write again
        self.report = FolderReport()


@contextmanager
def _changing(project: Project) -> Iterator[_Changes]:
    """Collects changes, and then writes the folders and the lock, or nothing."""
    with FileLock(cache_entry("installing", str(project.lock_file))):
        yield (changes := _Changes(project))
        is_old = changes.before.format < FORMAT
        with Staging() as staging:
            for path, skill in changes.swaps.items():
                swap(staging, path, skill)
            if is_old or changes.locked != changes.before.skills:
                new = staging.beside(project.lock_file) / LOCK_FILE
                new.write_bytes(lock_bytes(changes.locked.values()))
                new.replace(project.lock_file)
        for path, (skill, names) in changes.repairs.items():
            write_files(path, {name: skill.files[name] for name in names}, skill.executable)
        if is_old:
            changes.report.warnings.append(f"{LOCK_FILE} was migrated to format {FORMAT}.")
        cache.keep_for_lock(project.lock_file)


def install(
    project: Project, api: Api, requests: Sequence[str], into: str | None, update: bool
) -> FolderReport:
    """Installs the requested skills, or restores the whole lock if none is requested."""
    asked = releases.split_requests(requests)
    if not asked and not project.lock_file.exists():
        where = project.lock_file if project.is_global else f"{LOCK_FILE} here"
        raise Refused(f"there is no {where}: name a skill to install")
    with _changing(project) as changes:
        into = into and project.relative(into)
        installer = _Installer(project, api, changes, into, update, is_named=bool(asked))
        for name, wanted in (asked or {e.name: None for e in changes.locked.values()}).items():
            installer.add(name, wanted)
    changes.report.warnings += advice_about(installer.paths, project.root)
    return changes.report


class _Installer:
    def __init__(
        self,
        project: Project,
        api: Api,
        changes: _Changes,
        into: str | None,
        update: bool,
        is_named: bool,
    ) -> None:
        self._project, self._api, self._changes = project, api, changes
        self._into, self._update, self._is_named = into, update, is_named
        self._report = changes.report
        self.paths: list[Path] = []

    def add(self, name: str, wanted: str | None) -> None:
        old = self._changes.locked.get(key(name))
        wanted = wanted or (old.range if old else releases.ANY)
        card = find_card(self._api, name)
        locked = self._locked_release(old, card) if old else None
        if old and locked and locked.digest != old.digest:
            old = replace(old, digest=locked.digest)
            self._report.warnings.append(
                f"This catalog has {old.name} {old.version} with the same files as {LOCK_FILE} "
                "had, under another digest."
            )
        kept = locked if old and wanted == old.range else None
        release = self._choose_release(name, wanted, kept, card)
        stays = old and old.version == release.version
        if old and stays and self._update and releases.is_withdrawn(release):
            self._remove_withdrawn(old, release, card)
            return
        self._report.warnings += releases.warnings_about(release, card)
        if self._is_named or self._update:
            self._report.warnings += releases.waiting_canary(self._project, release.version, card)
        got = download(self._api, release.name, release.version, release.digest)

        chosen = [self._into] if self._into else []
        dirs = [*(old.dirs if old else ()), *(chosen if self._is_named else ())] or [DEFAULT_DIR]
        new = self._changes.locked[key(name)] = self._entry(release, got, wanted, dirs, old)
        targets = new.dirs if self._is_named else chosen or new.dirs
        folders = [self._checked_folder(each, new) for each in targets]
        paths = list(map(self._project.path, folders))
        self.paths += paths
        for folder, path in zip(folders, paths, strict=True):
            is_link = path.is_symlink() and path.resolve() in paths
            state = "linked" if is_link else self._plan_folder(folder, got, new, old)
            self._report.skills.append(_row(new, folder, state))

    def _locked_release(self, old: Locked, card: SkillCard | None) -> ReleaseDetails | None:
        """Returns the release in the lock, or None if the catalog knows nothing of the skill."""
        release = find_release(self._api, old.name, old.version)
        if release and releases.is_locked_release(self._api, release, old):
            return release
        if release or card:
            raise Refused(
                f"{LOCK_FILE} holds a {old.name} {old.version} whose digest this catalog does not "
                "have. If it is from another source, first run "
                + self._project.install_command(f"--remove {old.name}")
            )
        return None

    def _choose_release(
        self, name: str, wanted: str, kept: ReleaseDetails | None, card: SkillCard | None
    ) -> ReleaseDetails:
        """`kept` is the release in the lock, unless another range is wanted now."""
        if kept and not (self._update and card):
            return kept
        card = card or self._api.call("GET", "skills", name, expect=SkillCard)  # says why not
        try:
            version = releases.choose(card, wanted).version
        except Refused as reason:
            if not kept:
                raise
            if not releases.is_withdrawn(kept):
                self._report.warnings.append(f"{reason}. It stays at {kept.version}.")
            return kept
        return self._api.call("GET", "skills", name, version, expect=ReleaseDetails)

    def _entry(
        self,
        release: ReleaseDetails,
        got: Download,
        wanted: str,
        dirs: list[str],
        old: Locked | None,
    ) -> Locked:
        """Returns a release's entry in the lock. One of folder format 1 is migrated."""
        name, version, contents = release.name, release.version, folder_digest(got.skill.files)
        unique = tuple(dict.fromkeys(dirs))
        new = Locked(name, wanted, version, release.digest, contents, unique, FOLDER_FORMAT)
        if old is None or old.digest != new.digest:
            return new
        if old.folder_digest == contents:
            return replace(new, folder_format=old.folder_format)
        if old.folder_digest not in map(folder_digest, got.formats()):
            raise Refused(
                f"{name} {version} does not give the folder_digest in {LOCK_FILE}: "
                f"delete its entry there, and install {name}@{version} again"
            )
        self._report.warnings.append(
            f"{name} {version} is now locked in folder format {FOLDER_FORMAT}, "
            "which keeps its author's keys in place."
        )
        return new

    def _plan_folder(self, folder: str, got: Download, new: Locked, old: Locked | None) -> str:
        """Decides what to write in one folder, and returns the state to report."""
        path = self._project.path(folder)
        if is_followed(path):
            raise Refused(
                f"{folder} is followed, and a skill cannot be both followed and locked: "
                f"run `skillramp connect AGENT --remove {new.name}` first"
            )
        if not list_files(path):
            self._changes.swaps[path] = got.skill
            return "installed"
        edits, is_current = got.edits_in(path), old and old.digest == new.digest
        if not edits.changed and (is_current or not (edits.added and edits.missing)):
            if edits.added:
                added = Edits(added=edits.added)
                self._report.warnings.append(f"{folder} has files of your own ({added}).")
            return self._repair(path, got.skill)
        version = version_on_disk(path) or (old.version if old else None)
        earlier = self._edits_since(path, new.name, version)
        if earlier and not earlier.hold_work:
            self._changes.swaps[path] = got.skill
            return "replaced"
        if old is None:
            cause = f"{folder} already exists, from another source"
            raise Refused(f"{cause}: move it away, or choose a --dir")
        if not (is_current and version == new.version and (self._update or not self._is_named)):
            raise _has_local_edits(folder, earlier or edits)
        # This skill has nothing to update, so its edits need not stop the others.
        (self._report.warnings if self._update else self._report.errors).append(
            f"{folder} has local edits ({edits}), and was left as it is. To get the release back, "
            f"delete those files and run {self._project.install_command()}."
        )
        return "differs"

    def _repair(self, path: Path, skill: AgentSkill) -> str:
        """Plans to write the files that are missing, of format 1, or no longer executable."""
        edits = find_edits(path, file_hashes(skill.files))
        not_executable = (each for each in skill.executable if not os.access(path / each, os.X_OK))
        wrong = (*edits.missing, *edits.changed, *not_executable)
        lost = {each for each in wrong if (path / each).resolve() == path / each}
        self._changes.repairs[path] = skill, lost
        return "restored" if lost else "unchanged"

    def _edits_since(self, path: Path, name: str, version: str | None) -> Edits | None:
        """Compares a folder with a release. After a pull, that is not the one in the lock."""
        if not (release := version and find_release(self._api, name, version)):
            return None
        return download(self._api, name, release.version, release.digest).edits_in(path)

    def _remove_withdrawn(
        self, entry: Locked, release: ReleaseDetails, card: SkillCard | None
    ) -> None:
        """Takes away a bad version that nothing replaces. Its entry stays, for a later update."""
        way_out = releases.replacement_advice(self._project, entry.name, entry.range, card)
        self._report.errors.append(f"{next(releases.warnings_about(release, card))} {way_out}")
        for folder in (self._checked_folder(each, entry) for each in entry.dirs):
            path, state = self._project.path(folder), "missing"
            if list_files(path):
                edits = self._edits_since(path, entry.name, version_on_disk(path) or entry.version)
                if edits is None or edits.hold_work:
                    self._report.errors.append(f"{folder} has local edits, so it was not removed.")
                    state = "differs"
                else:
                    self._changes.swaps[path], state = None, "removed"
            self._report.skills.append(_row(entry, folder, state))

    def _checked_folder(self, directory: str, entry: Locked) -> str:
        root, folder = self._project.root, entry.folder_in(directory)
        is_chosen = directory == self._into or (root / folder / "SKILL.md").exists()
        if not (is_chosen or self._project.may_write(root / directory)):
            cause = f"{directory} is outside this project"
            raise Refused(f"{cause}: to install there, name it with --dir")
        return folder


def remove(project: Project, names: Sequence[str], only: str | None) -> FolderReport:
    """Removes skills from every folder in the lock, or only from the one that is given."""
    with _changing(project) as changes:
        for name in {key(name): name for name in names}.values():
            if (entry := changes.locked.pop(key(name), None)) is None:
                raise NotFound(f"{name} is not in {LOCK_FILE}")
            dirs = [project.relative(only)] if only else entry.dirs
            rest = replace(entry, dirs=tuple(each for each in entry.dirs if each not in dirs))
            if rest.dirs:
                changes.locked[key(name)] = rest
            for directory in dirs:
                path = project.path(folder := entry.folder_in(directory))
                if directory not in entry.dirs and not list_files(path):
                    raise NotFound(f"{name} is in {', '.join(entry.dirs)}, and not in {directory}")
                if any(project.path(each).resolve() == path for each in rest.folders):
                    raise Refused(f"another folder of {name} links to {folder}: remove that first")
                if list_files(path):
                    if (edits := _edits(path, entry)) is None or edits.hold_work:
                        raise _has_local_edits(folder, edits)
                    changes.swaps[path] = None
                changes.report.skills.append(_row(entry, folder, "removed"))
    return changes.report


def listed(project: Project) -> FolderReport:
    entries = read_lock(project.lock_file).skills.values()
    return FolderReport(
        [_row(e, folder, _state(project.path(folder), e)) for e in entries for folder in e.folders]
    )


def check(project: Project, api: Api) -> FolderReport:
    """Reports withdrawn versions and edited folders as errors. It changes nothing."""
    if not project.lock_file.exists():
        raise Refused(f"there is no {project.lock_file} to check")
    report = FolderReport()
    for entry in read_lock(project.lock_file).skills.values():
        release = find_release(api, entry.name, entry.version)
        if not (release and releases.is_locked_release(api, release, entry)):
            label = f"{entry.name} {entry.version}"
            report.errors.append(f"This catalog has no {label} with the digest in {LOCK_FILE}.")
            continue
        entry = replace(entry, digest=release.digest)
        card = find_card(api, entry.name)
        notes = releases.warnings_about(release, card)
        if releases.is_withdrawn(release):
            way_out = releases.replacement_advice(project, entry.name, entry.range, card)
            report.errors.append(f"{next(notes)} {way_out}")
        report.warnings += notes
        for folder in entry.folders:
            path = project.path(folder)
            if list_files(path) and not has_digest(path, entry.folder_digest):
                download(api, entry.name, entry.version, entry.digest)  # fills the cache
            report.skills.append(_row(entry, folder, state := _state(path, entry)))
            if state == "differs":
                detail = f" ({edits})" if (edits := _edits(path, entry)) else ""
                report.errors.append(f"{folder} differs from {LOCK_FILE}{detail}.")
    return report


def is_personal(project: Project, given: str) -> bool:
    """Whether recording a `--dir` would add a path in the user's home to a project's lock."""
    path = project.relative(given)
    if project.is_global or not Path(path).is_relative_to(Path.home()):
        return False
    return not any(path in entry.dirs for entry in read_lock(project.lock_file).skills.values())


def _edits(path: Path, entry: Locked) -> Edits | None:
    """Returns None if the folder differs, and the cache lacks the release that would show how."""
    if has_digest(path, entry.folder_digest):
        return Edits()
    archive = cache.cached_archive(entry.digest)
    return Download(entry.name, entry.version, archive).edits_in(path) if archive else None


def _state(path: Path, entry: Locked) -> str:
    if not list_files(path):
        return "missing"
    edits = _edits(path, entry)
    return "differs" if edits is None or any(edits) else "installed"


def _row(entry: Locked, folder: str, state: str) -> FolderRow:
    return FolderRow(entry.name, entry.version, entry.range, folder, state)


def _has_local_edits(folder: str, edits: Edits | None) -> Refused:
    detail = f" ({edits})" if edits else ", or is not from this catalog"
    cause = f"{folder} has local edits{detail}"
    return Refused(f"{cause}, so nothing was changed. Move or delete them, and try again")
