"""The sequential tests of harm and of safety. They are e-processes, to be read at any moment.

When the arms do not differ, such a test ever reaches T with a probability of at most 1/T.

Each session counts with the share `p` that was in force when it was placed. With the current
percent in its place, a step from 50% down to 5% would roll back almost every sound version.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

RATIOS = (1.5, 2, 3, 5, 10, 30, 100)
BETS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)
TOLERATED_RATIO = 1.5
RECENT_LIMIT = 100_000

# For each p: how many sessions on stable, and how many on the canary.
Split = Mapping[float, Sequence[float]]


def harm(bad: Split, ratios: tuple[float, ...] = RATIOS) -> float:
    """Returns the evidence that the canary has more of these sessions than its share explains."""
    return mean_score(harm_scores(bad, ratios))


def harm_scores(bad: Split, ratios: tuple[float, ...] = RATIOS) -> list[float]:
    """Returns the logarithm of the harm test's score for each ratio."""
    logs = [0.0] * len(ratios)
    for p, (stable, canary) in bad.items():
        for index, (gain, cost) in enumerate(_harm_terms(p, ratios)):
            logs[index] += canary * gain - (stable + canary) * cost
    return logs


def recent_harm(scores: Sequence[float], floors: Sequence[float], bad_sessions: int) -> float:
    """Returns the evidence of harm since the canary looked best, where 1 is its limit (CUSUM).

    The scores sink during a long healthy run, which would hide a later break. So each is also
    measured from the lowest that it has been. That test begins anew at every tick, so its limit is
    high, and rises with the number of bad sessions, each of which is a chance of a false alarm.
    """
    rises = [score - floor for score, floor in zip(scores, floors, strict=True)]
    return mean_score(rises) / max(RECENT_LIMIT, 100 * bad_sessions)


def safety(finished: Split, failed: Split, margin: float) -> float:
    """Returns the evidence that the canary's bad rate is below 1.5 times stable's + `margin`."""
    logs = [0.0] * len(BETS)
    for p, sessions in finished.items():
        stable, canary = failed.get(p, (0, 0))
        good = sum(sessions) - stable - canary
        for index, (if_good, if_stable, if_canary) in enumerate(_safety_terms(p, margin)):
            logs[index] += good * if_good + stable * if_stable + canary * if_canary
    return mean_score(logs)


@lru_cache(1024)
def _harm_terms(p: float, ratios: tuple[float, ...]) -> list[tuple[float, float]]:
    return [(math.log(r), math.log1p(p * (r - 1))) for r in ratios]


@lru_cache(1024)
def _safety_terms(p: float, margin: float) -> list[tuple[float, float, float]]:
    return [
        (
            math.log1p(c * p * margin),
            math.log1p(c * p * margin + TOLERATED_RATIO * c * p / (1 - p)),
            math.log1p(c * p * margin - c),
        )
        for c in BETS
    ]


def mean_score(logs: list[float]) -> float:
    """Returns the mean of scores that are given as logarithms, capped before a float overflows."""
    return sum(math.exp(log if log < 200 else 200) for log in logs) / len(logs)
