"""Finds the changelog entry for a skill's version, in its README, CHANGELOG or manifest."""

import re
from itertools import islice, takewhile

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
    return next(filter(_has_words, found), "") if found else None


def _sections(raw: bytes, version: str) -> list[str]:
    lines = _CODE_AND_COMMENTS.sub("", raw.decode("utf-8-sig", "replace")).splitlines()
    starts = (i for i, line in enumerate(lines) if _level(line) < 8 and _mentions(line, version))
    return [_section(lines, start) for start in islice(starts, 20)]


def _section(lines: list[str], start: int) -> str:
    level = _level(lines[start])
    body = takewhile(lambda line: _level(line) > level, lines[start + 1 :])
    return "\n".join([lines[start], *body]).strip()


def _level(line: str) -> int:
    """Returns 1 to 6 for a heading, 7 for another line that starts an entry, and 8 for text."""
    if heading := _HEADING.match(line):
        return len(heading[1]) if heading[1] else int(heading[2])
    return 7 if _ITEM.match(line[:100]) else 8


def _mentions(line: str, version: str) -> bool:
    written = {found[0].rstrip(".") for found in _VERSION.finditer(line[:200])}
    return bool(written & {version, version.removesuffix(".0")})


def _has_words(text: str) -> bool:
    return any(letter.isalpha() for letter in _LABELS.sub("", _VERSION.sub("", text)))
