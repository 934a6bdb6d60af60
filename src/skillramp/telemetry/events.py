"""The events that agents report."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from skillramp import limits
from skillramp.package.result import CallStatus

# PostgreSQL cannot store a NUL.
STORABLE = r"^[^\x00]*$"

SessionId = Annotated[str, Meta(min_length=1, max_length=limits.SESSION_ID_CHARS, pattern=STORABLE)]
Word = Annotated[str, Meta(min_length=1, max_length=128, pattern=STORABLE)]
Omitted = Annotated[tuple[str, ...], Meta(description="The fields that were too large to send")]


class _Event(Struct, kw_only=True, tag_field="type", tag=str.lower):
    id: Word
    session: SessionId
    revision: str | None = None
    at: Annotated[float | None, Meta(description="When it happened, in seconds since 1970")] = None


class Call(_Event, kw_only=True):
    """A call that has ended. Without `version`, the session's own is assumed."""

    skill: str
    version: str | None = None
    status: CallStatus
    error_code: Word | None = None
    duration_ms: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    forced: Annotated[bool, Meta(description="The caller chose the version: no evidence")] = False
    assertion_failed: Annotated[
        bool | None, Meta(description="Whether one of the manifest's `assertions` failed")
    ] = None
    workflow: Annotated[
        Literal["error", "refusal", "assertion"] | None,
        Meta(description="How the workflow that this call was a step of went wrong, if it did"),
    ] = None
    observed: Annotated[
        Literal["result", "use"], Meta(description="`use`: the reporter did not see the result")
    ] = "result"
    params: dict[str, Any] | None = None
    data: Any = None
    error_message: str | None = None
    omitted: Omitted = ()
    requests: Annotated[
        dict[Word, Annotated[str, Meta(max_length=16_000)]] | None,
        Meta(description="By event id: earlier requests, without this call's sensitive values"),
    ] = None


class Feedback(_Event, kw_only=True):
    """A thumbs-up or a thumbs-down."""

    skill: str
    version: str | None = None
    good: bool
    reason: Annotated[
        Annotated[str, Meta(max_length=1000, pattern=STORABLE)] | None,
        Meta(description="For the skill's owner to read"),
    ] = None
    forced: Annotated[bool, Meta(description="The caller chose the version: no evidence")] = False


class Measure(_Event, kw_only=True):
    """A team's own measures of a session that called the skill. It may come long after the call."""

    skill: str
    version: str | None = None
    values: dict[str, bool | float]


class ShadowRun(_Event, kw_only=True, tag="shadow"):
    """One of stable's calls that the host repeated with `version`, and how the two compare."""

    skill: str
    version: str
    failed: bool = False
    stable_failed: bool = False
    paths: Annotated[
        tuple[
            Annotated[
                str, Meta(min_length=1, max_length=limits.SHADOW_PATH_CHARS, pattern=STORABLE)
            ],
            ...,
        ],
        Meta(
            max_length=limits.SHADOW_EVENT_PATHS,
            description="Where the results differ, such as `items[].price`",
        ),
    ] = ()


class Offered(Struct):
    name: str
    version: Word
    score: float


class Route(_Event, kw_only=True):
    """The skills that were offered for a request, best first. None means that nothing fitted."""

    offered: Annotated[list[Offered], Meta(max_length=100)]
    request: str | None = None
    redacted: Annotated[bool, Meta(description="Earlier calls' sensitive values are gone")] = False
    omitted: Omitted = ()
    unavailable: Annotated[bool, Meta(description="A skill fitted, but was not available")] = False


Event = Call | Feedback | Measure | ShadowRun | Route


def time_of(event: Event, now: float) -> float:
    """Returns the event's own time, or `now` if it has none or its reporter's clock is wrong."""
    return event.at if event.at and now - limits.SESSION_LIFE_S <= event.at <= now else now
