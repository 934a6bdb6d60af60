"""Installs, lists and removes skills. Everything is fetched and checked before a file changes."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from skillramp.cache_folder import cache_root
from skillramp.client.http import Api
from skillramp.errors import NotFound, Refused
from skillramp.install import folders, versions
from skillramp.install.download import download, find
from skillramp.install.lock import LOCK_FILE, Locked, lock_bytes, read_lock
from skillramp.package.agent_skill import AgentSkill, folder_name
from skillramp.package.names import key

DEFAULT_DIR = ".agents/skills"


@dataclass(frozen=True)
class InstalledFolder:
    name: str
    version: str
    range: str
    folder: str
    state: str


@dataclass
class InstallReport:
    skills: list[InstalledFolder] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, entry: Locked, folder: str, state: str) -> None:
        self.skills.append(InstalledFolder(entry.name, entry.version, entry.range, folder, state))


def install(
    root: Path, catalog: Api, requests: Sequence[str], into: str | None, update: bool
) -> InstallReport:
    """Installs the requested skills, or restores the whole lock if none is requested."""
    asked = versions.split_requests(requests)
    report, writes = InstallReport(), dict[Path, AgentSkill | None]()
    steps: dict[tuple[str, str], None] = {}
    with _project_mutex(root):
        before = read_lock(root)
        if not asked and not (root / LOCK_FILE).exists():
            raise Refused(f"there is no {LOCK_FILE} here: name a skill to install")
        after, chosen = dict(before), [_relative(root, into)] if into else []
        for name, wanted in (asked or {each.name: None for each in before.values()}).items():
            old = before.get(key(name))
            wanted = wanted or (old.range if old else versions.ANY)
            release = _choose_release(catalog, name, wanted, old, update, report.warnings)
            name, version, digest = release["name"], release["version"], release["digest"]
            skill = download(catalog, name, version, digest)
            steps |= {(name, step["skill"]): None for step in release["manifest"]["steps"]}
            dirs = dict.fromkeys([*(old.dirs if old else ()), *(chosen if asked else ())])
            contents = folders.folder_digest(skill.files)
            new = Locked(name, wanted, version, digest, contents, tuple(dirs) or (DEFAULT_DIR,))
            if old and old.digest == digest and old.folder_digest != contents:
                raise Refused(
                    f"{name} {version} does not give the folder_digest in {LOCK_FILE}: "
                    f"delete its entry there, and install {name}@{version} again"
                )
            after[key(name)] = new
            for folder in _target_folders(
                root, new, new.dirs if asked else chosen or new.dirs, chosen
            ):
                found = folders.digest_on_disk(root / folder)
                if found != contents:
                    _check_overwrite(catalog, root, folder, found, name, old)
                    writes[(root / folder).resolve()] = skill
                state = "unchanged" if found == contents else "replaced" if found else "installed"
                report.add(new, folder, state)
        report.warnings += [
            f"{name} calls {step}, which is not installed: run `skillramp install {step}`."
            for name, step in steps
            if key(step) not in after
        ]
        text = lock_bytes(after.values()) if after != before else b""
        folders.replace_all(writes, root / LOCK_FILE, text)
    return report


def listed(root: Path) -> InstallReport:
    report = InstallReport()
    for entry in read_lock(root).values():
        for folder in (f"{each}/{folder_name(entry.name)}" for each in entry.dirs):
            found = folders.digest_on_disk(root / folder)
            state = {entry.folder_digest: "installed", None: "missing"}.get(found, "differs")
            report.add(entry, folder, state)
    return report


def remove(root: Path, names: Sequence[str], also: str | None) -> InstallReport:
    report, removals = InstallReport(), dict[Path, AgentSkill | None]()
    with _project_mutex(root):
        lock = read_lock(root)
        for name in {key(name): name for name in names}.values():
            if (entry := lock.pop(key(name), None)) is None:
                raise NotFound(f"{name} is not in {LOCK_FILE}")
            for each in dict.fromkeys([*entry.dirs, *([_relative(root, also)] if also else ())]):
                folder = f"{each}/{folder_name(name)}"
                if found := folders.digest_on_disk(root / folder):
                    if found != entry.folder_digest:
                        raise _edited(folder)
                    removals[(root / folder).resolve()] = None
                report.add(entry, folder, "removed")
        folders.replace_all(removals, root / LOCK_FILE, lock_bytes(lock.values()))
    return report


def _choose_release(
    catalog: Api, name: str, wanted: str, old: Locked | None, update: bool, warnings: list[str]
) -> Any:
    card = find(catalog, name)
    release = old and find(catalog, name, old.version)
    if old and not (release or card):
        raise NotFound(f"there is no skill named {name!r}, or none that this token may see")
    if old and not (release and release["digest"] == old.digest):
        raise Refused(
            f"{LOCK_FILE} holds a {name} {old.version} whose digest this catalog does not have. If "
            f"it is from another source, run `skillramp install --remove {name}` first"
        )
    if old is None or wanted != old.range:
        version = versions.choose(card or catalog.get("skills", name), wanted)
        release = catalog.get("skills", name, version)
    elif update and card:
        try:
            release = catalog.get("skills", name, versions.choose(card, wanted))
        except Refused as reason:
            warnings.append(f"{reason}. It stays at {old.version}.")
    assert release
    warnings.extend(versions.warnings_about(release, card))
    return release


def _check_overwrite(
    catalog: Api, root: Path, folder: str, found: str | None, name: str, old: Locked | None
) -> None:
    """Refuses to overwrite a folder unless it holds an unedited release of this skill."""
    if found is None or (old and found == old.folder_digest):
        return
    version = folders.version_on_disk(root / folder)
    if release := version and find(catalog, name, version):
        earlier = download(catalog, name, release["version"], release["digest"])
        if found == folders.folder_digest(earlier.files):
            return
    if old:
        raise _edited(folder)
    raise Refused(f"{folder} already exists, from another source: move it away, or choose a --dir")


def _edited(folder: str) -> Refused:
    cause = f"{folder} has local edits, or is not from this catalog"
    return Refused(f"{cause}, so nothing was changed. Move or delete it, and try again")


def _target_folders(
    root: Path, entry: Locked, dirs: Iterable[str], chosen: Sequence[str]
) -> Iterator[str]:
    """Yields the folders to write. A cloned lock may not add a folder outside the project."""
    for each in dirs:
        folder = f"{each}/{folder_name(entry.name)}"
        inside = (root / each).resolve().is_relative_to(root.resolve())
        if not (inside or each in chosen or (root / folder / "SKILL.md").exists()):
            raise Refused(f"{each} is outside this project: to install there, name it with --dir")
        yield folder


def _relative(root: Path, given: str) -> str:
    path = Path(os.path.normpath(root / given))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _project_mutex(root: Path) -> FileLock:
    return FileLock(cache_root() / f"install-{hashlib.sha256(bytes(root)).hexdigest()[:16]}.lock")
