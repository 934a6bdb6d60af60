"""The controller's judgement. The server, the simulator and the tests all call `decide`."""

from typing import Literal, NamedTuple

from skillramp.reasons import Reason, joined, reason
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.evidence import (
    GUARD_LIMITS,
    SAFETY_LIMIT,
    SHARE_LIMIT,
    AnalysisResult,
    Counts,
)
from skillramp.rollout.state import Rollout
from skillramp.snapshot.assign import share

Action = Literal["hold", "advance", "ask", "promote", "roll_back", "give_up", "stop_guards"]

_MARKS = {
    "errors": evidence.FAILED,
    "refusals": evidence.REFUSED,
    "latency": evidence.SLOW,
    "feedback": evidence.DISLIKED,
}


class Decision(NamedTuple):
    step: Action
    reason: Reason


def decide(rollout: Rollout, counts: Counts, now: float) -> Decision:
    """Returns the one step that a live rollout takes now, and the reason."""
    if not rollout.guarded:
        return Decision("hold", reason("guards_stopped"))
    result = evidence.read(rollout, counts)
    if result.too_many >= SHARE_LIMIT:
        return Decision("stop_guards", _shares("too_many_canary_sessions", counts))
    for guard, limit in GUARD_LIMITS.items():
        if result.guards.get(guard, 0) >= limit:
            return Decision("roll_back", _harm(rollout, counts, guard, result.guards[guard]))
    if rollout.state != "running":
        return Decision("hold", reason("waits_for_person"))
    if waiting := _waiting_for(rollout, counts, result, now):
        if now - rollout.clock_at < rollout.plan.deadline_s:
            return Decision("hold", waiting)
        return Decision(
            "give_up", reason("deadline_passed", deadline=rollout.plan.deadline_s, why=waiting)
        )
    found = compare(rollout, counts)
    if rollout.on_last_step:
        found = joined(found, reason("evidence_safety", evidence=result.safety, limit=SAFETY_LIMIT))
    if rollout.plan.steps[rollout.step].approve:
        return Decision("ask", found)
    return Decision("promote" if rollout.on_last_step else "advance", found)


def compare(rollout: Rollout, counts: Counts, guard: str = "errors") -> Reason:
    (stable, canary), bad = evidence.arms(counts), evidence.arms(counts, _MARKS[guard])
    sessions = {"stable": stable, "canary": canary, "stable_bad": bad[0], "canary_bad": bad[1]}
    rates = {"stable_rate": _rate(bad[0], stable), "canary_rate": _rate(bad[1], canary)}
    return reason(f"compare_{guard}", version=rollout.stable, **sessions, **rates)


def _waiting_for(
    rollout: Rollout, counts: Counts, result: AnalysisResult, now: float
) -> Reason | None:
    """Returns why this step is not over, or None if it is."""
    if rollout.percent == 0:
        return reason("at_zero_percent")
    if not result.sessions:
        return reason("no_reports")
    if result.too_few >= SHARE_LIMIT:
        return _shares("too_few_canary_sessions", counts)
    if (left := rollout.step_at + rollout.plan.steps[rollout.step].hold_s - now) > 0:
        return reason("step_holds", left=left)
    if rollout.on_last_step and result.safety < SAFETY_LIMIT:
        return reason("not_yet_safe", evidence=result.safety, limit=SAFETY_LIMIT)
    finished = (
        cell.share
        for cell, n in counts.items()
        if n and cell.canary and cell.marks & evidence.FINISHED
    )
    if not any(rollout.on_last_step or placed == share(rollout.percent) for placed in finished):
        return reason("none_finished")
    return None


def _harm(rollout: Rollout, counts: Counts, guard: str, value: float) -> Reason:
    baseline = rollout.baseline if guard == "latency" else None
    return joined(
        compare(rollout, counts, guard),
        reason("latency_baseline", p50=baseline.p50_ms) if baseline else None,
        reason(f"evidence_{guard}", evidence=value, limit=GUARD_LIMITS[guard]),
    )


def _shares(code: str, counts: Counts) -> Reason:
    requested, observed = evidence.shares(counts) or (0, 0)
    return reason(code, requested=requested, observed=observed)


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None
