"""Installs and updates skills. Everything is fetched and checked before a file changes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillramp.agent.folders import LOCK_FILE, advice, versions
from skillramp.agent.folders.download import download, find
from skillramp.agent.folders.edits import (
    Edits,
    file_hashes,
    find_edits,
    folder_digest,
    list_files,
    version_on_disk,
)
from skillramp.agent.folders.followed import is_followed
from skillramp.agent.folders.lock import Locked, read_lock
from skillramp.agent.folders.project import DEFAULT_DIR, InstallReport, Project, folder_in
from skillramp.agent.folders.status import has_local_edits
from skillramp.agent.http import Api
from skillramp.core.errors import NotFound, Refused
from skillramp.core.skill.agent_skill import FOLDER_FORMATS, AgentSkill, agent_skill, moved_keys
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package


def install(
    project: Project, catalog: Api, requests: Sequence[str], into: str | None, update: bool
) -> InstallReport:
    """Installs the requested skills, or restores the whole lock if none is requested."""
    asked = versions.split_requests(requests)
    with project.exclusive():
        if not asked and not project.lock_file.exists():
            where = project.lock_file if project.is_global else f"{LOCK_FILE} here"
            raise Refused(f"there is no {where}: name a skill to install")
        plan = _Plan(project, catalog, into and project.relative(into), update, bool(asked))
        for name, wanted in (asked or {each.name: None for each in plan.lock.values()}).items():
            plan.add(name, wanted)
        return plan.apply()


class _Plan:
    """Collects the changes to folders and to the lock, so that they can be made all at once."""

    def __init__(
        self, project: Project, catalog: Api, into: str | None, update: bool, named: bool
    ) -> None:
        self._project, self._catalog, self._into, self._update = project, catalog, into, update
        self._is_restore = not named and not update
        self._is_named = named
        self.lock = read_lock(project.lock_file)
        self._report = InstallReport()
        self._writes: dict[Path, AgentSkill | None] = {}
        self._repairs: dict[Path, AgentSkill] = {}  # only the files to write again
        self._folders: list[Path] = []

    def add(self, name: str, wanted: str | None) -> None:
        old = self.lock.get(key(name))
        wanted = wanted or (old.range if old else versions.ANY)
        card = find(self._catalog, name)
        release = self._choose_release(name, wanted, old, card)
        if (
            old
            and self._update
            and release["version"] == old.version
            and versions.is_withdrawn(release)
        ):
            self._remove_withdrawn(old, release, card)
            return
        self._report.warnings += versions.warnings_about(release, card)
        if not self._is_restore:
            self._report.warnings += versions.waiting_canary(self._project.command, release, card)
        name, version, digest = release["name"], release["version"], release["digest"]
        package = download(self._catalog, name, version, digest)
        skill, folder_format = self._render(package, old if old and old.digest == digest else None)

        chosen = [self._into] if self._into else []
        dirs = tuple(
            dict.fromkeys([*(old.dirs if old else ()), *(chosen if self._is_named else ())])
        )
        contents = folder_digest(skill.files)
        new = Locked(name, wanted, version, digest, contents, dirs or (DEFAULT_DIR,), folder_format)
        self.lock[key(name)] = new
        targets = new.dirs if self._is_named else chosen or new.dirs
        folders = [self._checked_folder(each, new) for each in targets]
        paths = set(map(self._project.path, folders))
        for folder in folders:
            path = self._project.path(folder)
            self._folders.append(path)
            if path.is_symlink() and path.resolve() in paths:
                self._report.add(new, folder, "linked")
            else:
                self._report.add(new, folder, self._plan_folder(folder, skill, new, old))

    def apply(self) -> InstallReport:
        self._project.save(self._writes, self.lock)
        for path, lost in self._repairs.items():
            write_files(path, lost.files, lost.executable)
        self._report.warnings += advice.about_folders(self._folders, self._project.root)
        return self._report

    def _choose_release(self, name: str, wanted: str, old: Locked | None, card: Any) -> Any:
        catalog = self._catalog
        release: Any = find(catalog, name, old.version) if old else None
        if old and not (release or card):
            raise NotFound(f"there is no skill named {name!r}, or none that this token may see")
        if old and not (release and release["digest"] == old.digest):
            raise Refused(
                f"{LOCK_FILE} holds a {name} {old.version} whose digest this catalog does not "
                "have. If it is from another source, first run "
                f"`{self._project.command} --remove {name}`"
            )
        if old is None or wanted != old.range:
            version = versions.choose(card or catalog.get("skills", name), wanted)
            return catalog.get("skills", name, version)
        if self._update and card:
            try:
                return catalog.get("skills", name, versions.choose(card, wanted))
            except Refused as reason:
                if not versions.is_withdrawn(release):
                    self._report.warnings.append(f"{reason}. It stays at {old.version}.")
        return release

    def _render(self, package: Package, locked: Locked | None) -> tuple[AgentSkill, int]:
        """Returns the folder to write, and the oldest folder format that gives these bytes."""
        manifest = package.manifest
        label = f"{manifest.name} {manifest.version}"
        rendered = {number: agent_skill(package, number) for number in FOLDER_FORMATS}
        skill = rendered[max(rendered)]
        if locked and folder_digest(rendered[locked.folder_format].files) != locked.folder_digest:
            raise Refused(
                f"{label} does not give the folder_digest in {LOCK_FILE}: "
                f"delete its entry there, and install {manifest.name}@{manifest.version} again"
            )
        if locked and not self._update:
            skill = rendered[locked.folder_format]
            if locked.folder_format == 1 and (lost := moved_keys(package)):
                self._report.warnings.append(
                    f"{label} was locked with {', '.join(lost)} where agents do not act on it. "
                    f"Run `{self._project.command} --update {manifest.name}` to put that right."
                )
        return skill, min(number for number in rendered if rendered[number] == skill)

    def _plan_folder(self, folder: str, skill: AgentSkill, new: Locked, old: Locked | None) -> str:
        """Decides what to write in one folder, and returns the state to report."""
        path = self._project.path(folder)
        if is_followed(path):
            raise Refused(
                f"{folder} is followed, and a skill cannot be both followed and locked: "
                f"run `skillramp connect AGENT --remove {new.name}` first"
            )
        if not list_files(path):
            self._writes[path] = skill
            return "installed"
        edits = find_edits(path, file_hashes(skill.files))
        is_current = old is not None and old.folder_digest == new.folder_digest
        if not edits.changed and (is_current or not (edits.added and edits.missing)):
            if edits.added:
                added = Edits([], edits.added, [])
                self._report.warnings.append(f"{folder} has files of your own ({added}).")
            return self._repair(path, skill, edits.missing)
        version = version_on_disk(path) or (old.version if old else None)
        earlier = self._edits_since(path, new.name, version)
        if earlier and not earlier.hold_work:
            self._writes[path] = skill
            return "replaced"
        if old is None:
            cause = f"{folder} already exists, from another source"
            raise Refused(f"{cause}: move it away, or choose a --dir")
        if not (is_current and version == new.version and (self._update or self._is_restore)):
            raise has_local_edits(folder, earlier or edits)
        # This skill has nothing to update, so its edits need not stop the others.
        (self._report.warnings if self._update else self._report.errors).append(
            f"{folder} has local edits ({edits}), and was left as it is. "
            f"To get the release back, delete those files and run `{self._project.command}`."
        )
        return "differs"

    def _repair(self, path: Path, skill: AgentSkill, missing: list[str]) -> str:
        """Plans to restore the files that are missing, or are no longer executable."""
        scripts = (each for each in skill.executable if (path / each).resolve() == path / each)
        lost = {*missing, *(each for each in scripts if not os.access(path / each, os.X_OK))}
        self._repairs[path] = replace(skill, files={each: skill.files[each] for each in lost})
        return "restored" if lost else "unchanged"

    def _edits_since(self, path: Path, name: str, version: str | None) -> Edits | None:
        """Compares a folder with a release. After a pull, that is not the one in the lock."""
        if not (release := version and find(self._catalog, name, version)):
            return None
        package = download(self._catalog, name, release["version"], release["digest"])
        rendered = (agent_skill(package, number).files for number in FOLDER_FORMATS)
        compared = (find_edits(path, file_hashes(files)) for files in rendered)
        return min(compared, key=lambda edits: len(edits.changed))

    def _remove_withdrawn(self, entry: Locked, release: Any, card: Any) -> None:
        """Takes away a bad version that nothing replaces. Its entry stays, for a later update."""
        way_out = versions.replacement_advice(self._project.command, entry.name, entry.range, card)
        self._report.errors.append(f"{next(versions.warnings_about(release, card))} {way_out}")
        for folder in (self._checked_folder(each, entry) for each in entry.dirs):
            path = self._project.path(folder)
            if not list_files(path):
                self._report.add(entry, folder, "missing")
                continue
            edits = self._edits_since(path, entry.name, version_on_disk(path) or entry.version)
            if edits is None or edits.hold_work:
                self._report.errors.append(f"{folder} has local edits, so it was not removed.")
                self._report.add(entry, folder, "differs")
                continue
            self._writes[path] = None
            self._report.add(entry, folder, "removed")

    def _checked_folder(self, directory: str, entry: Locked) -> str:
        """A lock comes with a clone, so it alone may not add a folder outside the project."""
        root, folder = self._project.root, folder_in(directory, entry)
        inside = (root / directory).resolve().is_relative_to(root.resolve())
        chosen = directory == self._into or self._project.is_global
        if not (inside or chosen or (root / folder / "SKILL.md").exists()):
            cause = f"{directory} is outside this project"
            raise Refused(f"{cause}: to install there, name it with --dir")
        return folder
