"""The events that agents report. Client and server check their measures alike."""

import math
import os
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from skillramp.core import limits
from skillramp.core.errors import InvalidRequest
from skillramp.core.judge import NotJudged
from skillramp.core.skill.result import CallStatus

_NAME = re.compile(r"[^\W\d][\w.-]{0,63}")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name[:100]!r} cannot name a measure: start with a letter, and use at most 64 "
            "letters, digits, '_', '-' and '.'"
        )


def check_measures(values: Mapping[str, Any]) -> None:
    """Raises `InvalidRequest` unless each value is true, false or a finite number."""
    if not 1 <= len(values) <= limits.MEASURES_PER_SKILL:
        raise InvalidRequest(f"give 1 to {limits.MEASURES_PER_SKILL} measures, not {len(values)}")
    for name, value in values.items():
        check_name(name)
        if not isinstance(value, int | float):
            raise InvalidRequest(
                f"the measure {name} must be true, false or a number, not {value!r:.60}"
            )
        if abs(value) > limits.MEASURE_MAGNITUDE or math.isnan(value):
            raise InvalidRequest(
                f"the measure {name} must be a finite number within ±{limits.MEASURE_MAGNITUDE:g}, "
                f"not {value!r:.60}"
            )


# PostgreSQL cannot store a NUL.
STORABLE = r"^[^\x00]*$"

SessionId = Annotated[str, Meta(min_length=1, max_length=limits.SESSION_ID_CHARS, pattern=STORABLE)]
ShortText = Annotated[str, Meta(min_length=1, max_length=128, pattern=STORABLE)]
# It goes into the address of a link. The end of the pattern refuses a final line break.
TraceId = Annotated[str, Meta(max_length=128, pattern=r"^[0-9A-Za-z][0-9A-Za-z._:-]*$(?!\n)")]
Omitted = Annotated[tuple[str, ...], Meta(description="The fields that were too large to send")]
Redacted = Annotated[
    bool, Meta(description="The reporter has removed the session's sensitive values from it")
]

# Why a host cannot run a release, by no fault of the release. Each has a sentence `host_CAUSE`.
HostCause = Literal[
    "index_refused",
    "index_unreachable",
    "installer_failed",
    "catalog_unreachable",
    "no_sandbox",
    "no_worker",
]
# Why else a shadow run compared nothing. Each has a sentence `shadow_CAUSE`.
ShadowCause = Literal["host_exited", "unconfirmed", "rate_limited", "step_writes", "unsteady"]


class _Event(Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    id: ShortText
    session: SessionId
    revision: str | None = None
    at: Annotated[float | None, Meta(description="When it happened, in seconds since 1970")] = None
    trace_id: Annotated[
        TraceId | None, Meta(description="The trace that it was part of, as in OpenTelemetry")
    ] = None


class CallEvent(_Event, kw_only=True, tag="call"):
    """A call that has ended. Without `version`, the session's own is assumed."""

    skill: str
    version: str | None = None
    status: CallStatus
    error_code: ShortText | None = None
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
    host_problem: Annotated[
        HostCause | None,
        Meta(description="Why the host could not run the release, through no fault of the release"),
    ] = None
    indirect: Annotated[
        bool, Meta(description="It is a workflow's step or a fallback, and not the agent's choice")
    ] = False
    params: dict[str, Any] | None = None
    data: Any = None
    error_message: str | None = None
    omitted: Omitted = ()
    requests: Annotated[
        dict[ShortText, Annotated[str, Meta(max_length=16_000)]] | None,
        Meta(description="By event id: earlier requests, without this call's sensitive values"),
    ] = None
    redacted: Redacted = False
    clean_calls: Annotated[
        Annotated[tuple[ShortText, ...], Meta(max_length=limits.BATCH_EVENTS)] | None,
        Meta(description="For a new sensitive value: the earlier calls that lack it, by id"),
    ] = None


class FeedbackEvent(_Event, kw_only=True, tag="feedback"):
    """A thumbs-up or a thumbs-down."""

    skill: str
    version: str | None = None
    good: bool
    reason: Annotated[
        Annotated[str, Meta(max_length=1000, pattern=STORABLE)] | None,
        Meta(description="For the skill's owner to read"),
    ] = None
    redacted: Redacted = False
    forced: Annotated[bool, Meta(description="The caller chose the version: no evidence")] = False


class MeasureEvent(_Event, kw_only=True, tag="measure"):
    """A team's own measures of a session. It may come long before or after the session's calls."""

    skill: Annotated[str | None, Meta(description="Default: each skill that the session used")] = (
        None
    )
    version: str | None = None
    values: dict[str, bool | float]
    judge: Annotated[
        ShortText | None, Meta(description="The id of the plan's judge, if it reports")
    ] = None
    failed: Annotated[
        tuple[Annotated[int, Meta(ge=0, le=1000)], ...],
        Meta(
            max_length=100,
            description="What failed: positions among the judge's checks and then its expectations",
        ),
    ] = ()
    not_judged: Annotated[
        NotJudged | None, Meta(description="Why the judge has no result. `values` is then empty")
    ] = None


class ShadowEvent(_Event, kw_only=True, tag="shadow"):
    """One of stable's calls that the host repeated with `version`, and how the two compare."""

    skill: str
    version: str
    failed: bool = False
    stable_failed: bool = False
    error_code: Annotated[ShortText | None, Meta(description="With which `version` failed")] = None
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
    not_compared: Annotated[
        Literal[HostCause, ShadowCause] | None,
        Meta(description="Why there is no comparison. The outcomes and paths then mean nothing"),
    ] = None
    redacted: Redacted = False


class Offered(Struct):
    name: str
    version: ShortText
    score: float


class RouteEvent(_Event, kw_only=True, tag="route"):
    """The skills that were offered for a request, best first. None means that nothing fitted."""

    offered: Annotated[list[Offered], Meta(max_length=100)]
    request: str | None = None
    redacted: Redacted = False
    omitted: Omitted = ()
    unavailable: Annotated[bool, Meta(description="A skill fitted, but was not available")] = False


Event = CallEvent | FeedbackEvent | MeasureEvent | ShadowEvent | RouteEvent


class EventBatch(Struct):
    events: Annotated[list[Event], Meta(max_length=limits.BATCH_EVENTS)]


class RawBatch(Struct):
    """An item that is not an event is listed under `rejected`. Over 1,000 items get 413."""

    events: list[Raw]


class Rejection(Struct, frozen=True):
    index: int
    reason: str


class Receipt(Struct):
    accepted: int
    duplicates: int = 0
    rejected: list[Rejection] = []
    ignored: Annotated[list[str], Meta(description="Fields that this server does not know")] = []


def new_event_id() -> str:
    """Returns an id that begins with the time, since a database inserts ordered keys fastest."""
    return f"{time.time_ns():x}{os.urandom(6).hex()}"


def time_of(event: Event, now: float) -> float:
    """Returns the event's own time, or `now` if it has none or its reporter's clock is wrong."""
    return event.at if event.at and now - limits.SESSION_LIFE_S <= event.at <= now else now
