"""The records of calls and requests, and the usage report."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.protocol.events import STORABLE, Offered
from skillramp.core.skill.result import Outcome

RecordType = Literal["call", "route"]
_Text = Annotated[str, Meta(max_length=limits.SESSION_ID_CHARS, pattern=STORABLE)]
_Limit = Annotated[
    int, Meta(ge=1, le=500, description="A page also has all others with its last entry's `at`")
]


class RecordsQuery(Struct):
    skill: Annotated[str, Meta(description="Default: every skill that the caller owns")] = ""
    type: RecordType = "call"
    before: Annotated[float, Meta(ge=0, le=1e12, description="The last record's `at`")] = 0
    limit: _Limit = 50
    version: _Text = ""
    outcome: Literal["", Outcome] = ""
    error_code: _Text = ""
    session: Annotated[_Text, Meta(description="For the skill's owner and for operators")] = ""


class PrivateFields(Struct):
    """For the skill's owner and for operators. The last five exist under `capture: payloads`.

    `omitted` names each of those that was not kept, with the cause: `too_large` or `sensitive`.
    An auditor gets none of those five.
    """

    token: str
    teams: tuple[str, ...]
    session: str
    feedback_reason: str | None
    trace_id: str | None
    trace_url: str | None  # None unless catalog.yaml has `trace_url`
    request: str | None = None
    params: dict[str, Any] | None = None
    data: Any = None
    error_message: str | None = None
    omitted: dict[str, str] = {}


class Record(Struct):
    id: str
    at: float
    skill: str | None  # of a request: the one ranked first
    version: str | None
    offered: list[Offered]
    status: str | None
    outcome: str | None
    error_code: str | None
    duration_ms: float | None
    good: bool | None  # the feedback that the session gave on this call
    private: PrivateFields | None


class Records(Struct):
    records: list[Record]


class ReportQuery(Struct):
    days: Annotated[int, Meta(ge=1, le=3660)] = 30


class Usage(Struct):
    skill: str
    version: str | None  # None: all versions together
    calls: int  # As in a canary, a call that was rate-limited or unavailable does not count.
    errors: int
    refusals: int
    error_rate: float | None
    refusal_rate: float | None
    p50_ms: float | None
    p95_ms: float | None
    good: int
    bad: int
    offered: int
    not_called: int  # of those offered
    teams: dict[str, int]  # calls that ran, by team, most first; the empty name stands for no team
    codes: dict[str, int]  # calls by error code, most first
    not_run: int  # the calls that `calls` leaves out


class FeedbackReason(Struct):
    at: float
    skill: str
    version: str
    token: str
    good: bool
    reason: str


class FeedbackQuery(Struct):
    skill: Annotated[str, Meta(description="Default: every skill that the caller owns")] = ""
    days: Annotated[int, Meta(ge=1, le=3660)] = 3660
    before: Annotated[float, Meta(ge=0, le=1e12, description="The last reason's `at`")] = 0
    limit: _Limit = 50


class FeedbackReasons(Struct):
    feedback: list[FeedbackReason]
    total: int  # in those days, whatever `before` and `limit` are


class Confusion(Struct):
    ranked_first: str
    called: str
    times: int


class UsageReport(Struct):
    days: int
    rows: list[Usage]
    worst: list[Usage]  # of the versions that sessions get now
    confused: list[Confusion]
    unused: list[str]
    deprecated_in_use: list[Usage]
    unmatched: int  # requests for which nothing fitted
    unmatched_requests: dict[str, int]  # for operators, under `capture: payloads`
    not_running: list[Usage]  # skills of which most calls did not run
    deprecated_unused: list[str]
    unavailable: int  # requests whose skill had its breaker open, or was not shared with the caller
    feedback: list[FeedbackReason]  # the latest, for the skills that the caller owns
    feedback_total: int  # how many such reasons there are
    at: float  # when it was counted
