"""Writes a version's entry into a skill's changelog, in the manner of the entries that it has."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from skillramp.authoring.skill_files import encoded_like
from skillramp.core.skill.changelog import MarkdownEntry, markdown_entries
from skillramp.core.skill.package import find

CHANGELOG_FILE = "CHANGELOG.md"

_BULLET = re.compile(r" {0,3}[-*+] ")


def add_changelog_entry(files: dict[str, bytes], version: str, text: str) -> None:
    """Adds an entry to the skill's CHANGELOG.md."""
    path = find(files, CHANGELOG_FILE) or CHANGELOG_FILE
    files[path] = with_entry(files.get(path, b"# Changelog\n"), version, text)


def changelog_files(files: dict[str, bytes], versions: Collection[str]) -> Iterator[str]:
    """Yields where an entry could go, best first: a file that has one for any of these versions."""
    changelog = find(files, CHANGELOG_FILE) or CHANGELOG_FILE
    paths = [path for path in (changelog, find(files, "README.md")) if path in files]
    for version in versions:
        yield from (path for path in paths if path and entry_for(files[path], version))
    yield changelog


def entry_for(raw: bytes, version: str) -> MarkdownEntry | None:
    return next((each for each in _entries(_lines(raw)) if each.is_for(version)), None)


def with_entry(raw: bytes, version: str, text: str, known: Collection[str] = ()) -> bytes:
    """Adds an entry beside the newest one, written like the entry of a `known` version."""
    lines = _lines(raw)
    entries = _entries(lines)
    model = next((e for e in entries if any(map(e.is_for, known))), entries[0] if entries else None)
    if model is None:
        return _joined(raw, [*"\n".join(lines).rstrip().split("\n"), *_section(2, version, text)])
    alike = [each for each in entries if _form(each) == _form(model)]
    first, last = alike[0], alike[-1]
    is_oldest_first = first.order < last.order
    place = last.end if is_oldest_first else first.start
    if bullet := _BULLET.match(lines[first.start]):
        new = [f"{bullet[0]}{version}: {' '.join(text.removeprefix('- ').split())}"]
    else:
        section = _section(first.level, version, text)
        new = section if is_oldest_first else [*section[1:], ""]
    return _joined(raw, [*lines[:place], *new, *lines[place:]])


def with_entry_extended(raw: bytes, entry: MarkdownEntry, version: str, text: str) -> bytes:
    """Gives an unreleased entry its new version, and adds one line unless it has that already."""
    lines = _lines(raw)
    if not entry.is_for(version):
        lines[entry.start] = lines[entry.start].replace(entry.version, version, 1)
    body = [line.strip() for line in lines[entry.start : entry.end]]
    said = [re.sub(r"\A[-*+] ", "", line) for line in body[1:]]
    if text not in said and not body[0].endswith(f": {text}"):
        is_bullet = _BULLET.match(lines[entry.start])
        needs_gap = not is_bullet and not _BULLET.match(body[-1])
        lines[entry.end : entry.end] = [""] * needs_gap + [f"{'  ' if is_bullet else ''}- {text}"]
    return _joined(raw, lines)


def _entries(lines: list[str]) -> list[MarkdownEntry]:
    """Leaves out the rows of a table, and a first heading that is only the file's title."""
    found = []
    for entry in markdown_entries(lines):
        if _BULLET.match(entry.title):  # it ends with its indented lines
            below = takewhile(lambda line: line[:1].isspace(), lines[entry.start + 1 : entry.end])
            found.append(entry._replace(end=entry.start + 1 + len(list(below))))
        elif not re.match(r"\s*\|" if entry.start else r"\s*\||# [^\W\dvV]", entry.title):
            found.append(entry)
    return found


def _form(entry: MarkdownEntry) -> str:
    """Returns the words before the version, which tell `## 1.0.0` from `## Python 3.11`."""
    return re.sub(r"[\d\s\[vV-]", "", entry.title.partition(entry.version)[0])


def _section(level: int, version: str, text: str) -> list[str]:
    heading = f"{'#' * level} {version}" if level <= 6 else f"**{version}**"
    return ["", heading, "", *text.split("\n")]


def _lines(raw: bytes) -> list[str]:
    text = raw.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _joined(raw: bytes, lines: list[str]) -> bytes:
    return encoded_like(raw, "\n".join(lines) + "\n")
