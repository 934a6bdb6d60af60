"""A rollout's status, an operator's commands on it, and the audit log."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.protocol.events import ShortText
from skillramp.core.reasons import Reason, reason

State = Literal[
    "pending",
    "shadowing",
    "running",
    "rechecking",
    "paused",
    "awaiting_approval",
    "inconclusive",
    "promoted",
    "rolled_back",
    "superseded",
]

# What a promotion rested on: proof of safety, `promote_after`, an operator, or no canary at all.
PromotionKind = Literal["proof", "time", "forced", "direct"]


@dataclass(frozen=True)
class Step:
    percent: float
    hold_s: float = 0
    approve: bool = False

    def describe(self) -> Reason:
        code = "plan_step_hold" if self.hold_s else "plan_step"
        step = reason(code, percent=self.percent, hold=self.hold_s)
        return reason("plan_step_approval", step=step) if self.approve else step


@dataclass(frozen=True)
class ShadowCounts:
    """Each number counts sessions. A call on which both versions failed is no comparison."""

    sessions: int = 0
    differing: int = 0
    failed: int = 0  # the new version failed a call that stable did not
    stable_failed: int = 0  # the other way round
    paths: list[str] = field(default_factory=list)  # where results differed, commonest first
    sessions_by_path: dict[str, int] = field(default_factory=dict)
    evidence: float = 1  # that the new version fails more often than stable
    not_compared: dict[str, int] = field(default_factory=dict)  # by cause, commonest first
    host_problem: str | None = None  # the cause, while a host has been unable to compare at all


@dataclass(frozen=True)
class ArmSessions:
    sessions: int
    failed: int
    bad: dict[str, int]  # by signal: the sessions with a flag, or with a measure's failure
    call_ms: float | None  # the mean of the sessions' median calls


@dataclass(frozen=True)
class Arms:
    stable: ArmSessions
    canary: ArmSessions


@dataclass(frozen=True)
class MeasureArm:
    sessions: int
    mean: float | None  # true counts as 1


@dataclass(frozen=True)
class MeasureArms:
    stable: MeasureArm
    canary: MeasureArm


@dataclass(frozen=True)
class TestResult:
    evidence: float | None  # None: it is off
    limit: int


@dataclass(frozen=True)
class Freeze:
    reason: str
    by: str
    since: float
    until: float | None = None

    def describe(self) -> Reason:
        why = reason("by_operator", text=self.reason, actor=self.by)
        if self.until is None:
            return reason("frozen", why=why)
        return reason("frozen_until", why=why, until=self.until)


@dataclass(frozen=True)
class Status:
    skill: str
    state: Literal["none", State]
    stable: str | None
    canary: str | None
    pin: str | None
    percent: float
    reason: str
    next: str
    notes: list[str]
    arms: Arms
    requested_share: float | None
    observed_share: float | None
    sessions_needed: int | None
    tests: dict[str, TestResult]  # the guards, `safety`, `safety:NAME` and `watch:SIGNAL`
    measures: dict[str, MeasureArms]  # those that were reported, and those that the plan names
    shadow: ShadowCounts  # all zero unless the rollout has or had a shadow
    steps: tuple[Step, ...]
    step: int | None
    promotion: PromotionKind | None
    watched_until: float | None  # in seconds since 1970, while it is watched or re-checked
    watched: ArmSessions | None  # the sessions that began after the promotion
    left_out: dict[str, int]  # the reports that are no evidence, by cause
    freeze: Freeze | None
    reason_code: Reason  # `reason`, `next` and `notes` are the English sentences of these three
    next_code: Reason
    note_codes: list[Reason]


# `extra_json_schema` only describes. The controller checks, since the site's forms come there too.
OperatorReason = Annotated[str, Meta(extra_json_schema={"maxLength": limits.OPERATOR_REASON_CHARS})]


class RolloutCommand(Struct, forbid_unknown_fields=True):
    reason: OperatorReason = ""
    percent: Annotated[float | None, Meta(description="For `set`")] = None


class Rollback(RolloutCommand, forbid_unknown_fields=True):
    version: Annotated[ShortText | None, Meta(description="Default: the latest")] = None


class Yank(Struct, forbid_unknown_fields=True):
    reason: OperatorReason = ""
    undo: bool = False


_WITH_REASON = {"required": ["reason"], "properties": {"reason": {"pattern": r"\S"}}}
_UNDO = {"required": ["undo"], "properties": {"undo": {"const": True}}}
_WITH_PERCENT = {
    "required": ["percent"],
    "properties": {"percent": {"type": "number", "minimum": 0, "maximum": 99}},
}
Promotion = Annotated[RolloutCommand, Meta(extra_json_schema=_WITH_REASON)]
Share = Annotated[RolloutCommand, Meta(extra_json_schema=_WITH_PERCENT)]
YankOrUndo = Annotated[Yank, Meta(extra_json_schema={"anyOf": [_WITH_REASON, _UNDO]})]


class FreezeRequest(Struct, forbid_unknown_fields=True):
    reason: Annotated[OperatorReason, Meta(extra_json_schema={"pattern": r"\S"})]
    until: Annotated[
        Annotated[float, Meta(gt=0, le=1e11)] | None, Meta(description="In seconds since 1970")
    ] = None


class UnfreezeRequest(Struct, forbid_unknown_fields=True):
    reason: OperatorReason = ""


class FreezeResult(Struct):
    freeze: Freeze | None
    changes: list[str]  # a sentence for each thing that happened


class Rollouts(Struct):
    rollouts: list[Status]
    freeze: Freeze | None


class AuditQuery(Struct):
    skill: str = ""
    before: Annotated[int, Meta(ge=0, lt=2**31, description="Only entries below this id")] = 0


class AuditEntry(Struct):
    id: int
    at: float
    actor: str
    action: str
    skill: str | None
    version: str | None
    state: str | None
    text: str
    reason_code: Reason | None


class Audit(Struct):
    entries: list[AuditEntry]
