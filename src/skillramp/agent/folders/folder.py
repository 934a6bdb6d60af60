"""One skill's folder, locked or followed: what it holds, what was edited, and how it is swapped.

What skillramp wrote into a locked folder is known from the lock. A followed folder has no entry
there, so it carries a marker file.

The hook loads this module for a prompt, so it imports only the standard library.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from skillramp.core.atomic_replace import Staging
    from skillramp.core.skill.agent_skill import AgentSkill

MARKER_FILE = ".skillramp-followed.json"
# A folder that ignores itself needs no change to the project's own files, in any clone.
_GITIGNORE = {".gitignore": b"# skillramp replaces this folder for each session.\n*\n"}
# `.git` and `.venv` are not listed, because in a skill's folder they may hold the user's work.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_IGNORED = _CACHES | {".DS_Store", "Thumbs.db", "desktop.ini"}
_LARGER_THAN_ANY_RELEASE = 32 << 20
_VERSION = rb'(?m)^metadata:\n(?:  .*\n)*?  version: "([\w.+-]{1,64})"$'


class Marker(NamedTuple):
    name: str
    version: str = ""  # empty if only the user's own files are left
    digest: str = ""
    hashes: Mapping[str, str] = {}


class Edits(NamedTuple):
    changed: Sequence[str] = ()
    added: Sequence[str] = ()
    missing: Sequence[str] = ()

    def __str__(self) -> str:
        parts = [f"{path} is {what}" for what in self._fields for path in getattr(self, what)]
        return ", ".join(parts[:3]) + (f", and {len(parts) - 3} more" if len(parts) > 3 else "")

    @property
    def hold_work(self) -> bool:
        """Whether replacing the folder would lose something."""
        return bool(self.changed or self.added)


def swap(
    staging: "Staging",
    folder: Path,
    skill: "AgentSkill | None",
    marker: Marker | None = None,
    keep: Sequence[str] = (),
) -> None:
    """Puts a skill in the folder's place, or nothing. Only the files in `keep` are carried over.

    With a marker, the new folder is a followed one.
    """
    import shutil

    from skillramp.core.skill.archive import write_files

    files = dict(skill.files if skill else {})
    if marker:
        files |= _GITIGNORE
        marker = marker._replace(hashes=file_hashes(files))
        files[MARKER_FILE] = json.dumps(marker._asdict()).encode()
    new = staging.beside(folder) / "new"
    write_files(new.parent, _GITIGNORE)
    if skill or keep:
        write_files(new, files, skill.executable if skill else ())
    for path in keep:
        (new / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / path, new / path, follow_symlinks=False)
    staging.replace(folder, new)


def is_followed(folder: Path) -> bool:
    return (folder / MARKER_FILE).is_file()


def read_marker(folder: Path) -> Marker | None:
    try:
        data = json.loads((folder / MARKER_FILE).read_bytes())
        return Marker(str(data["name"]), str(data["version"]), data["digest"], {**data["hashes"]})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def version_on_disk(folder: Path) -> str | None:
    """Returns the version that skillramp wrote into a folder's SKILL.md."""
    with suppress(OSError):
        if found := re.search(_VERSION, _with_lf(_read(folder / "SKILL.md") or b"")):
            return found[1].decode()
    return None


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


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns a hash of each file that is the same with either kind of line ending."""
    return {path: hashlib.sha256(_with_lf(raw)).hexdigest() for path, raw in files.items()}


def find_edits(folder: Path, hashes: Mapping[str, str]) -> Edits:
    """Compares a folder with the `file_hashes` of a release. A link counts as what it leads to."""
    changed, missing = list[str](), list[str]()
    for path, expected in hashes.items():
        file = folder / path
        if not file.exists():
            # Restoring the file must not write through a link to some other place.
            inside = file.resolve() == folder.parent.resolve() / folder.name / path
            (missing if inside else changed).append(path)
        elif (raw := _read(file)) is None or file_hashes({path: raw})[path] != expected:
            changed.append(path)
    added = [path for path in list_files(folder) if path not in hashes and path != MARKER_FILE]
    return Edits(changed, added, missing)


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


def _read(file: Path) -> bytes | None:
    fits = file.is_file() and file.stat().st_size <= _LARGER_THAN_ANY_RELEASE
    return file.read_bytes() if fits else None


def _with_lf(raw: bytes) -> bytes:
    """Like Git, this takes a file with a NUL byte to be binary."""
    return raw if b"\0" in raw else raw.replace(b"\r\n", b"\n")


def _raise(error: OSError) -> None:
    raise error
