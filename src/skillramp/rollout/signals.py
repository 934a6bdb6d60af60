"""The signals by which a session is judged.

A signal is a name, a way to fold a session's reports into one value, and a rule that calls the
value bad. Every fold gives the same value whatever the order or batching of the reports.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, Protocol

Value = bool | float

# The level of a session's value. Levels are stored.
BASELINE = -2  # the session helped to set the cuts, so it stays out of the test
UNJUDGED = -1  # the signal has no rule, or no cuts yet
GOOD = 0
BAD = 1  # a number beyond the first cut
VERY_BAD = 2  # a number beyond both cuts, or the worse of true and false

MEASURE_PREFIX = "measure:"


@dataclass(frozen=True)
class Cutoffs:
    """Says which values are bad. The cuts are two percentiles of stable's values."""

    better: Literal["higher", "lower"] = "lower"
    tolerance: float = 0.2  # the canary may be this much worse than a cut
    cuts: tuple[float, float] | None = None

    @property
    def sign(self) -> int:
        """Multiplying a value by this makes a higher one worse."""
        return 1 if self.better == "lower" else -1


class Fold(Protocol):
    def add(self, state: Any, report: Value) -> Any:
        """Returns the state, which is JSON, with one more report. It starts as None."""

    def value(self, state: Any, rule: Cutoffs | None) -> Value: ...


class AnyTrue:
    def add(self, state: bool | None, report: Value) -> bool:
        return bool(state or report)

    def value(self, state: bool, rule: Cutoffs | None) -> Value:
        return state


class Median:
    """Counts the reports to three digits, which bounds the state of a very long session."""

    def add(self, state: dict[str, int] | None, report: Value) -> dict[str, int]:
        rounded = f"{round(report, 1):.3g}"
        return {**state, rounded: state.get(rounded, 0) + 1} if state else {rounded: 1}

    def value(self, state: dict[str, int], rule: Cutoffs | None) -> Value:
        if len(state) == 1:
            return float(next(iter(state)))
        ordered, half = sorted(state, key=float), sum(state.values()) / 2
        so_far = accumulate(state[each] for each in ordered)
        return float(next(each for each, n in zip(ordered, so_far, strict=True) if n >= half))


class MeanOrWorst:
    """Takes the mean of numbers, and the worse of true and false."""

    # The sum is kept as a whole number, since adding floats depends on their order.
    _SCALE = 10**12

    def add(self, state: Sequence[int] | None, report: Value) -> list[int]:
        count, total, numbers = state or (0, 0, 0)
        is_number = not isinstance(report, bool)
        return [count + 1, total + round(report * self._SCALE), numbers + is_number]

    def value(self, state: Sequence[int], rule: Cutoffs | None) -> Value:
        count, total, numbers = state
        if numbers or rule is None:
            return total / (count * self._SCALE)
        return total == count * self._SCALE if rule.better == "higher" else total > 0


@dataclass(frozen=True)
class Signal:
    name: str
    fold: Fold
    limit: int | None = 100  # its guard rolls back at this evidence; None means it has no guard
    percentiles: tuple[int, int] = (50, 90)  # where a number's cuts are taken
    ignored_gap: float = 0  # a number this close to a cut is not beyond it

    @property
    def is_flag(self) -> bool:
        """Whether true is bad, and a session that does not report the signal counts as good."""
        return isinstance(self.fold, AnyTrue)

    def level(self, value: Value, rule: Cutoffs | None, canary: bool) -> int:
        if isinstance(value, bool):
            return VERY_BAD if value != (rule is not None and rule.better == "higher") else GOOD
        if rule is None or rule.cuts is None:
            return UNJUDGED
        level, tolerance = GOOD, rule.tolerance if canary else 0
        for cut in rule.cuts:
            # The tolerance is a share of the cut's size, which also suits zero and negative cuts.
            limit = rule.sign * cut + self.ignored_gap
            level += rule.sign * value - limit > (tolerance + 1e-9) * abs(limit)
        return level

    def cuts(self, values: Sequence[float], rule: Cutoffs) -> tuple[float, float]:
        """Returns the percentiles of stable's values, counted from the better end."""
        ordered = sorted(rule.sign * value for value in values)
        # Nothing lies beyond the worst value of a scale such as 0 or 1, so a cut stays below it.
        highest = max((each for each in ordered if each < ordered[-1]), default=ordered[-1])
        first, second = (min(ordered[len(ordered) * p // 100], highest) for p in self.percentiles)
        return rule.sign * first, rule.sign * second


# Every call and every piece of feedback reports `errors`, so it also counts a rollout's sessions.
ERRORS = Signal("errors", AnyTrue(), limit=20)
REFUSALS = Signal("refusals", AnyTrue())
ASSERTIONS = Signal("assertions", AnyTrue())
LATENCY = Signal("latency", Median(), percentiles=(50, 95), ignored_gap=5)
FEEDBACK = Signal("feedback", AnyTrue())
GUARDS = (ERRORS, REFUSALS, ASSERTIONS, LATENCY, FEEDBACK)

FINISHED = Signal("finished", AnyTrue(), limit=None)  # the session's window has closed
USE_ONLY = Signal("use_only", AnyTrue(), limit=None)  # its reporter saw a use, and no result

_BUILT_IN = {each.name: each for each in (*GUARDS, FINISHED, USE_ONLY)}
_MEASURE_FOLD = MeanOrWorst()


def named(name: str) -> Signal:
    """Returns a built-in signal, or the signal of a measure whose name has `MEASURE_PREFIX`."""
    return _BUILT_IN.get(name) or Signal(name, _MEASURE_FOLD)
