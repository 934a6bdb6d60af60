"""The controller's judgement. The server, the simulator and the tests all call `decide`."""

from typing import Literal, NamedTuple

from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.evidence import (
    GUARD_LIMITS,
    SAFETY_LIMIT,
    SHARE_LIMIT,
    AnalysisResult,
    Counts,
)
from skillramp.rollout.plan import duration
from skillramp.rollout.state import Rollout
from skillramp.snapshot.assign import share

Step = Literal["hold", "advance", "ask", "promote", "roll_back", "give_up", "stop_guards"]

_SYMPTOMS = {
    "errors": (evidence.FAILED, "failed"),
    "refusals": (evidence.REFUSED, "were refused"),
    "latency": (evidence.SLOW, "were slow"),
    "feedback": (evidence.DISLIKED, "got a thumbs-down"),
}


class Decision(NamedTuple):
    step: Step
    reason: str


def decide(rollout: Rollout, counts: Counts, now: float) -> Decision:
    """At most one step for a live rollout."""
    if not rollout.guarded:
        return Decision("hold", "the guards are stopped")
    reading = evidence.read(rollout, counts)
    if reading.too_many >= SHARE_LIMIT:
        unfair = "so the guards would blame it unfairly and are stopped"
        return Decision("stop_guards", f"{_shares(counts)}, {unfair}")
    for guard, limit in GUARD_LIMITS.items():
        if reading.guards.get(guard, 0) >= limit:
            return Decision("roll_back", _harm(rollout, counts, guard, reading.guards[guard]))
    if rollout.state != "running":
        return Decision("hold", "it waits for a person")
    if waiting := _waiting_for(rollout, counts, reading, now):
        if now - rollout.clock_at < rollout.plan.deadline_s:
            return Decision("hold", waiting)
        deadline = duration(rollout.plan.deadline_s)
        return Decision("give_up", f"its deadline of {deadline} has passed, and {waiting}")
    found = compare(rollout, counts)
    if rollout.on_last_step:
        found += f"; safety evidence {_figure(reading.safety)}, goal {SAFETY_LIMIT}"
    if rollout.plan.steps[rollout.step].approve:
        return Decision("ask", found)
    return Decision("promote" if rollout.on_last_step else "advance", found)


def compare(rollout: Rollout, counts: Counts, guard: str = "errors") -> str:
    mark, symptom = _SYMPTOMS[guard]
    (stable, canary), (bad_stable, bad_canary) = evidence.arms(counts), evidence.arms(counts, mark)
    return (
        f"{bad_canary:,} of {canary:,} canary sessions {symptom}{_rate(bad_canary, canary)}, "
        f"against {bad_stable:,} of {stable:,} on {rollout.stable}{_rate(bad_stable, stable)}"
    )


def _waiting_for(
    rollout: Rollout, counts: Counts, reading: AnalysisResult, now: float
) -> str | None:
    """Why this step is not over."""
    if rollout.percent == 0:
        return "no new session gets the canary at 0%"
    if not reading.sessions:
        return "no session has reported yet"
    if reading.too_few >= SHARE_LIMIT:
        return f"{_shares(counts)}, so it may be breaking its callers' reports or losing requests"
    if (left := rollout.step_at + rollout.plan.steps[rollout.step].hold_s - now) > 0:
        return f"this step holds for {duration(left)} more"
    if rollout.on_last_step and reading.safety < SAFETY_LIMIT:
        return f"safety evidence is {_figure(reading.safety)}, and promotion needs {SAFETY_LIMIT}"
    finished = (
        cell.share
        for cell, n in counts.items()
        if n and cell.canary and cell.marks & evidence.FINISHED
    )
    if not any(rollout.on_last_step or placed == share(rollout.percent) for placed in finished):
        return "no canary session has finished on this step"
    return None


def _harm(rollout: Rollout, counts: Counts, guard: str, value: float) -> str:
    measure = f"{guard} evidence {_figure(value)}, limit {GUARD_LIMITS[guard]}"
    if guard == "latency" and rollout.baseline:
        measure = f"stable's p50 was {rollout.baseline.p50_ms:,.1f} ms; {measure}"
    return f"{compare(rollout, counts, guard)}; {measure}"


def _shares(counts: Counts) -> str:
    requested, observed = evidence.shares(counts) or (0, 0)
    return (
        f"the canary has a share of {observed:.1f}% of the sessions that report, "
        f"where {requested:.1f}% was requested"
    )


def _rate(part: int, whole: int) -> str:
    return f" ({part / whole:.1%})" if whole else ""


def _figure(value: float) -> str:
    return f"{value:,.1f}" if value < 1e6 else "over a million"
