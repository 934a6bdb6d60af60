"""The sequential tests, which may be read at any moment.

Every test of harm has one form. A session gets a weight w from its value, and never from its arm.
It divides a score by 1 + p(w - 1), and also multiplies it by w if it was on the canary. The
evidence is the mean of several such scores. When the arms do not differ, it ever reaches T with a
chance of about 1/T at most. Scores are kept as logarithms.

Each session counts with the chance `p` that was in force when it was placed. With the current
percent in its place, a step from 50% down to 5% would roll back almost every sound version.
"""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

RATIOS = (1.5, 2, 3, 5, 10, 30, 100)
TILTS = (1, 2, 4, 8)
BETS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)
TOLERATED_RATIO = 1.5
RECENT_LIMIT = 100_000

# A value is extreme beyond a percentile times this. The second pair sees extreme values that
# are too common to lie beyond the first.
_EXTREMES = {0.95: 5, 0.75: 20}

# For each p: how many sessions on stable, and how many on the canary.
Split = dict[float, list[float]]
Column = NDArray[np.float64]


def harm(bad: Split, ratios: tuple[float, ...] = RATIOS) -> float:
    """Returns the evidence that the canary has more of these sessions than its share explains."""
    return mean_score(harm_scores(bad, ratios))


def harm_scores(bad: Split, ratios: tuple[float, ...] = RATIOS) -> list[float]:
    """Returns a score for each ratio, which is a bad session's weight. A good one's is 1."""
    logs = [0.0] * len(ratios)
    for p, (stable, canary) in bad.items():
        for index, (gain, cost) in enumerate(_harm_terms(p, ratios)):
            logs[index] += canary * gain - (stable + canary) * cost
    return logs


def recent_harm(scores: Sequence[float], floors: Sequence[float], restarts: float) -> float:
    """Returns the evidence of harm since the canary looked best, where 1 is its limit (CUSUM).

    The scores sink during a long healthy run, which would hide a later break. So each is also
    measured from the lowest that it has been. Each new low restarts that test and is another chance
    of a false alarm, so its limit is high, and rises with their possible number.
    """
    return mean_score(list(map(operator.sub, scores, floors))) / max(RECENT_LIMIT, 100 * restarts)


def ranks(values: Column, sessions: Column) -> Column:
    """Returns each value's mid-rank, from 0 for the lowest to 1 for the highest."""
    order = values.argsort()
    ordered, so_far = values[order], np.append(0, sessions[order].cumsum())
    below, through = (so_far[ordered.searchsorted(ordered, side)] for side in ("left", "right"))
    found = np.empty(len(values))
    found[order] = (below + through) / (2 * so_far[-1])
    return found


def percentiles(values: Column, sessions: Column, *fractions: float) -> list[float]:
    order = values.argsort()
    so_far = sessions[order].cumsum()
    found: list[float] = values[
        order[so_far.searchsorted(so_far[-1] * np.array(fractions))]
    ].tolist()
    return found


def times_worse(value: float, times: float) -> float:
    """Returns a value so many times worse. Values are negative where higher was better."""
    return value * times if value > 0 else value / times


def extremes(values: Column, sessions: Column) -> list[NDArray[np.bool_]]:
    """Returns which values are far beyond the usual ones, by each of two rules."""
    cuts = percentiles(values, sessions, *_EXTREMES)
    return [values > times_worse(cut, n) for cut, n in zip(cuts, _EXTREMES.values(), strict=True)]


def value_scores(log_weights: Column, canary: Column, sessions: Column) -> Column:
    """Returns a score for each row of weights, for sessions that had the same chance of the canary.

    Not every session need report, and a judge may sample one arm more often. So `p` is the canary's
    share of these reports, and each row is scaled until it expects just that share. The score then
    says only whether the worse values are the canary's, given how many values each arm has.
    """
    on_canary = sessions * canary
    count, total = on_canary.sum(), sessions.sum()
    if count in (0, total):
        return np.zeros(len(log_weights))
    p = count / total
    odds = np.exp(log_weights)
    odds *= (count / (1 - p) / (odds @ sessions))[:, None]
    for _ in range(3):  # Newton's method. A scale that is off only lowers the score.
        chance = odds / (1 + odds)
        variance = (chance * (1 - chance)) @ sessions
        odds *= np.exp(((count - chance @ sessions) / variance).clip(-1.5, 1.5))[:, None]
    scores = np.log(odds) @ on_canary - np.log1p(odds) @ sessions
    scores -= count * math.log(p) + (total - count) * math.log1p(-p)
    # Fitting the scale to the same sessions flatters a small sample by this much.
    corrected: Column = scores + np.log(variance / (count * (1 - p))) / 2
    return corrected


def failures_alone(failures: float, others: float) -> float:
    """Returns the evidence that more than nine in ten of a judge's reports are failures."""
    scores = [failures * math.log(0.98 / 0.9) + others * math.log(0.02 / 0.1)]
    return mean_score([*scores, -math.inf if others else -failures * math.log(0.9)])


def safety(finished: Split, failed: Split, margin: float) -> float:
    """Returns the evidence that the canary's bad rate is below 1.5 times stable's + `margin`."""
    return mean_score(safety_scores(finished, failed, margin))


def safety_scores(finished: Split, failed: Split, margin: float) -> list[float]:
    logs = [0.0] * len(BETS)
    for p, sessions in finished.items():
        stable, canary = failed.get(p, (0, 0))
        good = sum(sessions) - stable - canary
        for index, (if_good, if_stable, if_canary) in enumerate(_safety_terms(p, margin)):
            logs[index] += good * if_good + stable * if_stable + canary * if_canary
    return logs


def highest_likely_rate(bad: float, sessions: float) -> float:
    """Returns about the highest rate that gives so few bad sessions one time in twenty."""
    return min((bad + 1 + 2 * math.sqrt(bad + 1)) / max(sessions, 1), 1)


def mean_score(logs: Sequence[float]) -> float:
    """Returns the mean of scores that are given as logarithms, capped before a float overflows."""
    return sum([math.exp(log if log < 200 else 200) for log in logs]) / len(logs)


def added(first: Sequence[float] | None, second: Sequence[float]) -> list[float]:
    """Returns the scores of two sets of sessions together."""
    return [a + b for a, b in zip(first, second, strict=True)] if first else list(second)


@lru_cache(4096)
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
