"""Installed folders: what they hold, and replacing all of them or none."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from skillramp.errors import InvalidFile
from skillramp.package.agent_skill import AgentSkill
from skillramp.package.archive import digest_of, write_files
from skillramp.package.frontmatter import read_skill_md

# Narrower than a package's litter: a `.git` or `.venv` in here is somebody's work.
_LITTER = {"__pycache__", ".DS_Store"}
_NOT_OURS = "not a folder of plain files"


def folder_digest(files: Mapping[str, bytes]) -> str:
    return _combined({path: hashlib.sha256(raw).hexdigest() for path, raw in files.items()})


def digest_on_disk(folder: Path) -> str | None:
    """None where nothing would be lost."""
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        return _NOT_OURS
    hashes = {}
    for parent, folders, names in os.walk(folder, _raise) if folder.exists() else ():
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                return _NOT_OURS
            if path.is_file() and _LITTER.isdisjoint(path.relative_to(folder).parts):
                with path.open("rb") as file:
                    hashed = hashlib.file_digest(file, "sha256")
                hashes[path.relative_to(folder).as_posix()] = hashed.hexdigest()
    return _combined(hashes) if hashes else None


def version_on_disk(folder: Path) -> str | None:
    with suppress(OSError, InvalidFile):
        if (file := folder / "SKILL.md").is_file():
            return read_skill_md(file.read_bytes(), "").manifest.data.get("version") or None
    return None


def replace_all(folders: Mapping[Path, AgentSkill | None], lock: Path, text: bytes) -> None:
    """Builds aside, renames into place, and writes the lock last. None removes a folder."""
    with ExitStack() as cleanup, ExitStack() as undo:

        def aside(path: Path) -> Path:
            path.parent.mkdir(parents=True, exist_ok=True)
            made = tempfile.mkdtemp(prefix=".skillramp-", dir=path.parent)
            cleanup.callback(shutil.rmtree, made, ignore_errors=True)
            return Path(made)

        def move(source: Path, target: Path) -> None:
            if source.exists():
                source.rename(target)
                undo.callback(target.rename, source)

        staged = {folder: aside(folder) for folder in folders}
        for folder, skill in folders.items():
            if skill:
                write_files(staged[folder] / "new", skill.files, skill.executable)
        for folder, stage in staged.items():
            move(folder, stage / "old")
            move(stage / "new", folder)
        if text:
            (new_lock := aside(lock) / lock.name).write_bytes(text)
            new_lock.replace(lock)
        undo.pop_all()


def _combined(hashes: Mapping[str, str]) -> str:
    lines = "".join(f"{hashes[path]}  {path}\n" for path in sorted(hashes))
    return digest_of(lines.encode(errors="surrogateescape"))


def _raise(error: OSError) -> None:
    raise error
