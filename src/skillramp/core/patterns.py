"""Matches a regular expression that a user wrote, with a time limit that holds in any thread.

The standard library's `re` cannot be stopped, so this uses `regex`. It imports that library only
for the first pattern, so a hook that has none to match does not wait for it.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING

from skillramp.core import limits

if TYPE_CHECKING:
    import regex

# Python reads `[[:alpha:]` as a whole set, and `regex` as the start of one.
_SET = r"\[\^?\]?(?:\\.|[^\]\\])*+\]"
_POSIX_SET = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]"
_TOKEN = (
    r"\\[NpPu]\{[\w =^&.:-]*\}|\\.|\(\?#(?:\\.|[^)\\])*+\)|\{[0-9]*,[0-9]*\}|\{[0-9]+\}"
    r"|\(\?([a-zA-Z0-9]*)(?:-([a-zA-Z]+))?[:)]|."
)

_seconds_left: ContextVar[float | None] = ContextVar("seconds_left", default=None)


class TooSlow(Exception):
    """The time ran out, so nobody knows whether the text matches."""

    def __init__(self, pattern: str) -> None:
        super().__init__(f"the pattern {pattern!r:.200} takes too long to match")
        self.pattern = pattern


def fault(pattern: str) -> str | None:
    """Returns why a pattern cannot be used, or None. Ask when its file is read."""
    try:
        _compile(pattern, False)
    except ValueError as error:
        return str(error)
    return None


def search(
    pattern: str, text: str, *, multiline: bool = False, seconds: float = limits.PATTERN_S
) -> bool:
    """Returns whether the pattern matches anywhere in the text.

    Raises `TooSlow`, or `ValueError` for a pattern that has a `fault`.
    """
    compiled, left = _compile(pattern, multiline), _seconds_left.get()
    timeout = seconds if left is None else min(seconds, left)
    if timeout <= 0:
        raise TooSlow(pattern)
    started, spent = time.thread_time(), timeout
    try:
        found = compiled.search(text, timeout=timeout)
        spent = time.thread_time() - started
    except (TimeoutError, MemoryError):
        raise TooSlow(pattern) from None
    finally:
        if left is not None:
            _seconds_left.set(left - spent)
    return found is not None


@contextmanager
def shared_limit(seconds: float = limits.PATTERN_S) -> Iterator[None]:
    """Gives all searches in the block one limit, since many slow ones add up to a hang too.

    Inside another such block, the outer one's limit goes on.
    """
    token = _seconds_left.set(seconds) if _seconds_left.get() is None else None
    try:
        yield
    finally:
        if token:
            _seconds_left.reset(token)


def tokens(pattern: str, *, posix_sets: bool) -> Iterator[str]:
    """Yields each escape, set, count and other character, without comments and ignored spaces."""
    token = re.compile(f"{_POSIX_SET if posix_sets else _SET}|{_TOKEN}", re.DOTALL)
    verbose, position = [False], 0
    while found := token.match(pattern, position):
        text, position = found[0], found.end()
        if verbose[-1] and text == "#":
            position = pattern.find("\n", position) + 1 or len(pattern)
        elif not text.startswith("(?#") and not (verbose[-1] and text in " \t\n\r\v\f"):
            yield text
            if text[0] == "(":
                on, off = found.groups("")
                is_on = (verbose[-1] or "x" in on) and "x" not in off
                # Flags with no group of their own hold for the rest of the group around them.
                verbose = [*verbose[: -1 if text[-1] == ")" else None], is_on]
            elif text == ")" and len(verbose) > 1:
                verbose.pop()


@lru_cache(maxsize=512)
def _compile(pattern: str, multiline: bool) -> "regex.Pattern[str]":
    import regex

    if _has_too_many_repeats(pattern):
        raise ValueError(f"its counts multiply to more than {limits.PATTERN_REPEATS:,} repeats")
    try:
        return regex.compile(pattern, regex.MULTILINE if multiline else 0)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except (regex.error, OverflowError, KeyError) as error:  # KeyError: flags that conflict
        raise ValueError(str(error)) from None


def _has_too_many_repeats(pattern: str) -> bool:
    """Compiling has no time limit, and it makes a copy for each repeat that a pattern demands."""
    # Splitting twice joins a count that comments or spaces have split.
    parts = tokens("".join(tokens(pattern, posix_sets=True)), posix_sets=True)
    sizes, last, copies = [0], 0, 0
    for part in parts:
        if part[0] == "(" and part[-1] != ")":
            sizes.append(0)
            last = 0
        elif part == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif part == "+" or (part[0] == "{" and len(part) > 1):
            least = "1" if part == "+" else part[1:-1].partition(",")[0].lstrip("0")
            added = last * int(least[:20] or 0)
            sizes[-1] += added
            copies += added
            if copies > limits.PATTERN_REPEATS:
                return True
        elif part[0] != "(":
            last = 1
            sizes[-1] += 1
    return False
