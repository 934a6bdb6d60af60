"""Reads a schema's `pattern`, which may be written for Python or for JavaScript.

What Python's `re` can read means what it means there, so `\\w` matches Chinese. The library that
matches with a time limit differs from `re` in small ways, so each pattern is rewritten for it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from skillramp.core import patterns

# In this dialect a set may hold another set, and one letter never matches two.
_DIALECT = "(?V1-f)"
_WORD = r"[\p{L}\p{N}_]"
_AS_IN_PYTHON = {
    r"\w": _WORD,
    r"\W": r"[^\p{L}\p{N}_]",
    r"\s": r"[\s\x1c-\x1f]",
    r"\S": r"[^\s\x1c-\x1f]",
}
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_CLASS = r"\\[dDsSwW]|\\[pP](?:\{[^}]*\}|[A-Z])"
_CHARACTER = rf"(?!{_CLASS})(?:\\(?:x\w\w|u\w{{4}}|U\w{{8}}|N\{{[^}}]*\}}|[0-7]{{1,3}}|.)|.)"
_MEMBER = re.compile(f"({_CLASS})|({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_JAVASCRIPT_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|c([A-Za-z])|k<(\w+)>|.)", re.DOTALL)
_JAVASCRIPT_SET = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]", re.DOTALL)
_EMPTY_SETS = {"[^]": r"[\s\S]", "[]": "(?!)"}
_ASCII_FLAG = re.compile(r"\(\?[a-z]*a")


def matches(pattern: str, text: str) -> bool:
    """Raises `patterns.TooSlow` if the time runs out."""
    try:
        return patterns.search(_rewritten(pattern), text)
    except patterns.TooSlow:
        raise patterns.TooSlow(pattern) from None  # as its author wrote it


def fault(pattern: str) -> str | None:
    """Returns why a pattern cannot be used, or None."""
    # `re` judges the syntax, since the other library gives meanings to what both languages refuse.
    stand_in = re.sub(r"\\[pP](?:\{[^}]*\}|[A-Z])|(\\.)", _any_class, _rewrite(pattern, {}, {}))
    stand_in = re.sub(r"\(\?<(?=[=!])", "(?", stand_in)  # JavaScript looks behind by any length
    return python_fault(stand_in) or patterns.fault(_rewritten(pattern))


def python_fault(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return error.msg
    except (OverflowError, RecursionError, ValueError) as error:
        return str(error)
    return None


def _any_class(found: re.Match[str]) -> str:
    return found[1] or r"\d"


@lru_cache(maxsize=4096)
def _rewritten(pattern: str) -> str:
    if any(map(_ASCII_FLAG.match, patterns.tokens(pattern, posix_sets=False))):
        return _DIALECT + _rewrite(pattern, {}, {})
    return _DIALECT + _rewrite(pattern, _AS_IN_PYTHON, _BOUNDARIES)


def _rewrite(pattern: str, classes: Mapping[str, str], boundaries: Mapping[str, str]) -> str:
    if any(each in pattern for each in _EMPTY_SETS) and python_fault(pattern):
        pattern = _JAVASCRIPT_SET.sub(lambda found: _EMPTY_SETS.get(found[0], found[0]), pattern)
    parts: list[str] = []
    for token in patterns.tokens(_JAVASCRIPT_ESCAPE.sub(_escape, pattern), posix_sets=False):
        if token[0] == "[" and len(token) > 1:
            opening = "[^" if token[1] == "^" else "["
            members = _MEMBER.findall(token[len(opening) : -1])
            token = opening + "".join(_member(classes, *each) for each in members) + "]"
        elif token == "{" or token.isspace():  # `{e}` would ask for a fuzzy match
            token = "\\" + token
        elif parts[-3:] == ["(", "?", "<"] and token not in ("=", "!"):
            parts[-1] = "P<"
        parts.append(classes.get(token) or boundaries.get(token) or token)
    return "".join(parts)


def _escape(found: re.Match[str]) -> str:
    code, control, group = found.groups()
    if code or control:
        return f"\\U{int(code, 16) if code else ord(control) % 32:08x}"
    return f"(?P={group})" if group else found[0]


def _member(classes: Mapping[str, str], named: str, first: str, last: str) -> str:
    """Writes one member of a set so that no neighbour can make an operator of it."""
    ends = (each if each[0] == "\\" else f"\\U{ord(each):08x}" for each in (first, last) if each)
    return classes.get(named, named) or "-".join(ends)
