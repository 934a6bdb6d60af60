"""Compares the files of two releases, line by line unless they are binary or too long."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from skillramp import limits
from skillramp.package.package import Package

_MAX_BYTES = 256 << 10


class Line(NamedTuple):
    kind: Literal["same", "removed", "added"]
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class FileDiff:
    path: str
    change: Literal["added", "removed", "changed", "mode"]
    hunks: list[list[Line]] | None  # None: binary, or too long


def between(before: Package, after: Package) -> list[FileDiff]:
    found, left = [], limits.COMPARISON_LINES
    for path in sorted(before.files.keys() | after.files.keys()):
        old, new = before.files.get(path), after.files.get(path)
        if old == new:
            if (path in before.executable) != (path in after.executable):
                found.append(FileDiff(path, "mode", []))
            continue
        olds, news, hunks = _lines(old), _lines(new), None
        if olds is not None and news is not None and (size := len(olds) + len(news)) <= left:
            hunks, left = _hunks(olds, news), left - size
        found.append(
            FileDiff(
                path, "added" if old is None else "removed" if new is None else "changed", hunks
            )
        )
    return found


def _lines(raw: bytes | None) -> list[str] | None:
    if raw and (len(raw) > _MAX_BYTES or b"\0" in raw):
        return None
    return [line.decode(errors="replace") for line in (raw or b"").splitlines()]


def _hunks(olds: list[str], news: list[str]) -> list[list[Line]]:
    hunks = []
    for group in SequenceMatcher(None, olds, news).get_grouped_opcodes():
        lines: list[Line] = []
        for tag, a, a_end, b, b_end in group:
            if tag == "equal":
                lines += [Line("same", i + 1, i + 1 + b - a, olds[i]) for i in range(a, a_end)]
            else:
                lines += [Line("removed", i + 1, None, olds[i]) for i in range(a, a_end)]
                lines += [Line("added", None, i + 1, news[i]) for i in range(b, b_end)]
        hunks.append(lines)
    return hunks
