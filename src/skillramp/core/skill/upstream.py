"""The record of where an imported skill came from, which is a file in the skill's own folder."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_json

UPSTREAM_FILE = ".upstream.json"

# What `import --update` leaves where it cannot merge. Review refuses a skill that still has them.
LOCAL_LABEL, UPSTREAM_LABEL = "this marketplace", "upstream"
CONFLICT_SUFFIX = ".upstream-conflict"
_CONFLICT_MARKER = re.compile(
    rf"^(<{{7}} {LOCAL_LABEL}|>{{7}} {UPSTREAM_LABEL})\r?$".encode(), re.M
)

# Some imported skills record their source only in this comment, on the first line of skill.yaml.
_COMMENT = re.compile(rb"# Imported from (\S+) at ([0-9a-f]{40,64})\b")


@dataclass(frozen=True)
class Upstream:
    source: str  # a Git URL without credentials, or a folder
    path: str = ""  # the skill's folder in the source: "." for its root, and "" if unknown
    commit: str = ""  # empty if the source is not a Git repository
    name: str = ""  # the skill's name in the source
    branch: str = ""  # the branch that updates follow; empty for the default one
    clone: str = ""  # a local clone of `source`, which updates read wherever it exists

    def encode(self) -> bytes:
        known = {key: value for key, value in asdict(self).items() if value}
        return json.dumps(known, indent=2, ensure_ascii=False).encode() + b"\n"


def load_upstream(folder: str, files: Mapping[str, bytes]) -> Upstream | None:
    """Returns a skill's record, or None if it has none. Raises `InvalidFile` if it is broken."""
    if UPSTREAM_FILE in files:
        document = read_json(files[UPSTREAM_FILE], f"{folder}/{UPSTREAM_FILE}")
        return Upstream(**validation.check(document, "upstream"))
    if found := _COMMENT.match(files.get("skill.yaml", b"")):
        return Upstream(found[1].decode(errors="replace"), commit=found[2].decode())
    return None


def read_upstream(files: Mapping[str, bytes]) -> Upstream | None:
    """Returns a skill's record, or None if it has none or the record is broken."""
    with suppress(InvalidFile):
        return load_upstream("", files)
    return None


def unresolved_conflicts(files: Mapping[str, bytes]) -> dict[str, int]:
    """Returns each file that holds a conflict from `import --update`, with the conflict's line."""
    lines = {path: 1 for path in files if path.endswith(CONFLICT_SUFFIX)}
    for path, raw in files.items():
        if (b"<<<<<<< " in raw or b">>>>>>> " in raw) and (found := _CONFLICT_MARKER.search(raw)):
            lines[path] = raw.count(b"\n", 0, found.start()) + 1
    return lines
