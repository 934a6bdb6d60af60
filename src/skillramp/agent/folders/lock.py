"""Reads and writes skillramp.lock, which holds no server address and no credential."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from skillramp.agent.folders import LOCK_FILE
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_json
from skillramp.core.skill.manifest import frozen
from skillramp.core.skill.names import key

FORMAT = 2

_CONFLICT = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<{7}|={7}|>{7})", re.MULTILINE)


@dataclass(frozen=True)
class Locked:
    """One skill's entry in the lock. formats/schemas/lock.json describes each key."""

    name: str
    range: str
    version: str
    digest: str
    folder_digest: str
    dirs: tuple[str, ...]
    folder_format: int = 1


def read_lock(file: Path) -> dict[str, Locked]:
    """Returns the lock's entries, keyed by `names.key`."""
    return _parse(file.read_bytes()) if file.exists() else {}


def lock_bytes(entries: Iterable[Locked]) -> bytes:
    """Returns the lock in format 1 where that is enough, so that older clients can read it."""
    skills, number = {}, 1
    for entry in sorted(entries, key=lambda entry: key(entry.name)):
        skills[entry.name] = {name: value for name, value in vars(entry).items() if name != "name"}
        if entry.folder_format == 1:
            del skills[entry.name]["folder_format"]
        else:
            number = FORMAT
    text = json.dumps({"format": number, "skills": skills}, indent=2, ensure_ascii=False)
    raw = f"{text}\n".encode(errors="backslashreplace")
    _parse(raw)  # never write what could not be read back
    return raw


def _parse(raw: bytes) -> dict[str, Locked]:
    if marker := _CONFLICT.search(raw):
        line = raw.count(b"\n", 0, marker.start()) + 1
        help = "keep one side of each conflict, then run `skillramp install`"
        raise InvalidFile(Problem(LOCK_FILE, line, "there is a merge conflict marker", help))
    document = read_json(raw, LOCK_FILE)
    number = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        message = f"this is format {number}, and this skillramp reads up to {FORMAT}"
        raise InvalidFile(document.problem(("format",), message, "upgrade skillramp"))
    entries: dict[str, Locked] = {}
    for name, entry in validation.check(document, "lock")["skills"].items():
        if key(name) in entries:
            message = f"{name} is the same name as {entries[key(name)].name}"
            raise InvalidFile(document.problem(("skills", name), message, "keep one of the two"))
        entries[key(name)] = Locked(name, **frozen(entry))
    return entries
