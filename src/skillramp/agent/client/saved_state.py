"""The text of `session.state`, with which another process goes on with a conversation.

Hosts store this text, so it is a stored format. A reader ignores the keys that it does not know,
and a change that an earlier release would misread needs a new `FORMAT`.
"""

import json
from typing import Annotated, Any, NoReturn

import msgspec
from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.events import STORABLE, SessionId, ShortText
from skillramp.core.skill.arguments import too_deep

FORMAT = 1

_Token = Annotated[str, Meta(max_length=128, pattern=STORABLE)]


class TakenBack(Struct, frozen=True):
    """The versions that had been rolled back or yanked by the revision with this number."""

    number: int = 0
    versions: dict[ShortText, list[ShortText]] = {}  # by skill


class SavedState(Struct, kw_only=True, omit_defaults=True):
    format: int
    session: SessionId
    revision: _Token
    succeeded: list[ShortText] = []  # the skills that `requires` may count on
    answered: dict[ShortText, ShortText] = {}  # by skill, the version that feedback is about
    values: dict[str, Any] = {}  # by parameter, for `remember`
    sensitive_stamp: _Token = ""  # random, and new whenever a sensitive value is remembered
    taken_back: TakenBack = TakenBack()


def write_state(state: SavedState) -> str:
    """Returns one line of ASCII. Past the limit, the longest remembered values are left out."""
    fields = msgspec.to_builtins(state)
    values = fields["values"] = {n: v for n, v in state.values.items() if _is_plain({n: v})}
    longest_last = sorted(values, key=lambda name: len(str(values[name])))
    while len(text := json.dumps(fields, sort_keys=True)) > limits.SESSION_STATE_BYTES and values:
        del values[longest_last.pop()]
    return text


def read_state(text: object, session_id: str) -> SavedState:
    """Raises `SkillrampError` unless this is the state of that session. It quotes none of it."""
    if not isinstance(text, str | bytes):
        _refuse(f"it is of the type {type(text).__name__}")
    if len(text) > limits.SESSION_STATE_BYTES:
        _refuse(f"it is over {limits.SESSION_STATE_BYTES >> 20} MiB")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        _refuse("it is not JSON")
    found = fields.get("format") if isinstance(fields, dict) else None
    if type(found) is int and found > FORMAT:
        raise SkillrampError("a newer skillramp wrote this session's state: upgrade this host")
    if found != FORMAT:
        _refuse("it has no known format")
    if not all(map(_is_plain, fields.values())):
        _refuse("it has a value that no skill could have been given")
    try:
        state = msgspec.convert(fields, SavedState)
    except (msgspec.ValidationError, UnicodeError) as error:
        _refuse(str(error))
    if state.session != session_id:
        raise SkillrampError("this state belongs to another session")
    return state


def _is_plain(value: Any) -> bool:
    """Python's JSON also has NaN, halves of a UTF-16 pair, and any depth."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return False
    return not too_deep(value)


def _refuse(cause: str) -> NoReturn:
    raise SkillrampError(f"this is not the text that `session.state` gave: {cause}") from None
