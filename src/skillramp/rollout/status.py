"""A skill's rollout, explained. The command, the API and the site all show this."""

import shlex
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import sqlalchemy as sa

from skillramp.package.names import key, newest_first
from skillramp.rollout import session_counts
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.decide import compare, decide
from skillramp.rollout.analysis.evidence import GUARD_LIMITS, SAFETY_LIMIT, Counts
from skillramp.rollout.latency import BASELINE_SESSIONS
from skillramp.rollout.plan import DEFAULTS, PLANS, Step, plan_name
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import Rollout, State
from skillramp.snapshot.model import is_offered
from skillramp.store.tables import refusals, releases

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
    caveat = "; the last good plan stays in force, as the new one was refused" if refused else ""
    return Status(
        skill=update.name,
        state=rollout.state if rollout else "none",
        stable=history.stable,
        canary=rollout.canary if rollout else None,
        pin=history.pin,
        percent=live.percent if live else 100 if promoted else 0,
        reason=_verdict(update, counts) + caveat,
        next=_next(connection, update, needed),
        notes=refused + _notes(update),
        arms=_arms(counts),
        requested_share=requested,
        observed_share=observed,
        sessions_needed=needed,
        tests=_tests(rollout, counts) if rollout else {},
        steps=(rollout.plan if rollout else history.plan).steps,
        step=rollout.step if rollout and rollout.step_at else None,
    )


def _verdict(update: RolloutUpdate, counts: Counts) -> str:
    history, rollout = update.history, update.rollout
    if rollout is None:
        if history.pin:
            return f"{update.name} is pinned to {history.pin}"
        if history.tip.wanted is None:
            kind = "disabled" if is_offered(history.tip.tier) else "L1"
            return f"{update.name} is {kind}, so it has no rollout and no agent is offered it"
        stable = f"{history.stable} is stable" if history.stable else "has no stable version"
        return f"{update.name} {stable}, and has no rollout"
    if rollout.state != "running":
        return rollout.reason
    decision = decide(rollout, counts, update.now)
    found = f"{compare(rollout, counts)}; " if counts and decision.step == "hold" else ""
    return f"{update.name} {rollout.canary} runs at {rollout.percent:g}%: {found}{decision.reason}"


def _next(connection: sa.Connection, update: RolloutUpdate, needed: int | None) -> str:
    history, rollout = update.history, update.rollout
    command = f"skillramp rollout {{}} {update.name}".format
    if history.pin:
        return f"Everyone gets {history.pin}. No rollout starts until the plan drops its pin."
    if rollout and rollout.state == "rolled_back" and history.tip.version == rollout.canary:
        return f"Merge a fix, or revert: {_revert(connection, update, rollout)}"
    if not update.open or not rollout:
        return "The next version that is merged at L2 or L3 starts a rollout."
    match rollout.state:
        case "pending":
            return f"An operator runs `{command('start' if rollout.stable else 'promote')}`."
        case "paused":
            return f"The guards go on running. `{command('resume')}` lets it advance again."
        case "awaiting_approval":
            return f"The guards go on running. `{command('approve')}` lets it go on."
        case "inconclusive":
            more = "; `resume` gives it another deadline" if rollout.guarded else ""
            return f"A person decides: `{command('promote')}` or `rollback`{more}."
    goal = f"about {needed:,} more sessions" if needed else "no more sessions"
    if needed is None:
        goal = "an unknown number of sessions"
    if rollout.on_last_step:
        return f"It is promoted once its hold has passed and it is shown safe, which takes {goal}."
    percent = rollout.plan.steps[rollout.step + 1].percent
    if percent <= rollout.percent:
        return f"It stays at {rollout.percent:g}% on the next step. Promotion takes {goal}."
    return f"It goes on to {percent:g}% when this step ends. Promotion takes {goal}."


def _revert(connection: sa.Connection, update: RolloutUpdate, rollout: Rollout) -> str:
    query = sa.select(releases.c.version, releases.c.commit).filter_by(skill=key(update.name))
    commits, stable = dict(connection.execute(query).all()), update.history.stable
    if stable is None or (rollout.canary, stable) in pairwise(newest_first(commits)):
        # `-m 1` is harmless on a commit that is not a merge.
        return f"`git revert -m 1 {commits[rollout.canary][:12]}`"
    # To revert one commit would bring back a version in between, which was never stable.
    folder = shlex.quote(str(update.history.tip.folder))
    return f"`git restore --source {commits[stable][:12]} --staged --worktree {folder}`"


def _refused_plans(connection: sa.Connection, update: RolloutUpdate) -> list[str]:
    plans = connection.execute(sa.select(refusals).where(refusals.c.path.startswith(f"{PLANS}/")))
    return [message for path, message in plans if plan_name(path) in (DEFAULTS, key(update.name))]


def _notes(update: RolloutUpdate) -> list[str]:
    history, rollout = update.history, update.rollout
    notes = []
    if history.plan.active_version not in (None, history.pin):
        notes.append(f"The pin to {history.plan.active_version} is ignored: it was taken back.")
    if rollout and rollout.canary in history.yanked:
        notes.append(f"{rollout.canary} is yanked: {history.yanked[rollout.canary]}")
    if rollout and rollout.live and rollout.percent > _HIGH_PERCENT:
        notes.append(
            f"At {rollout.percent:g}% little is left to compare with: a rollback takes "
            f"{evidence.failures_needed(rollout.percent):,} failed canary sessions or more."
        )
    if rollout and rollout.live and not rollout.baseline:
        notes.append(
            f"The latency guard is off: {rollout.stable} had no baseline of "
            f"{BASELINE_SESSIONS} sessions when the rollout started."
        )
    return notes


def _arms(counts: Counts) -> Arms:
    marks = (0, evidence.FAILED, evidence.REFUSED, evidence.SLOW, evidence.DISLIKED)
    stable, canary = zip(*(evidence.arms(counts, mark) for mark in marks), strict=True)
    return Arms(Arm(*stable), Arm(*canary))


def _tests(rollout: Rollout, counts: Counts) -> dict[str, TestResult]:
    reading = evidence.read(rollout, counts)
    guards = reading.guards if rollout.guarded else {}
    tests = {name: TestResult(guards.get(name), limit) for name, limit in GUARD_LIMITS.items()}
    return tests | {"safety": TestResult(reading.safety, SAFETY_LIMIT)}
