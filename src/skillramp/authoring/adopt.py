"""Turns the failures that users shared into evals of a skill, in the working tree."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillramp.authoring.skill_files import encoded_like, replace_files
from skillramp.core.errors import NotFound
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_json
from skillramp.core.protocol.failures import SharedFailure
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.worktree import read_worktree
from skillramp.review.evals.suite import EVAL_FILES, LIST_KEYS, complaint, read_evals

_EMPTY = b'{\n  "evals": []\n}\n'


@dataclass(frozen=True)
class Adoption:
    file: str
    added: list[dict[str, Any]]
    known: int  # the failures that the skill has an eval of already
    left_over: int  # those for which the file has no room


def find_skill(root: Path, name: str) -> Package:
    tree = read_worktree(root)
    for folder, error in tree.broken.items():
        if key(folder.rpartition("/")[2]) == key(name):
            raise error
    if key(name) not in tree.packages:
        raise NotFound(f"this marketplace has no skill named {name!r:.80}")
    return tree.packages[key(name)]


def adopt(root: Path, package: Package, failures: Sequence[SharedFailure]) -> Adoption:
    """Adds an eval for each failure that has none. An edited one is still known by its id.

    They always go to tests/, since evals/ is part of the release, which everyone can install.
    """
    path = package.find(EVAL_FILES[0]) or EVAL_FILES[0]
    file, evals = f"{package.folder}/{path}", read_evals(package)
    ids, tests = {each.id for each in evals}, {(each.prompt, each.expectations) for each in evals}
    new = []
    for each in sorted(failures, key=lambda failure: failure.at):
        # The id follows from the words, so two users who say the same give one eval.
        words = json.dumps([each.prompt, each.reason]).encode()
        if (id := f"shared-{hashlib.sha256(words).hexdigest()[:8]}") not in ids:
            ids.add(id)
            given = {"id": id, "prompt": each.prompt, "expectations": [each.reason]}
            if (each.prompt, (complaint(each.reason),)) not in tests:
                new.append(given | {"from_feedback": True})
    most = validation.schema("evals")["properties"]["evals"]["maxItems"]
    added = new[: most - sum(each.file == file for each in evals)]
    if added:
        raw = _appended(package.files.get(path, _EMPTY), file, added)
        read_json(raw, file)  # refuses a file that has become too large to be read again
        replace_files(root, package, {**package.files, path: raw}, package.executable)
    return Adoption(file, added, len(failures) - len(new), len(new) - len(added))


def _appended(raw: bytes, file: str, evals: list[dict[str, Any]]) -> bytes:
    """Adds to the file's list of evals, and leaves the rest of its text as it is."""
    data = read_json(raw, file).data
    text = raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n")
    start, end = _span_of_list(text, data)
    items = text[start : end - 1].rstrip()
    outer = _indent_at(text, start)
    first = re.match(r"\[\s*\n([ \t]+)\S", items)
    inner = first[1] if first else f"{outer}  "
    entries = (json.dumps(each, indent=2, ensure_ascii=False) for each in evals)
    more = ",\n".join(inner + entry.replace("\n", f"\n{inner}") for entry in entries)
    comma = "," * (items != "[")
    return encoded_like(raw, f"{text[:start]}{items}{comma}\n{more}\n{outer}]{text[end:]}")


def _span_of_list(text: str, data: Any) -> tuple[int, int]:
    """Returns where the evals' list begins and ends. It is the whole file, or a key's value."""
    decoder, position = json.JSONDecoder(), len(text) - len(text.lstrip())
    if isinstance(data, list):
        return position, decoder.raw_decode(text, position)[1]
    wanted = next(name for name in LIST_KEYS if name in data)
    while True:
        name, position = decoder.raw_decode(text, text.index('"', position))
        start = len(text) - len(text[text.index(":", position) + 1 :].lstrip())
        position = decoder.raw_decode(text, start)[1]
        if name == wanted:
            return start, position


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]
