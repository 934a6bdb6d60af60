"""Checks of an agent's answer that need no model. Evals and a plan's judge both use them.

A hook runs them at the end of a turn, so this module loads a library only to match a pattern.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillramp.core import limits, patterns

if TYPE_CHECKING:
    from skillramp.core.formats.documents import Document, Place


@dataclass(frozen=True)
class Check:
    """A test of the agent's answer, or of `file` in the agent's folder."""

    file: str | None = None
    contains: str = ""
    not_contains: str = ""
    matches: str = ""
    not_matches: str = ""

    def file_keys(self) -> dict[str, str]:
        return {name: text for name, text in vars(self).items() if text}

    def __str__(self) -> str:
        """Returns the check as a file spells it, such as `contains: "## Breaking"`."""
        return ", ".join(f'{name}: "{text}"' for name, text in self.file_keys().items())

    def can_fail(self) -> bool:
        """Returns whether some text fails it. `matches: ".*"` passes every one."""
        if self.not_contains or self.not_matches:
            return True
        try:
            return any(_mismatch(self, text) for text in ("", "Sorry.", "7\n\n#"))
        except patterns.TooSlow:
            return True


class FailedCheck(NamedTuple):
    position: int
    why: str  # it quotes the check, and nothing of the text


def first_failure(checks: Sequence[Check], answer: str, folder: Path) -> FailedCheck | None:
    """Returns None if all pass. Raises `patterns.TooSlow`."""
    with patterns.shared_limit(limits.CHECKS_S):
        for position, check in enumerate(checks):
            text = answer if check.file is None else read_inside(folder, check.file)
            if text is None:
                return FailedCheck(position, f"there is no file {check.file}")
            if why := _mismatch(check, text):
                return FailedCheck(position, f"{check.file or 'the answer'} {why}")
    return None


def read_inside(folder: Path, path: str) -> str | None:
    """Reads a file that an agent left. A path or a link that leads out of `folder` is no file."""
    with suppress(OSError, ValueError, RuntimeError):  # the last is for a loop of links
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.is_file():
            with file.open("rb") as opened:
                return opened.read(limits.SKILL_FILE_BYTES).decode(errors="replace")
    return None


def make_check(keys: dict[str, str]) -> Check:
    """Returns the check that a file spells with these keys."""
    return Check(**keys | ({"file": keys["file"].removeprefix("./")} if "file" in keys else {}))


def validate_check(check: Check, document: "Document", place: "Place") -> None:
    """Raises `InvalidFile` for the faults that a JSON schema cannot express."""
    from skillramp.core.errors import InvalidFile
    from skillramp.core.skill.layout import is_safe_path

    if check.file is not None and not is_safe_path(check.file):
        message = f"{check.file!r:.80} is not a path inside the agent's folder"
        raise InvalidFile(document.problem(place, message, "give a path such as NOTES.md"))
    for name, pattern in (("matches", check.matches), ("not_matches", check.not_matches)):
        if pattern and (fault := patterns.fault(pattern)):
            message = f"`{name}` is not a usable regular expression: {fault}"
            help = "correct it, or use `contains` for plain text"
            raise InvalidFile(document.problem(place, message, help))


def _mismatch(check: Check, text: str) -> str | None:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if check.contains not in text:
        return f"does not contain {check.contains!r:.200}"
    if check.not_contains and check.not_contains in text:
        return f"contains {check.not_contains!r:.200}"
    if check.matches and not patterns.search(check.matches, text, multiline=True):
        return f"does not match {check.matches!r:.200}"
    if check.not_matches and patterns.search(check.not_matches, text, multiline=True):
        return f"matches {check.not_matches!r:.200}"
    return None
