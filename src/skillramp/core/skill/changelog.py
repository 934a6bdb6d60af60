"""Finds the changelog entry for a skill's version, in its README, CHANGELOG or manifest."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from skillramp.core.skill.package import Package

_VERSION = re.compile(r"(?<![0-9.])[0-9]+\.[0-9]+(\.[0-9]+(-[A-Za-z][0-9A-Za-z.-]*)?)?")
_HEADING = re.compile(r" {0,3}(#{1,6})|<h([1-6])")
# A list item, table row or bold line that begins with a version or date starts an entry too.
_ITEM = re.compile(
    r"[\W_]*([0-9]{4}-[0-9-]{5}[\W_]*)?((version|release|版本)\W*)?v?[0-9]+\.[0-9]", re.IGNORECASE
)
_CODE_AND_COMMENTS = re.compile(r"^```.*?(^```|\Z)|<!--.*?(-->|\Z)", re.DOTALL | re.MULTILINE)
_LABELS = re.compile(r"</?h[1-6]>|\b(version|release|v)(?![a-z])|版本|[年月日]", re.IGNORECASE)


def changelog_entry(package: Package) -> str | None:
    """Returns the entry's text: empty if its heading has no text, and None if there is none."""
    version = package.manifest.version
    paths = filter(None, (package.find(name) for name in ("README.md", "CHANGELOG.md")))
    found = [
        *(line for line in package.manifest.changelog if _mentions(line, version)),
        *(text for path in paths for text in _sections(package.files[path], version)),
    ]
    if not any(map(_VERSION.search, package.manifest.changelog)):
        found += package.manifest.changelog[-1:]
    return next(filter(has_words, found), "") if found else None


class MarkdownEntry(NamedTuple):
    """A heading or list item that names a version, and the lines under it."""

    start: int
    end: int  # after its last line that is not blank
    level: int  # see `_level`
    title: str

    def is_for(self, version: str) -> bool:
        return _mentions(self.title, version)

    @property
    def version(self) -> str:
        """The first version in the title, as it is written there."""
        return next(_VERSION.finditer(self.title))[0]

    @property
    def order(self) -> list[int]:
        return [int(number) for number in re.findall("[0-9]+", self.version)[:3]]


def markdown_entries(lines: Sequence[str]) -> Iterator[MarkdownEntry]:
    shown = _without_code(lines)
    for start, title in enumerate(shown):
        if (level := _level(title)) < 8 and _VERSION.search(title[:200]):
            ends = (i for i in range(start + 1, len(lines)) if _level(shown[i]) <= level)
            end = next(ends, len(lines))
            while not lines[end - 1].strip():
                end -= 1
            yield MarkdownEntry(start, end, level, title[:200])


def _sections(raw: bytes, version: str) -> list[str]:
    lines = raw.decode("utf-8-sig", "replace").splitlines()
    entries = (each for each in markdown_entries(lines) if each.is_for(version))
    shown = _without_code(lines)
    return ["\n".join(shown[each.start : each.end]).strip() for each in islice(entries, 20)]


def _without_code(lines: Sequence[str]) -> list[str]:
    """Blanks code blocks and comments, and keeps the number of each line."""
    text = _CODE_AND_COMMENTS.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines))
    return text.split("\n")


def _level(line: str) -> int:
    """Returns 1 to 6 for a heading, 7 for another line that starts an entry, and 8 for text."""
    if heading := _HEADING.match(line):
        return len(heading[1]) if heading[1] else int(heading[2])
    return 7 if _ITEM.match(line[:100]) else 8


def _mentions(line: str, version: str) -> bool:
    written = {found[0].rstrip(".") for found in _VERSION.finditer(line[:200])}
    return bool(written & {version, version.removesuffix(".0")})


def has_words(text: str) -> bool:
    return any(letter.isalpha() for letter in _LABELS.sub("", _VERSION.sub("", text)))
