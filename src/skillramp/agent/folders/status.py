"""Lists, checks and removes what a lock file says is installed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skillramp.agent.cache import cached_archive
from skillramp.agent.folders import LOCK_FILE, versions
from skillramp.agent.folders.download import download, find
from skillramp.agent.folders.edits import Edits, file_hashes, find_edits, has_digest, list_files
from skillramp.agent.folders.lock import Locked, read_lock
from skillramp.agent.folders.project import InstallReport, Project, folder_in
from skillramp.agent.http import Api
from skillramp.core.errors import NotFound, Refused
from skillramp.core.skill.agent_skill import agent_skill
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.names import key
from skillramp.core.skill.package import load_package


def listed(project: Project) -> InstallReport:
    report = InstallReport()
    for entry in read_lock(project.lock_file).values():
        for folder in (folder_in(each, entry) for each in entry.dirs):
            report.add(entry, folder, _state(project.path(folder), entry))
    return report


def check(project: Project, catalog: Api) -> InstallReport:
    """Reports withdrawn versions and edited folders as errors. It changes nothing."""
    if not project.lock_file.exists():
        raise Refused(f"there is no {project.lock_file} to check")
    report = InstallReport()
    for entry in read_lock(project.lock_file).values():
        release = find(catalog, entry.name, entry.version)
        if not release or release["digest"] != entry.digest:
            label = f"{entry.name} {entry.version}"
            report.errors.append(f"This catalog has no {label} with the digest in {LOCK_FILE}.")
            continue
        card = find(catalog, entry.name)
        notes = list(versions.warnings_about(release, card))
        if versions.is_withdrawn(release):
            advice = versions.replacement_advice(project.command, entry.name, entry.range, card)
            report.errors.append(f"{notes.pop(0)} {advice}")
        report.warnings += notes
        for folder in (folder_in(each, entry) for each in entry.dirs):
            path = project.path(folder)
            if list_files(path) and not has_digest(path, entry.folder_digest):
                download(catalog, entry.name, entry.version, entry.digest)  # fills the cache
            report.add(entry, folder, state := _state(path, entry))
            if state == "differs":
                edits = _edits(path, entry)
                report.errors.append(f"{folder} differs from {LOCK_FILE}{_detail(edits)}.")
    return report


def remove(project: Project, names: Sequence[str], only: str | None) -> InstallReport:
    """Removes skills from every folder in the lock, or only from the one that is given."""
    report, removals = InstallReport(), list[Path]()
    with project.exclusive():
        lock = read_lock(project.lock_file)
        for name in {key(name): name for name in names}.values():
            if (entry := lock.pop(key(name), None)) is None:
                raise NotFound(f"{name} is not in {LOCK_FILE}")
            dirs = [project.relative(only)] if only else entry.dirs
            if kept := tuple(each for each in entry.dirs if each not in dirs):
                lock[key(name)] = replace(entry, dirs=kept)
            needed = {project.path(folder_in(each, entry)).resolve() for each in kept}
            for directory in dirs:
                path = project.path(folder := folder_in(directory, entry))
                if directory not in entry.dirs and not list_files(path):
                    raise NotFound(f"{name} is in {', '.join(entry.dirs)}, and not in {directory}")
                if path in needed:
                    raise Refused(f"another folder of {name} links to {folder}: remove that first")
                if list_files(path):
                    if (edits := _edits(path, entry)) is None or edits.hold_work:
                        raise has_local_edits(folder, edits)
                    removals.append(path)
                report.add(entry, folder, "removed")
        project.save(dict.fromkeys(removals), lock)
    return report


def has_local_edits(folder: str, edits: Edits | None) -> Refused:
    cause = f"{folder} has local edits{_detail(edits) or ', or is not from this catalog'}"
    return Refused(f"{cause}, so nothing was changed. Move or delete them, and try again")


def _state(path: Path, entry: Locked) -> str:
    if not list_files(path):
        return "missing"
    edits = _edits(path, entry)
    return "differs" if edits is None or any(edits) else "installed"


def _edits(path: Path, entry: Locked) -> Edits | None:
    """Returns None if the folder differs, and the cache lacks the release that would show how."""
    if has_digest(path, entry.folder_digest):
        return Edits([], [], [])
    if (archive := cached_archive(entry.digest)) is None:
        return None
    package = load_package(entry.name, *unpack(archive, entry.name))
    return find_edits(path, file_hashes(agent_skill(package, entry.folder_format).files))


def _detail(edits: Edits | None) -> str:
    return f" ({edits})" if edits else ""
