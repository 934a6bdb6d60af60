"""Compares an installed folder with its release, and tells edits from what tools do to files.

The hook imports this on every use of a skill, so it needs only the standard library.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# `.git` and `.venv` are not listed, because in an installed folder they may hold the user's work.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_IGNORED = _CACHES | {".DS_Store", "Thumbs.db", "desktop.ini"}
_LARGER_THAN_ANY_RELEASE = 32 << 20
_VERSION = re.compile(rb'^metadata:\n(?:  .*\n)*?  version: "([\w.+-]{1,64})"$', re.MULTILINE)


class Edits(NamedTuple):
    changed: list[str]
    added: list[str]
    missing: list[str]

    def __str__(self) -> str:
        parts = [f"{path} is {what}" for what in self._fields for path in getattr(self, what)]
        return ", ".join(parts[:3]) + (f", and {len(parts) - 3} more" if len(parts) > 3 else "")

    @property
    def hold_work(self) -> bool:
        """Whether replacing the folder would lose something."""
        return bool(self.changed or self.added)


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns a hash of each file that is the same with either kind of line ending."""
    return {path: hashlib.sha256(_with_lf(raw)).hexdigest() for path, raw in files.items()}


def find_edits(folder: Path, hashes: Mapping[str, str]) -> Edits:
    """Compares a folder with the `file_hashes` of a release. A link counts as what it leads to."""
    edits = Edits([], [path for path in list_files(folder) if path not in hashes], [])
    for path, expected in hashes.items():
        file = folder / path
        if not file.exists():
            # Restoring the file must not write through a link to some other place.
            inside = file.resolve() == folder.parent.resolve() / folder.name / path
            (edits.missing if inside else edits.changed).append(path)
        elif (raw := _read(file)) is None or file_hashes({path: raw})[path] != expected:
            edits.changed.append(path)
    return edits


def folder_digest(files: Mapping[str, bytes]) -> str:
    """Returns the digest that a lock file holds for these files."""
    lines = "".join(f"{hashlib.sha256(files[p]).hexdigest()}  {p}\n" for p in sorted(files))
    return "sha256:" + hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def has_digest(folder: Path, digest: str) -> bool:
    """Whether a folder has this digest, as it is or once Git's CRLF conversion is undone."""
    files, size = {}, 0
    for path in list_files(folder):
        raw = _read(folder / path)
        if raw is None or (size := size + len(raw)) > _LARGER_THAN_ANY_RELEASE:
            return False
        files[path] = raw
    return digest in (folder_digest(files), folder_digest({p: _with_lf(files[p]) for p in files}))


def list_files(folder: Path) -> list[str]:
    """Returns the relative paths in a folder, without caches. A linked subfolder is one path."""
    if not folder.is_dir():
        return [folder.name] if folder.exists() else []
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if name not in _IGNORED]
        names += [name for name in folders if Path(parent, name).is_symlink()]
        inside = Path(parent).relative_to(folder)
        found += [(inside / name).as_posix() for name in names if name not in _IGNORED]
    return sorted(found)


def version_on_disk(folder: Path) -> str | None:
    """Returns the version that skillramp wrote into a folder's SKILL.md."""
    with suppress(OSError):
        if found := _VERSION.search(_with_lf(_read(folder / "SKILL.md") or b"")):
            return found[1].decode()
    return None


def _read(file: Path) -> bytes | None:
    fits = file.is_file() and file.stat().st_size <= _LARGER_THAN_ANY_RELEASE
    return file.read_bytes() if fits else None


def _with_lf(raw: bytes) -> bytes:
    """Like Git, this takes a file with a NUL byte to be binary."""
    return raw if b"\0" in raw else raw.replace(b"\r\n", b"\n")


def _raise(error: OSError) -> None:
    raise error
