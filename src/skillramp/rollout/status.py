"""A skill's rollout, explained. The command, the API and the site all show this."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import sqlalchemy as sa

from skillramp.package.names import key, newest_first
from skillramp.reasons import Reason, joined, reason
from skillramp.rollout import session_counts, storage
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.decide import compare, decide
from skillramp.rollout.analysis.evidence import GUARD_LIMITS, SAFETY_LIMIT, Counts
from skillramp.rollout.latency import BASELINE_SESSIONS
from skillramp.rollout.plan import DEFAULTS, PLANS, Step, plan_name
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import Rollout, State
from skillramp.store.tables import refusals

_HIGH_PERCENT = 75


@dataclass(frozen=True)
class Arm:
    sessions: int
    failed: int
    refused: int
    slow: int
    disliked: int


@dataclass(frozen=True)
class Arms:
    stable: Arm
    canary: Arm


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
    tests: dict[str, TestResult]  # the four guards, and `safety`
    steps: tuple[Step, ...]
    step: int | None
    reason_code: Reason  # `reason`, `next` and `notes` are the English sentences of these three
    next_code: Reason
    note_codes: list[Reason]


def status(connection: sa.Connection, update: RolloutUpdate) -> Status:
    history, rollout = update.history, update.rollout
    counts = (
        session_counts.counts(connection, [rollout.id])[rollout.id]
        if rollout and rollout.id
        else {}
    )
    requested, observed = evidence.shares(counts) or (None, None)
    live = rollout if rollout and rollout.live else None
    needed = evidence.sessions_needed(live, counts) if live else None
    promoted = rollout and rollout.state == "promoted" and rollout.canary == history.stable
    refused = _refused_plans(connection, update)
    verdict = joined(_verdict(update, counts), reason("plan_refused") if refused else None)
    what_next, notes = _next(connection, update, needed), [*refused, *_notes(update)]
    return Status(
        skill=update.name,
        state=rollout.state if rollout else "none",
        stable=history.stable,
        canary=rollout.canary if rollout else None,
        pin=history.pin,
        percent=live.percent if live else 100 if promoted else 0,
        reason=str(verdict),
        next=str(what_next),
        notes=list(map(str, notes)),
        arms=_arms(counts),
        requested_share=requested,
        observed_share=observed,
        sessions_needed=needed,
        tests=_tests(rollout, counts) if rollout else {},
        steps=(rollout.plan if rollout else history.plan).steps,
        step=rollout.step if rollout and rollout.step_at else None,
        reason_code=verdict,
        next_code=what_next,
        note_codes=notes,
    )


def _verdict(update: RolloutUpdate, counts: Counts) -> Reason:
    history, rollout = update.history, update.rollout
    if rollout is None:
        if history.pin:
            return update.about("pinned", history.pin)
        if history.tip.wanted is None:
            return update.about(
                "status_l1" if history.tip.tier == "L1" else "status_disabled", None
            )
        return update.about(
            "status_stable" if history.stable else "status_no_stable", history.stable
        )
    if rollout.state != "running":
        return rollout.why
    decision = decide(rollout, counts, update.now)
    found = compare(rollout, counts) if counts and decision.step == "hold" else None
    why = joined(found, decision.reason)
    return update.about("running", rollout.canary, percent=rollout.percent, why=why)


def _next(connection: sa.Connection, update: RolloutUpdate, needed: int | None) -> Reason:
    history, rollout = update.history, update.rollout
    if history.pin:
        return reason("next_pinned", version=history.pin)
    if rollout and rollout.state == "rolled_back" and history.tip.version == rollout.canary:
        return reason("next_fix", command=_revert_command(connection, update, rollout))
    if not update.open or not rollout:
        return reason("next_merge")
    if rollout.state != "running":
        code = {
            "pending": "next_operator",
            "paused": "next_resume",
            "awaiting_approval": "next_approve",
            "inconclusive": "next_decide_or_resume" if rollout.guarded else "next_decide",
        }[rollout.state]
        return reason(code, name=update.name, action="start" if rollout.stable else "promote")
    goal = reason("needs_sessions" if needed else "needs_no_sessions", count=needed)
    if needed is None:
        goal = reason("needs_unknown_sessions")
    if rollout.on_last_step:
        return reason("next_promotion", goal=goal)
    percent = rollout.plan.steps[rollout.step + 1].percent
    if percent <= rollout.percent:
        return reason("next_same_percent", percent=rollout.percent, goal=goal)
    return reason("next_step", percent=percent, goal=goal)


def _revert_command(connection: sa.Connection, update: RolloutUpdate, rollout: Rollout) -> str:
    commits, stable = storage.release_commits(connection, update.name), update.history.stable
    if stable is None or (rollout.canary, stable) in pairwise(newest_first(commits)):
        # `-m 1` is harmless on a commit that is not a merge.
        return f"git revert -m 1 {commits[rollout.canary][:12]}"
    # To revert one commit would bring back a version in between, which was never stable.
    folder = shlex.quote(str(update.history.tip.folder))
    return f"git restore --source {commits[stable][:12]} --staged --worktree {folder}"


def _refused_plans(connection: sa.Connection, update: RolloutUpdate) -> list[Reason]:
    plans = connection.execute(sa.select(refusals).where(refusals.c.path.startswith(f"{PLANS}/")))
    ours = (DEFAULTS, key(update.name))
    return [reason("verbatim", text=text) for path, text in plans if plan_name(path) in ours]


def _notes(update: RolloutUpdate) -> Iterator[Reason]:
    history, rollout = update.history, update.rollout
    if history.plan.active_version not in (None, history.pin):
        yield reason("note_pin_ignored", version=history.plan.active_version)
    if rollout and rollout.canary in history.yanked:
        yield reason("note_yanked", version=rollout.canary, why=history.why_yanked(rollout.canary))
    if rollout and rollout.live and rollout.percent > _HIGH_PERCENT:
        failures = evidence.failures_needed(rollout.percent)
        yield reason("note_high_percent", percent=rollout.percent, count=failures)
    if rollout and rollout.live and not rollout.baseline:
        yield reason("note_no_latency_baseline", version=rollout.stable, count=BASELINE_SESSIONS)


def _arms(counts: Counts) -> Arms:
    marks = (0, evidence.FAILED, evidence.REFUSED, evidence.SLOW, evidence.DISLIKED)
    stable, canary = zip(*(evidence.arms(counts, mark) for mark in marks), strict=True)
    return Arms(Arm(*stable), Arm(*canary))


def _tests(rollout: Rollout, counts: Counts) -> dict[str, TestResult]:
    result = evidence.read(rollout, counts)
    guards = result.guards if rollout.guarded else {}
    tests = {name: TestResult(guards.get(name), limit) for name, limit in GUARD_LIMITS.items()}
    return tests | {"safety": TestResult(result.safety, SAFETY_LIMIT)}
