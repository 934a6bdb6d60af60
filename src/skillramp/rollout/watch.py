"""Compares a promoted version's sessions with the previous version's history.

Nothing is random here, so an alarm cannot tell a bad version from an outage or a new model. It
rolls nothing back, and only asks for a re-check.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from msgspec import Struct

from skillramp.core.assign import BUCKETS
from skillramp.rollout import statistics
from skillramp.rollout.evidence import (
    Calls,
    Counts,
    JudgedValue,
    Measures,
    ReportedValues,
    SessionEvidence,
)
from skillramp.rollout.ranked_values import improved
from skillramp.rollout.signals import ERRORS, FLAGS, LATENCY, WATCH_PREFIX, Measure
from skillramp.rollout.state import Rollout

RATIOS = (2, 5, 30)
ALARM_LIMIT = 100
_MIN_VALUES = 10
_HISTORY = 1000
_HISTORY_AFTER_RECHECK = 100
_OFTEN_FAILS = 0.05


class WatchTest(Struct):
    """A CUSUM for bad sessions becoming more common than they were in the history."""

    signal: str
    earlier_sessions: int
    earlier_bad: int
    cut: float | None = None  # a value from this one on is bad; None for a flag or a failure
    is_against_itself: bool = False  # its history is the promoted version's own first values
    scores: list[float] = []
    sessions: int = 0
    bad: int = 0
    latest: tuple[int, int] = (0, 0)  # the sessions and the bad ones since things last looked well

    @property
    def rate(self) -> float:
        """The history's rate, taken a little high because the history may be short."""
        bad, sessions = self.earlier_bad, self.earlier_sessions
        spread = math.sqrt(bad * (1 - bad / sessions)) if sessions else 0
        return min((bad + 1 + spread / 2) / (sessions + 2), 0.99)

    @property
    def evidence(self) -> float:
        return statistics.mean_score(self.scores or [0])

    @property
    def limit(self) -> int:
        """Each bad session that is to be expected is another chance of a false alarm."""
        return max(ALARM_LIMIT, round(3 * self.rate * self.sessions))

    def add(self, sessions: int, bad: int) -> None:
        self.sessions += sessions
        self.bad += bad
        # The form of every test of harm, with "bad" in the place of "on the canary".
        steps = statistics.harm_scores({self.rate: [sessions - bad, bad]}, RATIOS)
        # A cap lets an alarm end soon after its cause has.
        highest = math.log(100 * self.limit)
        self.scores = [min(max(s, 0), highest) for s in statistics.added(self.scores, steps)]
        is_rising = self.scores[1] > 0 or bad > 0
        self.latest = (self.latest[0] + sessions, self.latest[1] + bad) if is_rising else (0, 0)


class Watch(Struct):
    tests: list[WatchTest]
    # For a signal that had no history: stable's values that came late, and the version's own first.
    late_values: dict[str, list[float]] = {}
    first_values: dict[str, list[float]] = {}
    # A version that fails fast is quick and cheap, and a re-check would bring it back.
    previous_failed_often: bool = False

    @classmethod
    def of(
        cls, rollout: Rollout, own: Iterable[SessionEvidence], earlier: Iterable[SessionEvidence]
    ) -> "Watch":
        """Returns a watch against stable's sessions: the rollout's own, and the latest before it.

        A re-check shows how the previous version does today. So its values alone count, and its
        flags weigh half, or a new model would raise the same alarm again and again.
        """
        on_stable = (each for each in own if each.calls and not any(c.canary for c in each.calls))
        history = list(islice(on_stable, _HISTORY))
        own_count, measures = len(history), rollout.plan.measures_by_signal()
        room = max(own_count, _HISTORY_AFTER_RECHECK) if rollout.is_recheck else _HISTORY
        history += islice(earlier, min(room, _HISTORY - own_count))
        counts, values = Counts(), defaultdict(list)
        for number, session in enumerate(history):
            for calls, reported in session.sessions():
                if number < own_count or not rollout.is_recheck:
                    for signal, value in _values(calls, reported, measures):
                        values[signal].append(value)
            session.count(counts, measures, 1)
        sessions = sum(counts.sessions())
        tests = [WatchTest(flag, sessions, sum(counts.bad(flag))) for flag in FLAGS]
        watch = cls(tests)
        watch.previous_failed_often = sum(counts.bad(ERRORS)) >= max(3, _OFTEN_FAILS * sessions)
        for signal, measure in measures.items():
            failures = sum(counts.bad(signal))
            if measure.better and _are_failures_alone(failures, sum(counts.sessions(signal))):
                watch.tests.append(WatchTest(signal, sessions, failures))
            watch.tests += watch._learn_from_stable(signal, measure, values[signal])
        return watch

    def _learn_from_stable(
        self, signal: str, measure: Measure, new: list[float]
    ) -> list[WatchTest]:
        if self.previous_failed_often and measure.better == "lower":
            return []
        return _learn(self.late_values, signal, measure, new, _MIN_VALUES)

    def add_values(self, signal: str, measure: Measure, new: Sequence[JudgedValue]) -> None:
        tests = [test for test in self.tests if test.signal == signal and test.cut is not None]
        watched = [each for each in new if each.share == BUCKETS]
        if not tests or tests[0].is_against_itself:
            late = [each.value for each in new if not each.canary]
            if found := self._learn_from_stable(signal, measure, late):
                self.tests = [*(test for test in self.tests if test not in tests), *found]
                tests = found
        if not tests:
            first = [each.value for each in watched]
            for test in _learn(self.first_values, signal, measure, first, 3 * _MIN_VALUES):
                test.is_against_itself = True
                self.tests.append(test)
        values = improved(measure, measure.sign * np.array([each.value for each in watched]))
        sessions = np.array([each.sessions for each in watched])
        for test in tests if watched else ():
            test.add(int(sessions.sum()), int(sessions @ (values > (test.cut or 0))))

    def without_history(self, counts: Counts) -> list[str]:
        """Returns the signals whose values have come, and have nothing to be compared with yet."""
        tested = {test.signal for test in self.tests if test.cut is not None}
        waiting = (s for s in sorted(self.first_values) if self.first_values[s] and s not in tested)
        return [
            s for s in waiting if counts.bad(WATCH_PREFIX + s) != counts.sessions(WATCH_PREFIX + s)
        ]

    def add_flags(self, counts: Counts) -> None:
        """Takes in the sessions and flags that have been counted since the last call."""
        sessions = counts.sessions(WATCH_PREFIX + ERRORS)[1]
        for test in self.tests:
            if test.cut is None:
                signal = WATCH_PREFIX + test.signal
                bad, reports = counts.bad(signal)[1], counts.sessions(signal)[1]
                if test.signal not in FLAGS and not _are_failures_alone(bad, reports):
                    test.scores = []  # this judge reports successes too, so its values speak
                elif bad > test.bad or sessions > test.sessions:
                    test.add(sessions - test.sessions, bad - test.bad)


def _are_failures_alone(failures: int, reports: int) -> bool:
    return reports - failures <= failures / 10


def _values(
    calls: Calls, reported: Mapping[str, ReportedValues], measures: Measures
) -> Iterator[tuple[str, float]]:
    if calls.durations:
        yield LATENCY, calls.median_ms
    for signal, each in reported.items():
        if (measure := measures.get(signal)) and measure.better:
            yield signal, each.value(measure)


def _learn(
    kept: dict[str, list[float]], signal: str, measure: Measure, new: list[float], enough: int
) -> list[WatchTest]:
    """Keeps values until there are enough of them for a history, and then returns its tests."""
    kept[signal] = [*kept.get(signal, ()), *new]
    if len(kept[signal]) < enough:
        return []
    return _tests_of_values(signal, measure.sign * np.array(kept.pop(signal)))


def _tests_of_values(signal: str, values: statistics.Column) -> list[WatchTest]:
    """Returns a test for the worst tenth of the history's values, and one for extreme ones."""
    usual, high = statistics.percentiles(values, np.ones(len(values)), 0.9, 0.95)
    if usual == values.max() > values.min():  # nothing lies beyond the end of a scale
        usual = float(values[values < usual].max())
    extreme = statistics.times_worse(high, 5)
    cuts = (usual, extreme) if extreme > max(usual, 0) else (usual,)
    return [WatchTest(signal, len(values), int((values > cut).sum()), cut) for cut in cuts]
