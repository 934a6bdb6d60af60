"""Reads installed folders, and replaces a set of them atomically."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillramp.atomic_replace import Staging
from skillramp.errors import InvalidFile
from skillramp.package.agent_skill import AgentSkill
from skillramp.package.archive import digest_of, write_files
from skillramp.package.skill_md import read_skill_md

# Shorter than the list for packages, because a `.git` or `.venv` here may hold the user's work.
_IGNORED = {"__pycache__", ".DS_Store"}
_NOT_PLAIN_FILES = "not a folder of plain files"


def folder_digest(files: Mapping[str, bytes]) -> str:
    return _digest_of_hashes({path: hashlib.sha256(raw).hexdigest() for path, raw in files.items()})


def digest_on_disk(folder: Path) -> str | None:
    """Returns the digest of a folder's files, or None if it is missing or empty."""
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        return _NOT_PLAIN_FILES
    hashes = {}
    for parent, folders, names in os.walk(folder, onerror=_raise) if folder.exists() else ():
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                return _NOT_PLAIN_FILES
            if path.is_file() and _IGNORED.isdisjoint(path.relative_to(folder).parts):
                with path.open("rb") as file:
                    hashed = hashlib.file_digest(file, "sha256")
                hashes[path.relative_to(folder).as_posix()] = hashed.hexdigest()
    return _digest_of_hashes(hashes) if hashes else None


def version_on_disk(folder: Path) -> str | None:
    with suppress(OSError, InvalidFile):
        if (file := folder / "SKILL.md").is_file():
            return read_skill_md(file.read_bytes(), "").manifest.data.get("version") or None
    return None


def replace_all(folders: Mapping[Path, AgentSkill | None], lock: Path, text: bytes) -> None:
    """Writes the folders and then the lock, or nothing. A value of None removes that folder."""
    with Staging() as staging:
        built = {folder: staging.beside(folder) / "new" for folder in folders}
        for folder, skill in folders.items():
            if skill:
                write_files(built[folder], skill.files, skill.executable)
        for folder, new in built.items():
            staging.replace(folder, new)
        if text:
            (new_lock := staging.beside(lock) / lock.name).write_bytes(text)
            new_lock.replace(lock)


def _digest_of_hashes(hashes: Mapping[str, str]) -> str:
    lines = "".join(f"{hashes[path]}  {path}\n" for path in sorted(hashes))
    return digest_of(lines.encode(errors="surrogateescape"))


def _raise(error: OSError) -> None:
    raise error
