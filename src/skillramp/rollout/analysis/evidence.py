"""Computes each test's evidence from a rollout's session counts."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from skillramp.rollout.analysis.statistics import harm, safety
from skillramp.rollout.state import Rollout
from skillramp.snapshot.assign import BUCKETS

# A session's marks. They are stored, and are only ever added.
FAILED = 1
REFUSED = 2
SLOW = 4  # its median call is above stable's p50
VERY_SLOW = 8  # and above its p95
DISLIKED = 16
FINISHED = 32  # its window has closed

GUARD_LIMITS = {"errors": 20, "refusals": 100, "latency": 100, "feedback": 100}
SAFETY_LIMIT = 20

# The check on shares stops the guards, so it must be much harder to trip than they are.
SHARE_LIMIT = 1000
SHARE_MIN_SESSIONS = 50
_MORE = (1.25, 1.5, 2, 3)
_FEWER = (0.8, 0.5, 0.25, 0.01)

_FAR = 10**8
# An arm with few sessions is taken to be much like the whole.
_PRIOR_SESSIONS = 20


class Cell(NamedTuple):
    canary: bool
    share: int  # in buckets, as it was when the session was placed
    marks: int


Counts = Mapping[Cell, int]


@dataclass(frozen=True)
class AnalysisResult:
    sessions: int
    guards: dict[str, float]  # a guard that is off is absent
    safety: float
    too_many: float  # evidence that more canary sessions report than its share explains
    too_few: float


def split(counts: Counts, any_of: int = 0, all_of: int = 0) -> dict[float, list[float]]:
    by_share: dict[float, list[float]] = {}
    for (canary, share, marks), count in counts.items():
        if (marks & any_of or not any_of) and marks & all_of == all_of:
            by_share.setdefault(share / BUCKETS, [0, 0])[canary] += count
    return by_share


def arms(counts: Counts, any_of: int = 0) -> tuple[int, int]:
    """Returns how many sessions on stable, and on the canary, have one of these marks."""
    pairs = split(counts, any_of).values()
    return int(sum(pair[0] for pair in pairs)), int(sum(pair[1] for pair in pairs))


def read(rollout: Rollout, counts: Counts) -> AnalysisResult:
    # An error is bad for every guard, or a fix for a version that fails fast would look slow.
    def guard(mark: int) -> float:
        return harm(split(counts, FAILED | mark))

    guards = {"errors": guard(FAILED), "refusals": guard(REFUSED), "feedback": guard(DISLIKED)}
    if rollout.baseline:
        guards["latency"] = (guard(SLOW) + guard(VERY_SLOW)) / 2
    everyone = split(counts)
    sessions = sum(counts.values())
    enough = sessions >= SHARE_MIN_SESSIONS
    return AnalysisResult(
        sessions,
        guards,
        safety(split(counts, FINISHED), split(counts, FAILED, FINISHED), rollout.plan.margin),
        too_many=harm(everyone, _MORE) if enough else 1,
        too_few=harm(everyone, _FEWER) if enough else 1,
    )


def shares(counts: Counts) -> tuple[float, float] | None:
    """Returns the canary's requested and observed share of reporting sessions, in percent."""
    everyone = split(counts)
    if not (sessions := sum(counts.values())):
        return None
    requested = sum(p * sum(pair) for p, pair in everyone.items())
    return 100 * requested / sessions, 100 * arms(counts)[1] / sessions


def sessions_needed(rollout: Rollout, counts: Counts) -> int | None:
    """Returns how many more sessions must finish if each arm goes on failing as it has.

    It returns None if no number would be enough.
    """
    p = max(rollout.percent, rollout.plan.steps[-1].percent) / 100
    failures, sessions = arms(counts, FAILED), arms(counts)
    pooled = sum(failures) / max(sum(sessions), 1)
    rates = [
        (bad + _PRIOR_SESSIONS * pooled) / (total + _PRIOR_SESSIONS)
        for bad, total in zip(failures, sessions, strict=True)
    ]

    def is_enough(more: int) -> bool:
        finished, failed = split(counts, FINISHED), split(counts, FAILED, FINISHED)
        for seen, (of_stable, of_canary) in ((finished, [1.0, 1.0]), (failed, rates)):
            stable, canary = seen.get(p, (0, 0))
            seen[p] = [stable + more * (1 - p) * of_stable, canary + more * p * of_canary]
        return safety(finished, failed, rollout.plan.margin) >= SAFETY_LIMIT

    needed = 0 if is_enough(0) else bisect_left(range(_FAR), True, key=is_enough)
    return needed if needed < _FAR else None


def failures_needed(percent: float) -> int:
    """Returns the fewest failed sessions that roll back a canary at this percent."""
    limit, p = GUARD_LIMITS["errors"], percent / 100
    return bisect_left(range(_FAR), True, key=lambda failed: harm({p: (0, failed)}) >= limit)
