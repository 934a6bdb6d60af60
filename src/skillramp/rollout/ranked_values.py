"""The test of a signal that has values: latency, or a measure.

Values are ranked against each other in blocks. A block that is full adds its scores once, and is
forgotten, so the work does not grow with the history, and no later session can revise them.
"""

import math

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from skillramp.rollout import statistics
from skillramp.rollout.evidence import JudgedValue
from skillramp.rollout.signals import IGNORED_LATENCY_MS, LATENCY_MEASURE, Measure
from skillramp.rollout.statistics import TILTS, Column, Split, added

MEASURE_MARGIN = 0.05

# A block is full once each arm has this many values, or at the larger total.
_BLOCK_ARM, _BLOCK_TOTAL = 200, 2000
EMPTY_BLOCK = np.zeros(0)  # a block has the fields of one `JudgedValue` after another
_TILTS = np.array(TILTS, float)[:, None]


class ValueTest(Struct):
    """Each dict has the scores of `own`, `with_errors` and `safety`."""

    scores: dict[str, list[float]] = {}  # of all values so far
    of_full_blocks: dict[str, list[float]] = {}
    floors: dict[str, list[float]] = {}  # the lowest that they have been at the end of a block
    blocks: int = 0
    canary_values: int = 0
    in_open_block: int = 0
    unscored: list[JudgedValue] = []

    @property
    def is_worth_scoring(self) -> bool:
        """Scoring reads the whole open block, so while values keep coming, a few of them wait."""
        return len(self.unscored) * 4 > self.in_open_block

    @property
    def extreme(self) -> float:
        """The evidence from extreme values alone."""
        return statistics.mean_score(self.scores.get("own", [])[len(TILTS) :] or [0])

    def score(self, measure: Measure, block: Column) -> Column:
        """Adds the unscored values to the open block. Returns it, or an empty one if it is full."""
        new = np.array(list(map(structs.astuple, self.unscored)), float)
        self.canary_values += int(new[:, 1] @ new[:, -1])
        self.unscored, block = [], np.append(block, new)
        columns = np.ascontiguousarray(block.reshape(-1, new.shape[1]).T)
        for name, scores in _scores(measure, *columns).items():
            self.scores[name] = added(self.of_full_blocks.get(name), scores)
        canary, total = columns[1] @ columns[-1], columns[-1].sum()
        fewer = min(canary, total - canary)
        if not fewer:  # it has shown nothing, and its latest values wait for the other arm's
            block = block[-len(columns) * _BLOCK_TOTAL // 2 :]
        if not fewer or (fewer < _BLOCK_ARM and total < _BLOCK_TOTAL):
            self.in_open_block = len(block) // len(columns)
            return block
        self.blocks, self.in_open_block = self.blocks + 1, 0
        self.of_full_blocks = dict(self.scores)
        for name, scores in self.scores.items():
            self.floors[name] = list(map(min, self.floor(name), scores))
        return EMPTY_BLOCK

    def floor(self, name: str) -> list[float]:
        return self.floors.get(name) or [0.0] * len(self.scores[name])


def improved(measure: Measure, values: Column) -> Column:
    """Returns the canary's values as they would be without the tolerance. Higher is worse."""
    # A plan that is stored may have a tolerance of 1 or more where a file may not.
    lower, higher = max(1 - measure.tolerance, 1e-9), 1 + measure.tolerance
    reach: Column = values / np.where(values > 0, higher, lower)
    return reach - 1e-9 * abs(reach) - IGNORED_LATENCY_MS * (measure is LATENCY_MEASURE)


def _scores(
    measure: Measure,
    values: Column,
    canary: Column,
    share: Column,
    failed: Column,
    is_failure: Column,
    sessions: Column,
) -> dict[str, list[float]]:
    """Returns one block's scores.

    `with_errors` takes a session that had an error as worse than any value. Without it, the fix for
    a version that fails fast would be rolled back for being slower or dearer.
    """
    values = _within_tolerance(measure, measure.sign * values, canary > 0)
    rank, extremes = statistics.ranks(values, sessions), statistics.extremes(values, sessions)
    with_errors = (
        statistics.ranks(np.where(failed, np.inf, values), sessions) if failed.any() else rank
    )
    log_weights = np.vstack(
        [
            _TILTS * rank,
            math.log(30) * np.array(extremes),
            _TILTS * with_errors,
            # A smaller weight, since the errors of both arms are among these sessions.
            math.log(3) * np.maximum(extremes, failed),
        ]
    )
    scores = np.zeros(len(log_weights))
    judged: Split = {}
    bad: Split = {}
    bad_sessions = sessions * ((rank > 0.9) | (is_failure > 0))
    shares = set(share.tolist())
    for placed in [share == each for each in shares] if len(shares) > 1 else [slice(None)]:
        scores += statistics.value_scores(log_weights[:, placed], canary[placed], sessions[placed])
        # By the share of those that report, or reports about stable alone would show safety.
        p = min(float(canary[placed] @ sessions[placed] / sessions[placed].sum()), 0.99)
        for split, some in ((judged, sessions[placed]), (bad, bad_sessions[placed])):
            on_canary = float(some @ canary[placed])
            split[p] = added(split.get(p), [float(some.sum()) - on_canary, on_canary])
    own, both = scores.reshape(2, -1).tolist()
    safety = statistics.safety_scores(judged, bad, MEASURE_MARGIN)
    return {"own": own, "with_errors": both, "safety": safety}


def _within_tolerance(measure: Measure, values: Column, canary: NDArray[np.bool_]) -> Column:
    """Improves each of the canary's values, but only to the best of stable's within its reach.

    Any further would break ties in the canary's favour, and a scale of 1 to 5 would go blind.
    """
    if not measure.tolerance:
        return values
    stable = np.sort(np.append(values[~canary], np.inf))
    best = stable[stable.searchsorted(improved(measure, values))]
    return np.where(canary, np.minimum(values, best), values)
