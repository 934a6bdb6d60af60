"""One skill's folder, locked or followed: what it holds, what was edited, and how it is changed.

What skillramp wrote into a locked folder is known from the lock. A followed folder has no entry
there, so it carries a marker file. A locked folder is swapped whole, and only if it holds nothing
else. A followed one is rewritten file by file, since a script's output must not hold up a rollback.

The hook loads this module for a prompt, so it imports only the standard library.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from skillramp.core.skill.names import FOLDER_FORMAT, VERSION_FILE, folder_name

if TYPE_CHECKING:
    from skillramp.core.atomic_replace import Staging
    from skillramp.core.skill.agent_skill import AgentSkill

MARKER_FILE = ".skillramp-followed.json"
# A folder that ignores itself needs no change to the project's own files, in any clone.
_GITIGNORE = {".gitignore": b"# skillramp replaces this folder for each session.\n*\n"}
_HALF_WRITTEN = ".skillramp-new"
# `.git` and `.venv` are not listed, because in a skill's folder they may hold the user's work.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_IGNORED = _CACHES | {".DS_Store", "Thumbs.db", "desktop.ini", _HALF_WRITTEN}
_LARGER_THAN_ANY_RELEASE = 32 << 20
# The version in a SKILL.md that skillramp generated.
_GENERATED = rb'(?m)^metadata:\n(?:  .*\n)*?  version: "([\w.+-]{1,64})"$'


class Marker(NamedTuple):
    name: str
    version: str = ""  # empty if only the user's own files are left
    digest: str = ""
    hashes: Mapping[str, str] = {}
    inode: int = 0  # the folder's, which a move keeps and a copy does not; 0 if it is unknown
    folder_format: int = FOLDER_FORMAT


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
            data = json.loads(_read(path / MARKER_FILE) or b"")
            # A marker can come with a clone, and must not name files outside its folder.
            hashes = {
                n: h for n, h in data["hashes"].items() if not {"", ".", ".."} & {*n.split("/")}
            }
            fields = str(data["name"]), str(data["version"]), str(data["digest"]), hashes
            later_fields = data.get("inode", 0), data.get("folder_format", 2)
            self.marker: Marker | None = Marker(*fields, *later_fields)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            self.marker = None
        if self.marker and folder_name(self.marker.name) != path.name:
            self.marker = None  # someone's copy under another name

    def is_copy(self) -> bool:
        """Whether it is a link to a followed folder, or a copy of one."""
        found = self.path.lstat()
        is_original = self.marker and self.marker.inode in (0, found.st_ino)
        return stat.S_ISLNK(found.st_mode) or not is_original

    def version(self) -> str:
        """Returns the version that skillramp put here, or "" if it cannot tell."""
        if self.marker:
            return self.marker.version
        found = re.fullmatch(rb"([\w.+-]{1,64})\s*", _read(self.path / VERSION_FILE) or b"")
        found = found or re.search(_GENERATED, _with_lf(_read(self.path / "SKILL.md") or b""))
        return found[1].decode() if found else ""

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

    def edits(self, release: Mapping[str, bytes]) -> Edits:
        """Compares it with these files. A link counts as what it leads to."""
        ours = {*release, MARKER_FILE, VERSION_FILE}
        added = [name for name in self.files() if name not in ours]
        return self._compare(_hashes(release))._replace(added=added)

    def edits_since_placed(self, incoming: Iterable[str] = ()) -> Edits:
        """Compares it with its marker. The user's files matter only where `incoming` ones go."""
        ours = self.marker.hashes if self.marker else {}
        in_the_way = {self._occupant(name) for name in incoming if name not in ours}
        taken = (each for each in in_the_way if each and not self._holds_only(each, ours))
        return self._compare(ours)._replace(added=sorted(taken))

    def _compare(self, hashes: Mapping[str, str]) -> Edits:
        changed, missing = list[str](), list[str]()
        for name, expected in hashes.items():
            if (raw := _read(self.path / name)) is None:
                (changed if self._occupant(name) else missing).append(name)
            elif _hash(raw) != expected:
                changed.append(name)
        return Edits(changed, (), missing)

    def _occupant(self, name: str) -> str | None:
        """Returns what lies at this path, or the file or link that lies in place of a parent."""
        for each in (*_parents([name]), name):
            try:
                mode = (self.path / each).lstat().st_mode
            except PermissionError:
                return each
            except (OSError, ValueError):
                return None
            if not stat.S_ISDIR(mode):
                return each
        return name

    def _holds_only(self, name: str, ours: Mapping[str, str]) -> bool:
        """Whether a path is one of these files, or a folder with none but them."""
        inside = [f"{name}/{each}" for each in Folder(self.path / name).files()]
        return name in ours or (bool(inside) and ours.keys() >= set(inside))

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

    def swap(self, staging: "Staging", skill: "AgentSkill | None") -> None:
        """Puts a locked skill in its place, or nothing."""
        from skillramp.core.skill.archive import write_files

        new = staging.beside(self.path) / "new"
        write_files(new.parent, _GITIGNORE)
        if skill:
            write_files(new, skill.files, skill.executable)
        staging.replace(self.path, new)

    def rewrite(self, marker: Marker, skill: "AgentSkill | None", keep: Path) -> None:
        """Puts a followed skill in its place, or nothing. Edits that are in the way move to `keep`.

        The user's other files are not touched. It can be killed at any point: the marker always
        lists every file of ours, and SKILL.md goes first and comes last, so a folder that has one
        is whole.
        """
        old = self.marker.hashes if self.marker else {}
        if self.path.is_symlink():  # what it leads to is not ours to change
            self.path.unlink()
            old = {}
        files = {**skill.files, **_GITIGNORE} if skill else _GITIGNORE
        with ExitStack() as modes:
            make_writable(self.path.parent.resolve(), modes)
            self.path.mkdir(exist_ok=True)
            for name in ("", *_parents([*old, *files])):
                if not name or self._occupant(name) == name:
                    make_writable(self.path / name, modes)
            for name in sorted(old, key=lambda each: each != "SKILL.md"):
                self._clear(name, old[name], keep)
            for name in sorted({*_parents(old)} - {*_parents(files)}, reverse=True):
                if self._occupant(name) == name:
                    _remove_if_bare(self.path / name)
            if not skill and _remove_if_bare(self.path):
                return
            for name in files:
                self._clear(name, None, keep)
            self._write_marker(marker._replace(hashes=_hashes(files)))
            for name in sorted(files, key=lambda each: (each == "SKILL.md", each)):
                self._write(name, files[name], bool(skill and name in skill.executable))

    def adopt(self, name: str) -> None:
        """Makes a listed folder ours again, after its project was copied or its marker was lost."""
        with suppress(OSError):
            if self.path.is_symlink():
                return
            if self.marker and self.is_copy():
                self._write_marker(self.marker)
            elif not self.marker and _read(self.path / ".gitignore") == _GITIGNORE[".gitignore"]:
                # Nothing says any more what it held, so it is treated as edited.
                hashes = {"SKILL.md": "", **_hashes(_GITIGNORE)}
                self._write_marker(Marker(name, self.version(), "", hashes))

    def _clear(self, name: str, our_hash: str | None, keep: Path) -> None:
        if occupant := self._occupant(name):
            file = self.path / occupant
            raw = None if occupant != name or file.is_symlink() else _read(file)
            if raw is not None and _hash(raw) == our_hash:
                file.unlink()
            else:
                set_aside(file, keep, occupant)

    def _write_marker(self, marker: Marker) -> None:
        self.marker = marker._replace(inode=self.path.stat().st_ino)
        self._write(MARKER_FILE, json.dumps(self.marker._asdict()).encode())

    def _write(self, name: str, content: bytes, is_executable: bool = False) -> None:
        (new := self.path / _HALF_WRITTEN).unlink(missing_ok=True)
        new.write_bytes(content)
        if is_executable:
            new.chmod(0o755)
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        new.replace(self.path / name)


def set_aside(file: Path, keep: Path, name: str) -> None:
    """Moves the user's file into a folder that Git ignores, under a name that no agent loads."""
    import shutil

    # It has no subfolders, as one of them might be a link that was set aside earlier.
    wanted = keep / (name.replace("/", "__") + ".edited" * (file.name == "SKILL.md"))
    keep.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(keep.parent / ".gitignore"):
        (keep.parent / ".gitignore").write_text("*\n")
    target, number = wanted, 1
    while os.path.lexists(target):
        target = wanted.with_name(f"{wanted.name}.{(number := number + 1)}")
    make_writable(file, ExitStack())  # a folder can move only if it is writable
    shutil.move(file, target)


def make_writable(folder: Path, undo: ExitStack) -> None:
    """Lets the user's own process change a folder, until `undo` closes."""

    def restore() -> None:
        with suppress(OSError):
            folder.chmod(stat.S_IMODE(mode))

    with suppress(OSError):
        if stat.S_ISDIR(mode := folder.lstat().st_mode) and mode & 0o700 != 0o700:
            folder.chmod(stat.S_IMODE(mode) | 0o700)
            undo.callback(restore)


def _remove_if_bare(folder: Path) -> bool:
    """Removes a folder that holds at most its marker and caches. Returns whether it is gone."""
    import shutil

    with suppress(OSError):
        if {each.name for each in folder.iterdir()} <= {MARKER_FILE, *_IGNORED}:
            shutil.rmtree(folder)
            return True
    return False


def _parents(names: Iterable[str]) -> list[str]:
    """Returns the subfolders that hold these files, each before those inside it."""
    return sorted({str(each) for name in names for each in PurePosixPath(name).parents[:-1]})


def folder_digest(files: Mapping[str, bytes]) -> str:
    """Returns the digest that a lock file holds for these files."""
    lines = "".join(f"{hashlib.sha256(files[p]).hexdigest()}  {p}\n" for p in sorted(files))
    return "sha256:" + hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: _hash(raw) for path, raw in files.items()}


def _hash(raw: bytes) -> str:
    """Returns a hash that is the same with either kind of line ending."""
    return hashlib.sha256(_with_lf(raw)).hexdigest()


def _read(file: Path) -> bytes | None:
    """Returns None for what is missing, unreadable, too large, or no file, such as a pipe."""
    try:
        found = file.stat()
        fits = stat.S_ISREG(found.st_mode) and found.st_size <= _LARGER_THAN_ANY_RELEASE
        return file.read_bytes() if fits else None
    except (OSError, ValueError):
        return None


def _with_lf(raw: bytes) -> bytes:
    """Like Git, this takes a file with a NUL byte to be binary."""
    return raw if b"\0" in raw else raw.replace(b"\r\n", b"\n")


def _raise(error: OSError) -> None:
    raise error
