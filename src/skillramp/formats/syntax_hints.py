"""Explains common typing mistakes that a parser reports badly or silently misreads."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

_BOTH_FORMATS = {
    r"```": "remove the Markdown fence",
    r"<{7} |={7}|>{7} ": "finish the merge: this line marks a conflict",
}
_YAML = _BOTH_FORMATS | {
    r" *\t": "this line is indented with a tab: use spaces",
    r"[ \w-]+：": "this key ends in a full-width colon: type `:` and a space",
    r"[ \w-]+:[\xa0\u3000]": "the space after this colon is not an ordinary one: type it again",
    r".*: +\[[^]'\"]*\w\[\]": "put quotes around an entry that holds `[]`",
    r"[ \w-]+: +@": "put quotes around a value that starts with `@`",
}
_JSON = _BOTH_FORMATS | {
    r"\Z": "the file is empty or cut short",
    r"//|/\*|#": "JSON has no comments: remove this one",
    r"[]}]|,\s*[]}]": "remove the comma after the last entry, or add what is missing",
    r"['“”‘’]": 'use plain double quotes, `"`',
    r"[，：]": "use an ordinary `,` or `:`, not a full-width one",
    r"True|False|None": "write true, false and null",
}
_NUMBER_SIGN = re.compile(r" #[A-Z]*[0-9]")
_WORD_BREAKS = re.compile(r"[，、；]|\A[“‘].*[”’]\Z")


def in_yaml(lines: Sequence[str], stops: Iterable[int]) -> tuple[int, str] | None:
    """Returns the line and a fix for a known mistake on or just before the parser's stop."""
    for index in (stop - back for stop in stops for back in (0, 1)):
        for pattern, help in _YAML.items():
            if 0 <= index < len(lines) and re.match(pattern, lines[index]):
                return index + 1, help
    return None


def in_json(rest: str) -> str:
    """Returns a fix, chosen by the text at which the JSON parser stopped."""
    found = (help for pattern, help in _JSON.items() if re.match(pattern, rest))
    return next(found, "put a comma between entries, and close every bracket and quote")


def in_unquoted(event: Any, lines: Sequence[str]) -> tuple[str, str] | None:
    """Returns a message and a fix if valid YAML is unlikely to be what its author meant."""
    start, end = event.start_mark, event.end_mark
    if " " not in event.value or end.line >= len(lines):
        return None
    if _NUMBER_SIGN.match(lines[end.line], end.column):
        return f"YAML ends this text at the `#`, after {event.value[-30:]!r}", "put it in quotes"
    below = (line.lstrip() for line in lines[start.line + 1 : end.line + 1])
    has_list_entries = any(line.startswith("- ") for line in below)
    if has_list_entries and lines[start.line][: start.column].strip() == "-":
        return f"{event.value!r:.60} is read as one entry", "indent every `-` of a list alike"
    return None


def in_word(word: str) -> tuple[str, str] | None:
    """Returns a message and a fix if an unquoted word has full-width commas or curly quotes."""
    if not _WORD_BREAKS.search(word):
        return None
    message = f"{word!r:.60} is read as it stands: YAML knows no full-width comma or curly quote"
    return message, 'separate entries with `,`, and quote with `"`'


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word that someone who typed `word` probably meant."""
    return next(iter(difflib.get_close_matches(word[:100].lower(), list(known), n=1)), None)
