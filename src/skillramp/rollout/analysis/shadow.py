"""Judges a shadow: the new version has run beside stable on the same calls, and no user got it."""

from dataclasses import dataclass, field

from skillramp.reasons import Reason, joined, reason
from skillramp.rollout.analysis.decide import Decision
from skillramp.rollout.analysis.evidence import DOUBT_LIMIT
from skillramp.rollout.analysis.statistics import harm
from skillramp.rollout.state import Rollout

# Lower than a canary's limit, since both versions get the very same calls.
HARM_LIMIT = 20
_PATHS_IN_A_SENTENCE = 3


@dataclass(frozen=True)
class ShadowCounts:
    """Each number counts sessions. A call on which both versions failed counts nowhere."""

    sessions: int = 0
    differing: int = 0
    failed: int = 0  # the new version failed a call that stable did not
    stable_failed: int = 0  # the other way round
    paths: list[str] = field(default_factory=list)  # where results differed, commonest first
    sessions_by_path: dict[str, int] = field(default_factory=dict)
    evidence: float = 1  # that the new version fails more often than stable


def harm_evidence(failed: int, stable_failed: int) -> float:
    """If the versions are alike, either is as likely to be the one that fails."""
    return harm({0.5: (stable_failed, failed)})


def decide(rollout: Rollout, counts: ShadowCounts, now: float) -> Decision:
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
