"""The controller's judgement of a canary or a shadow. The server and the simulator both call it."""

from typing import Literal, NamedTuple

from skillramp.core.assign import share
from skillramp.core.protocol.rollouts import ShadowCounts
from skillramp.core.reasons import Reason, joined, reason
from skillramp.rollout import assessment
from skillramp.rollout.assessment import (
    DOUBT_LIMIT,
    SAFETY_LIMIT,
    SHARE_LIMIT,
    AnalysisResult,
    Counts,
    compare,
    describe_shares,
    guard_evidence,
)
from skillramp.rollout.signals import BAD, ERRORS, FINISHED, MEASURE_PREFIX
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import TOLERATED_RATIO, harm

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
    result = result or assessment.read(rollout, counts)
    if result.too_many >= SHARE_LIMIT or not rollout.guarded:
        return Decision("stop_guards", describe_shares("shares_mismatch", counts))
    for guard, limit in assessment.guard_limits(rollout).items():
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
        return describe_shares("too_few_canary_sessions", counts)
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


# Lower than a canary's limit, since both versions get the very same calls.
HARM_LIMIT = 20
_PATHS_IN_A_SENTENCE = 3


def harm_evidence(failed: int, stable_failed: int) -> float:
    """If the versions are alike, either is as likely to be the one that fails."""
    return harm({0.5: (stable_failed, failed)})


def decide_shadow(rollout: Rollout, counts: ShadowCounts, now: float) -> Decision:
    """Returns the one step that a rollout in the state `shadowing` takes now, and the reason."""
    if (plan := rollout.plan.shadow) is None:
        return Decision("advance", reason("shadow_dropped"))
    if counts.evidence >= HARM_LIMIT:
        return Decision("roll_back", _failures(rollout, counts))
    found = _differences(rollout, counts)
    if counts.sessions < plan.sessions:
        waiting = reason("shadow_no_reports")
        if counts.sessions:
            waiting = joined(found, reason("shadow_needs", count=plan.sessions - counts.sessions))
        if now - rollout.clock_at < (deadline := rollout.plan.deadline_s):
            return Decision("hold", waiting)
        return Decision("give_up", reason("deadline_passed", deadline=deadline, why=waiting))
    if counts.evidence >= DOUBT_LIMIT:
        return Decision("ask", joined(_failures(rollout, counts), found))
    # Different data may be the point of the release, so a person judges it.
    return Decision("ask" if counts.differing else "advance", found)


def _differences(rollout: Rollout, counts: ShadowCounts) -> Reason:
    figures = {"count": counts.differing, "sessions": counts.sessions, "stable": rollout.stable}
    if not counts.differing:
        return reason("shadow_same", **figures)
    shown = counts.paths[:_PATHS_IN_A_SENTENCE]
    paths = ", ".join(f"{path} ({counts.sessions_by_path[path]:,})" for path in shown)
    more = ", …" if len(counts.paths) > len(shown) else ""
    return reason("shadow_differs", paths=paths + more, **figures)


def _failures(rollout: Rollout, counts: ShadowCounts) -> Reason:
    return reason(
        "shadow_failures",
        count=counts.failed,
        sessions=counts.sessions,
        stable_count=counts.stable_failed,
        stable=rollout.stable,
        evidence=counts.evidence,
        limit=HARM_LIMIT,
    )
