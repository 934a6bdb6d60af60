"""Two sequential tests. Both are e-processes, so they may be read as often as one likes.

With no real difference, such a test ever reaches T with probability at most 1/T. Each session
counts with the share `p` that was in force when it was placed.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

RATIOS = (1.5, 2, 3, 5, 10, 30, 100)
BETS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)
TOLERATED_RATIO = 1.5

# For each p: how many sessions on stable, and how many on the canary.
Split = Mapping[float, Sequence[float]]


def harm(bad: Split, ratios: tuple[float, ...] = RATIOS) -> float:
    """Evidence that the canary has more of these sessions than its share explains."""
    logs = [0.0] * len(ratios)
    for p, (stable, canary) in bad.items():
        for index, (gain, cost) in enumerate(_harm_terms(p, ratios)):
            logs[index] += canary * gain - (stable + canary) * cost
    return _mean(logs)


def safety(finished: Split, failed: Split, margin: float) -> float:
    """Evidence that the canary's error rate is below 1.5 times stable's plus `margin`."""
    logs = [0.0] * len(BETS)
    for p, sessions in finished.items():
        stable, canary = failed.get(p, (0, 0))
        good = sum(sessions) - stable - canary
        for index, (if_good, if_stable, if_canary) in enumerate(_safety_terms(p, margin)):
            logs[index] += good * if_good + stable * if_stable + canary * if_canary
    return _mean(logs)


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


def _mean(logs: list[float]) -> float:
    """Capped far above any limit, where a float would overflow."""
    return sum(math.exp(log if log < 200 else 200) for log in logs) / len(logs)
