"""Checks of an agent's answer that need no model. Evals and a plan's judge both use them.

A hook runs them at the end of a turn, so this module loads a library only to match a pattern.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict, cast
from unicodedata import normalize

from skillramp.core import limits, patterns

if TYPE_CHECKING:
    from skillramp.core.formats.documents import Document, Place


class Check(TypedDict, total=False):
    """A test of the agent's answer, or of `file` in the agent's folder."""

    file: str
    contains: str
    not_contains: str
    matches: str
    not_matches: str


class FailedCheck(NamedTuple):
    position: int
    why: str  # it quotes the check, and nothing of the text


def first_failure(checks: Sequence[Check], answer: str, folder: Path) -> FailedCheck | None:
    """Returns None if all pass. Raises `patterns.TooSlow`."""
    with patterns.shared_limit(limits.CHECKS_S):
        for position, check in enumerate(checks):
            file = check.get("file")
            text = answer if file is None else read_inside(folder, file)
            if text is None:
                return FailedCheck(position, f"there is no file {file}")
            if why := _mismatch(check, text):
                return FailedCheck(position, f"{file or 'the answer'} {why}")
    return None


def read_inside(folder: Path, path: str) -> str | None:
    """Reads a file that an agent left. A path or a link that leads out of `folder` is no file."""
    with suppress(OSError, ValueError, RuntimeError):  # the last is for a loop of links
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.is_file():
            with file.open("rb") as opened:
                return opened.read(limits.SKILL_FILE_BYTES).decode(errors="replace")
    return None


def describe_check(check: Check) -> str:
    """Returns the check as a file spells it, such as `contains: "## Breaking"`."""
    return ", ".join(f'{name}: "{text}"' for name, text in check.items())


def tests_the_text(check: Check) -> bool:
    """Returns whether some text fails the check. `matches: ".*"` passes every one."""
    if "not_contains" in check or "not_matches" in check:
        return True
    try:
        return any(_mismatch(check, text) for text in ("", "Sorry.", "7\n\n#"))
    except patterns.TooSlow:
        return True


def make_check(keys: Mapping[str, str]) -> Check:
    """Returns the check that a file spells with these keys, in whichever order."""
    check = cast(Check, {name: keys[name] for name in Check.__annotations__ if name in keys})
    if "file" in check:
        check["file"] = check["file"].removeprefix("./")
    # Between double quotes, YAML and JSON read `\b` as a backspace, which no answer has.
    if "matches" in check:
        check["matches"] = check["matches"].replace("\b", r"\b")
    if "not_matches" in check:
        check["not_matches"] = check["not_matches"].replace("\b", r"\b")
    return check


def validate_check(check: Check, document: "Document", place: "Place") -> None:
    """Raises `InvalidFile` for the faults that a JSON schema cannot express."""
    from skillramp.core.errors import InvalidFile
    from skillramp.core.skill.layout import is_safe_path

    if "file" in check and not is_safe_path(check["file"]):
        message = f"{check['file']!r:.80} is not a path inside the agent's folder"
        raise InvalidFile(document.problem(place, message, "give a path such as NOTES.md"))
    for name in ("matches", "not_matches"):
        if name in check and (fault := patterns.fault(str(check.get(name)))):
            message = f"`{name}` is not a usable regular expression: {fault}"
            help = "correct it, or use `contains` for plain text"
            raise InvalidFile(document.problem(place, message, help))


def _mismatch(check: Check, text: str) -> str | None:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if (wanted := check.get("contains")) and not _has(text, wanted):
        return f"does not contain {wanted!r:.200}"
    if (unwanted := check.get("not_contains")) and _has(text, unwanted):
        return f"contains {unwanted!r:.200}"
    if (wanted := check.get("matches")) and not patterns.search(wanted, text, multiline=True):
        return f"does not match {wanted!r:.200}"
    if (unwanted := check.get("not_matches")) and patterns.search(unwanted, text, multiline=True):
        return f"matches {unwanted!r:.200}"
    return None


def _has(text: str, part: str) -> bool:
    """An accent may be one character with its letter or two, and both look the same."""
    return part in text or normalize("NFC", part) in normalize("NFC", text)
