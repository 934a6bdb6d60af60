"""Reads and writes skillramp.lock, which holds no server address and no credential."""

import json
import re
from pathlib import Path

import msgspec

from skillramp.agent.folders.project import LOCK_FILE
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_json
from skillramp.core.skill.names import folder_name, key

FORMAT = 3

_CONFLICT = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<{7}|={7}|>{7})", re.MULTILINE)


class Locked(msgspec.Struct, frozen=True, omit_defaults=True):
    """One skill's entry in the lock. formats/schemas/lock.json describes each key."""

    name: str
    range: str
    version: str
    digest: str
    folder_digest: str
    dirs: tuple[str, ...]
    folder_format: int | None = None

    def folder_in(self, directory: str) -> str:
        return f"{directory}/{folder_name(self.name)}"

    @property
    def folders(self) -> list[str]:
        return [self.folder_in(directory) for directory in self.dirs]


class Lock(msgspec.Struct):
    skills: dict[str, Locked]  # by `names.key`
    format: int = FORMAT


def read_lock(file: Path) -> Lock:
    return _parse(file.read_bytes()) if file.exists() else Lock({})


def lock_bytes(entries: dict[str, Locked]) -> bytes:
    ordered = msgspec.to_builtins([entries[name] for name in sorted(entries)])
    skills = {entry.pop("name"): entry for entry in ordered}
    text = json.dumps({"format": FORMAT, "skills": skills}, indent=2, ensure_ascii=False)
    raw = f"{text}\n".encode(errors="backslashreplace")
    _parse(raw)  # never write what could not be read back
    return raw


def _parse(raw: bytes) -> Lock:
    if marker := _CONFLICT.search(raw):
        line = raw.count(b"\n", 0, marker.start()) + 1
        help = "keep one side of each conflict, then run `skillramp install`"
        raise InvalidFile(Problem(LOCK_FILE, line, "there is a merge conflict marker", help))
    document = read_json(raw, LOCK_FILE)
    number = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        message = f"this is format {number}, and this skillramp reads up to {FORMAT}"
        raise InvalidFile(document.problem(("format",), message, "upgrade skillramp"))
    data = validation.check(document, "lock")
    lock = Lock({}, data["format"])
    for name, entry in data["skills"].items():
        if twin := lock.skills.get(key(name)):
            message = f"{name} is the same name as {twin.name}"
            raise InvalidFile(document.problem(("skills", name), message, "keep one of the two"))
        lock.skills[key(name)] = Locked(name, **entry | {"dirs": tuple(entry["dirs"])})
    return lock
