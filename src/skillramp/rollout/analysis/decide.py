"""The controller's judgement. The server, the simulator and the tests all call `decide`."""

from typing import Literal, NamedTuple

from skillramp.reasons import Reason, joined, reason
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.counts import Counts
from skillramp.rollout.analysis.evidence import (
    DOUBT_LIMIT,
    SAFETY_LIMIT,
    SHARE_LIMIT,
    AnalysisResult,
)
from skillramp.rollout.analysis.explain import compare, guard_evidence, shares
from skillramp.rollout.analysis.statistics import TOLERATED_RATIO
from skillramp.rollout.signals import BAD, ERRORS, FINISHED, MEASURE_PREFIX
from skillramp.rollout.state import Rollout
from skillramp.snapshot.assign import share

Action = Literal["hold", "advance", "ask", "promote", "roll_back", "give_up", "stop_guards"]


class Decision(NamedTuple):
    step: Action
    reason: Reason


def decide(
    rollout: Rollout, counts: Counts, now: float, result: AnalysisResult | None = None
) -> Decision:
    """Returns the one step that a live rollout takes now, and the reason.

    A caller that already has `evidence.read` of these counts passes it as `result`.
    """
    if not rollout.guarded and (rollout.percent == 0 or rollout.set_by_operator):
        return Decision("hold", reason("guards_stopped"))
    result = result or evidence.read(rollout, counts)
    if result.too_many >= SHARE_LIMIT or not rollout.guarded:
        return Decision("stop_guards", shares("shares_mismatch", counts))
    for guard, limit in evidence.guard_limits(rollout).items():
        if result.guards.get(guard, 0) >= limit:
            return Decision("roll_back", guard_evidence(rollout, counts, result, guard))
    if rollout.state != "running":
        return Decision("hold", reason("waits_for_person"))
    if waiting := _waiting_for(rollout, counts, result, now):
        deadline = rollout.plan.deadline_s
        if now - rollout.clock_at < deadline or now < rollout.settled_at:
            return Decision("hold", waiting)
        return Decision("give_up", reason("deadline_passed", deadline=deadline, why=waiting))
    found = compare(rollout, counts) if rollout.percent else reason("zero_step_over")
    if rollout.on_last_step and rollout.percent:
        found = joined(
            found,
            *(compare(rollout, counts, each.signal) for each in rollout.plan.measures),
            reason("evidence_safety", evidence=result.safety, limit=SAFETY_LIMIT),
        )
    if rollout.plan.steps[rollout.step].approve:
        return Decision("ask", found)
    return Decision("promote" if rollout.on_last_step else "advance", found)


def _waiting_for(
    rollout: Rollout, counts: Counts, result: AnalysisResult, now: float
) -> Reason | None:
    """Returns why this step is not over, or None if it is."""
    if rollout.stopped:
        return reason("at_zero_percent")
    if now < rollout.settled_at:
        return reason("after_outage", left=rollout.settled_at - now)
    left = rollout.step_at + rollout.plan.steps[rollout.step].hold_s - now
    if rollout.percent == 0:  # the sessions of `always_canary` teams are no evidence
        return reason("zero_step_holds", left=left) if left > 0 else None
    if not counts.sessions:
        return reason("no_reports")
    if result.too_few >= SHARE_LIMIT:
        return shares("too_few_canary_sessions", counts)
    if left > 0:
        return reason("step_holds", left=left)
    if rollout.on_last_step and (unsafe := _not_shown_safe(rollout, counts, result)):
        return unsafe
    finished = (cell.share for cell, _ in counts.of(FINISHED.name) if cell.canary)
    if not any(rollout.on_last_step or placed == share(rollout.percent) for placed in finished):
        return reason("none_finished")
    return None


def _not_shown_safe(rollout: Rollout, counts: Counts, result: AnalysisResult) -> Reason | None:
    doubted = max(result.guards, key=result.guards.__getitem__)
    if result.guards[doubted] >= DOUBT_LIMIT:
        why = guard_evidence(rollout, counts, result, doubted)
        return reason("doubt", why=why, limit=DOUBT_LIMIT)
    # Above this rate any canary is within the tolerated ratio of a stable that fails as often.
    if counts.arms(ERRORS.name, BAD)[1] * TOLERATED_RATIO > counts.arms()[1]:
        return reason("both_arms_fail")
    for signal, found in result.measure_safety.items():
        measure = signal.removeprefix(MEASURE_PREFIX)
        if not counts.arms(signal)[1]:
            return reason("measure_unreported", measure=measure)
        if found < SAFETY_LIMIT:
            unsafe = reason(
                "measure_not_yet_safe", measure=measure, evidence=found, limit=SAFETY_LIMIT
            )
            return joined(compare(rollout, counts, signal), unsafe)
    if result.safety < SAFETY_LIMIT:
        return reason("not_yet_safe", evidence=result.safety, limit=SAFETY_LIMIT)
    return None
