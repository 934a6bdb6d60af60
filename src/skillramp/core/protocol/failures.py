"""What an owner looks at after a failure: the worst sessions, and the prompts that users shared."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.protocol.events import STORABLE, SessionId, ShortText


class WorstSessionsQuery(Struct):
    version: Annotated[
        str, Meta(max_length=128, pattern=STORABLE, description="Default: the latest rollout's")
    ] = ""
    limit: Annotated[int, Meta(ge=1, le=limits.WORST_SESSIONS)] = 50


class WorstSession(Struct):
    """`signals` has each flag that the session raised, and its value of each measure.

    `failures` names those signals that went wrong. The fields after it come from the session's
    records, and are empty once those have expired.
    """

    session: str
    version: str
    token: str
    signals: dict[str, bool | float | str]
    failures: list[str]
    at: float | None = None
    trace_id: str | None = None  # of its latest event that went wrong, or else of its latest
    trace_url: str | None = None
    failed_checks: list[str] = []  # the checks and expectations of the plan's judge
    error_codes: list[str] = []
    reasons: list[str] = []  # those given with a thumbs-down
    records: Annotated[str | None, Meta(description="The path of its calls in this API")] = None


class WorstSessions(Struct):
    sessions: list[WorstSession]


def _text(most: int) -> Meta:
    return Meta(max_length=most, pattern=r"^(?=\s*\S)" + STORABLE.removeprefix("^"))


class FailureToShare(Struct, forbid_unknown_fields=True):
    session: SessionId
    version: ShortText
    prompt: Annotated[str, _text(limits.SHARED_PROMPT_CHARS)]
    reason: Annotated[str, _text(limits.FEEDBACK_REASON_CHARS)]


class SharedFailure(Struct):
    id: str
    at: float
    token: str
    session: str
    version: str
    prompt: str
    reason: str


class SharedFailures(Struct):
    failures: list[SharedFailure]


class Withdrawal(Struct, forbid_unknown_fields=True):
    id: Annotated[ShortText | None, Meta(description="Default: all that the caller shared")] = None


class FailureIds(Struct):
    ids: list[str]
