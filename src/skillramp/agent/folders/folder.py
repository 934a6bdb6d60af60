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


class Folder:
    """A place for one skill. It reads the marker once, so make a new one to look again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            data = json.loads((path / MARKER_FILE).read_bytes())
            fields = str(data["name"]), str(data["version"]), data["digest"], {**data["hashes"]}
            self.marker: Marker | None = Marker(*fields)
        except (OSError, ValueError, TypeError, KeyError):
            self.marker = None

    def version(self) -> str:
        """Returns the version that skillramp put here, or "" if it cannot tell."""
        if self.marker:
            return self.marker.version
        with suppress(OSError):
            if found := re.search(_VERSION, _with_lf(_read(self.path / "SKILL.md") or b"")):
                return found[1].decode()
        return ""

    def files(self) -> list[str]:
        """Returns the relative paths in it, without caches. A linked subfolder is one path."""
        if not self.path.is_dir():
            return [self.path.name] if self.path.exists() else []
        found = []
        for parent, folders, names in os.walk(self.path, onerror=_raise):
            folders[:] = [name for name in folders if name not in _IGNORED]
            names += [name for name in folders if Path(parent, name).is_symlink()]
            inside = Path(parent).relative_to(self.path)
            found += [(inside / name).as_posix() for name in names if name not in _IGNORED]
        return sorted(found)

    def edits(self, release: Mapping[str, bytes] | None = None) -> Edits:
        """Compares it with these files, or else its marker. A link counts as what it leads to."""
        if release:
            hashes: Mapping[str, str] = _hashes(release)
        elif self.marker:
            hashes = self.marker.hashes
        else:
            return Edits()
        changed, missing = list[str](), list[str]()
        for name, expected in hashes.items():
            if not (self.path / name).exists():
                (missing if self.contains(name) else changed).append(name)
            elif (raw := _read(self.path / name)) is None or _hashes({name: raw})[name] != expected:
                changed.append(name)
        added = [name for name in self.files() if name not in hashes and name != MARKER_FILE]
        return Edits(changed, added, missing)

    def contains(self, name: str) -> bool:
        """Whether a file can be written here without following a link to some other place."""
        return (self.path / name).resolve() == self.path.parent.resolve() / self.path.name / name

    def has_digest(self, digest: str) -> bool:
        """Whether it has this digest, as it is or once Git's CRLF conversion is undone."""
        files, size = {}, 0
        for name in self.files():
            raw = _read(self.path / name)
            if raw is None or (size := size + len(raw)) > _LARGER_THAN_ANY_RELEASE:
                return False
            files[name] = raw
        return digest in map(folder_digest, (files, {n: _with_lf(files[n]) for n in files}))

    def swap(
        self, staging: "Staging", skill: "AgentSkill | None", marker: Marker | None = None
    ) -> None:
        """Puts a skill in its place, or nothing. With a marker, the new folder is a followed one.

        Files that were added to a followed folder are carried over, since a script's output must
        not hold up a rollback.
        """
        import shutil

        from skillramp.core.skill.archive import write_files

        files, added = dict(skill.files if skill else {}), self.edits().added
        if marker:
            files |= _GITIGNORE
            files[MARKER_FILE] = json.dumps(marker._asdict() | {"hashes": _hashes(files)}).encode()
        new = staging.beside(self.path) / "new"
        write_files(new.parent, _GITIGNORE)
        if skill or added:
            write_files(new, files, skill.executable if skill else ())
        for name in added:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, new / name, follow_symlinks=False)
        staging.replace(self.path, new)


def folder_digest(files: Mapping[str, bytes]) -> str:
    """Returns the digest that a lock file holds for these files."""
    lines = "".join(f"{hashlib.sha256(files[p]).hexdigest()}  {p}\n" for p in sorted(files))
    return "sha256:" + hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns a hash of each file that is the same with either kind of line ending."""
    return {path: hashlib.sha256(_with_lf(raw)).hexdigest() for path, raw in files.items()}


def _read(file: Path) -> bytes | None:
    fits = file.is_file() and file.stat().st_size <= _LARGER_THAN_ANY_RELEASE
    return file.read_bytes() if fits else None


def _with_lf(raw: bytes) -> bytes:
    """Like Git, this takes a file with a NUL byte to be binary."""
    return raw if b"\0" in raw else raw.replace(b"\r\n", b"\n")


def _raise(error: OSError) -> None:
    raise error
