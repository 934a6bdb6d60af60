"""The events that agents report."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from skillramp.package.result import CallStatus
from skillramp.snapshot.model import MAX_SESSION_ID
from skillramp.snapshot.shadow import MAX_PATH_CHARS, MAX_PATHS

MAX_EVENTS = 1000

# PostgreSQL cannot store a NUL.
STORABLE = r"^[^\x00]*$"

SessionId = Annotated[str, Meta(min_length=1, max_length=MAX_SESSION_ID, pattern=STORABLE)]
Word = Annotated[str, Meta(min_length=1, max_length=128, pattern=STORABLE)]


class _Event(Struct, kw_only=True, tag_field="type", tag=str.lower):
    id: Word
    session: SessionId
    revision: str | None = None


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


class Feedback(_Event, kw_only=True):
    """A thumbs-up or a thumbs-down."""

    skill: str
    version: str | None = None
    good: bool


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
        tuple[Annotated[str, Meta(min_length=1, max_length=MAX_PATH_CHARS, pattern=STORABLE)], ...],
        Meta(max_length=MAX_PATHS, description="Where the results differ, such as `items[].price`"),
    ] = ()


class Offered(Struct):
    name: str
    version: Word
    score: float


class Route(_Event, kw_only=True):
    """The skills that were offered for a request, best first. None means that nothing fitted."""

    offered: Annotated[list[Offered], Meta(max_length=100)]
    request: str | None = None


Event = Call | Feedback | Measure | ShadowRun | Route
