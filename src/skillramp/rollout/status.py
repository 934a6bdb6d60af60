"""A skill's rollout, explained. The command, the API and the site all show this."""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from skillramp.reasons import Reason
from skillramp.rollout import session_counts, shadow, signals
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.counts import Counts
from skillramp.rollout.analysis.evidence import SAFETY_LIMIT
from skillramp.rollout.analysis.shadow import ShadowCounts
from skillramp.rollout.plan import Step
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.signals import BAD
from skillramp.rollout.state import Rollout, State
from skillramp.rollout.status_reasons import explain
from skillramp.snapshot.model import Caller


@dataclass(frozen=True)
class Arm:
    sessions: int
    failed: int
    refused: int
    slow: int
    disliked: int
    failed_assertions: int


@dataclass(frozen=True)
class Arms:
    stable: Arm
    canary: Arm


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
    limit: float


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
    tests: dict[str, TestResult]  # the guards, `safety`, and each `measure:NAME`, `safety:NAME`
    measures: dict[str, MeasureArms]  # those that were reported, and those that the plan names
    shadow: ShadowCounts  # all zero unless the rollout has or had a shadow
    steps: tuple[Step, ...]
    step: int | None
    reason_code: Reason  # `reason`, `next` and `notes` are the English sentences of these three
    next_code: Reason
    note_codes: list[Reason]


def status(connection: sa.Connection, update: RolloutUpdate, caller: Caller) -> Status:
    history, rollout = update.history, update.rollout
    counts = (
        session_counts.counts(connection, [rollout.id])[rollout.id]
        if rollout and rollout.id
        else Counts()
    )
    requested, observed = evidence.shares(counts) or (None, None)
    live = rollout if rollout and rollout.live else None
    needed = evidence.sessions_needed(live, counts) if live else None
    shadowed = shadow.counts(connection, rollout) if rollout else ShadowCounts()
    verdict, what_next, notes = explain(connection, update, caller, counts, shadowed, needed)
    return Status(
        skill=update.name,
        state=rollout.state if rollout else "none",
        stable=history.stable,
        canary=rollout.canary if rollout else None,
        pin=history.pin,
        percent=_percent(update),
        reason=str(verdict),
        next=str(what_next),
        notes=list(map(str, notes)),
        arms=_arms(counts),
        requested_share=requested,
        observed_share=observed,
        sessions_needed=needed,
        tests=_tests(rollout, counts) if rollout else {},
        measures=_measures(rollout, counts) if rollout else {},
        shadow=shadowed,
        steps=(rollout.plan if rollout else history.plan).steps,
        step=rollout.step if rollout and rollout.step_at else None,
        reason_code=verdict,
        next_code=what_next,
        note_codes=notes,
    )


def _percent(update: RolloutUpdate) -> float:
    """Returns the share of new sessions that get the latest rollout's version."""
    history, rollout = update.history, update.rollout
    if rollout is None or history.tip.wanted is None:
        return 0
    if rollout.live:
        return rollout.percent
    return 100 if rollout.canary == (history.pin or history.stable) else 0


def _arms(counts: Counts) -> Arms:
    shown = (
        signals.ERRORS,
        signals.REFUSALS,
        signals.LATENCY,
        signals.FEEDBACK,
        signals.ASSERTIONS,
    )
    stable, canary = zip(counts.arms(), *(counts.arms(e.name, BAD) for e in shown), strict=True)
    return Arms(Arm(*stable), Arm(*canary))


def _measures(rollout: Rollout, counts: Counts) -> dict[str, MeasureArms]:
    def arm(signal: str, canary: bool) -> MeasureArm:
        return MeasureArm(counts.arms(signal)[canary], counts.mean(signal, canary))

    found = {each.name: each.signal for each in rollout.plan.measures} | counts.measures()
    return {name: MeasureArms(arm(each, False), arm(each, True)) for name, each in found.items()}


def _tests(rollout: Rollout, counts: Counts) -> dict[str, TestResult]:
    result = evidence.read(rollout, counts)
    guards, limits = result.guards if rollout.guarded else {}, evidence.guard_limits(rollout)
    tests = {name: TestResult(guards.get(name), limit) for name, limit in limits.items()}
    return tests | {n: TestResult(v, SAFETY_LIMIT) for n, v in result.safety_by_test().items()}
