"""Folds a session's events into one value for each signal, and counts sessions by signal.

A session's evidence is the same whatever the order or batching of its events. The server and the
simulator both use this code.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from skillramp.core.assign import BUCKETS
from skillramp.core.protocol.events import CallEvent, FeedbackEvent, MeasureEvent
from skillramp.core.skill.result import outcome
from skillramp.rollout import signals
from skillramp.rollout.signals import ERRORS, FINISHED, LATENCY, LeftOut, Measure
from skillramp.rollout.statistics import Split

Measures = Mapping[str, Measure]  # by signal

# A sum is kept as a whole number, since adding floats depends on their order.
_SCALE = 10**12
_MILD = (signals.REFUSALS, f"{signals.MEASURE_PREFIX}tool_errors")


class Counts:
    """Sessions by signal, or a change to them. The status shows these figures."""

    def __init__(self) -> None:
        # By signal, and then by arm, share and whether the session had an error: how many sessions
        # there are, how many of them are bad, and the sum of their values.
        self.cells: dict[str, dict[tuple[bool, int, bool], list[float]]] = {}

    def add(
        self, signal: str, group: tuple[bool, int, bool], sessions: int, bad: int, total: float
    ) -> None:
        if (groups := self.cells.get(signal)) is None:
            groups = self.cells[signal] = {}
        if (cell := groups.get(group)) is None:
            groups[group] = [sessions, bad, total]
        else:
            cell[0] += sessions
            cell[1] += bad
            cell[2] += total

    def leave_out(self, cause: LeftOut, reports: int = 1) -> None:
        self.add(signals.LEFT_OUT_PREFIX + cause, (False, 0, False), reports, 0, 0)

    def sessions(self, signal: str = ERRORS) -> tuple[int, int]:
        """Returns the sessions on stable and on the canary that have the signal."""
        stable, canary = self._sums(signal, 0)
        return int(stable), int(canary)

    def bad(self, signal: str = ERRORS) -> tuple[int, int]:
        stable, canary = self._sums(signal, 1)
        return int(stable), int(canary)

    def mean(self, signal: str, canary: bool) -> float | None:
        sessions = self.sessions(signal)[canary]
        # Rounding hides the last bits of the sum, which depend on the order of the reports.
        return float(f"{self._sums(signal, 2)[canary] / sessions:.9g}") if sessions else None

    def split(self, signal: str, *, bad: bool = False, failed: bool | None = None) -> Split:
        """Returns the sessions, or the bad ones, by their chance of the canary and their arm."""
        found: Split = {}
        for (canary, share, had_error), cell in self.cells.get(signal, {}).items():
            if cell[bad] and failed in (None, had_error):
                found.setdefault(share / BUCKETS, [0, 0])[canary] += cell[bad]
        return found

    def with_prefix(self, prefix: str) -> dict[str, int]:
        """Returns how many sessions have each signal with this prefix, by the rest of its name."""
        names = (each for each in sorted(self.cells) if each.startswith(prefix))
        found = {each.removeprefix(prefix): sum(self.sessions(each)) for each in names}
        return {name: count for name, count in found.items() if count}

    def _sums(self, signal: str, column: int) -> list[float]:
        sums = [0.0, 0.0]
        for group, cell in self.cells.get(signal, {}).items():
            sums[group[0]] += cell[column]
        return sums


class ArmEvent(NamedTuple):
    """An event, and the arm that it is about."""

    event: CallEvent | FeedbackEvent | MeasureEvent
    canary: bool | None = None  # None: a measure, which takes the arm of the session's calls
    share: int = 0  # the canary's share in buckets when the session began; all of them in a watch


class Calls(Struct, array_like=True, gc=False):
    """What one token has reported of a session's calls and feedback."""

    token: str
    canary: bool
    share: int
    last_at: float
    flags: set[str]
    durations: dict[str, int]  # calls by their time to three digits, which bounds a long session
    judged: set[str]  # the signals whose value has gone into its test

    @property
    def is_watched(self) -> bool:
        return self.share == BUCKETS

    @property
    def host_problem(self) -> str | None:
        for flag in self.flags:
            if flag.startswith(signals.HOST_PREFIX):
                return flag.removeprefix(signals.HOST_PREFIX)
        return None

    @property
    def median_ms(self) -> float:
        if len(self.durations) == 1:
            return float(next(iter(self.durations)))
        ordered, half = sorted(self.durations, key=float), sum(self.durations.values()) / 2
        so_far = accumulate(self.durations[each] for each in ordered)
        return float(next(each for each, n in zip(ordered, so_far, strict=True) if n >= half))

    def add(self, event: CallEvent | FeedbackEvent) -> None:
        if isinstance(event, FeedbackEvent):
            if not event.good:
                self.flags.add(signals.FEEDBACK)
            return
        if event.host_problem:
            self.flags.add(signals.HOST_PREFIX + event.host_problem)
            return
        ended = outcome(event.status, event.error_code)
        # A release that cannot run has failed, as has one whose circuit breaker is open.
        if ended in ("error", "not_run") or event.workflow == "error":
            self.flags.add(ERRORS)
        if "refusal" in (ended, event.workflow):
            self.flags.add(signals.REFUSALS)
        if event.assertion_failed or event.workflow == "assertion":
            self.flags.add(signals.ASSERTIONS)
        if event.observed == "use":
            self.flags.add(signals.USE_ONLY)
        if event.duration_ms is not None and ended != "not_run":
            rounded = f"{round(event.duration_ms, 1):.3g}"
            self.durations[rounded] = self.durations.get(rounded, 0) + 1


def is_evidence(event: CallEvent) -> bool:
    """Returns whether a call says anything about the version. One that a rule stopped does not."""
    return event.error_code == "UNAVAILABLE" or outcome(event.status, event.error_code) != "not_run"


class ReportedValues(Struct, array_like=True, gc=False):
    """What one token has reported of one measure in a session."""

    signal: str
    token: str
    canary: bool | None  # the arm whose version the reports named, if they named one
    last_at: float
    count: int = 0
    total: int = 0
    numbers: int = 0  # the reports that were not true or false
    zeros: int = 0  # the reports of 0 or false
    judge: str | None = None  # the id of the plan's judge, if the reports are its results

    def merged(self, other: "ReportedValues") -> "ReportedValues":
        return ReportedValues(
            self.signal,
            self.token,
            self.canary,
            max(self.last_at, other.last_at),
            self.count + other.count,
            self.total + other.total,
            self.numbers + other.numbers,
            self.zeros + other.zeros,
        )

    def value(self, measure: Measure | None) -> float:
        if measure and measure.per_session == "sum":
            return self.total / _SCALE
        if measure and measure.better and not self.numbers:  # the worse of true and false
            return float(not self.zeros if measure.better == "higher" else self.zeros < self.count)
        return self.total / (self.count * _SCALE)

    def is_failure(self, measure: Measure | None) -> bool:
        """Returns whether a report said that something went wrong, and not only how much."""
        if not (measure and measure.better):
            return False
        if measure.better == "higher":
            return self.zeros > 0
        return self.zeros < self.count and (not self.numbers or measure.name == "tool_errors")


def failures(calls: Calls, values: Mapping[str, ReportedValues], measures: Measures) -> list[str]:
    """Returns the signals that went wrong in one session."""
    raised = [flag for flag in signals.FLAGS if flag in calls.flags and not calls.host_problem]
    return raised + [s for s, each in values.items() if each.is_failure(measures.get(s))]


def badness(failed: Iterable[str]) -> int:
    """Adds up a session's failures. Those that good sessions often have too count half."""
    return sum(1 if signal in _MILD else 2 for signal in failed)


class JudgedValue(Struct, array_like=True, frozen=True, gc=False):
    """A session's value of one signal, as its test takes it."""

    value: float
    canary: bool
    share: int
    failed: bool  # the session had an error
    is_failure: bool = False
    sessions: int = 1  # the simulator lets one session stand for many that are alike


class SessionEvidence(Struct, array_like=True, gc=False):
    """All that was reported under one session id, in one rollout.

    Each token that made calls has a session of its own. A token that only reports measures is a
    judge, and speaks of the first of those sessions.
    """

    calls: list[Calls] = []
    values: list[ReportedValues] = []
    due_at: float | None = None  # when the controller must next look at it

    def add(
        self,
        token: str,
        reports: Iterable[ArmEvent],
        measures: Measures,
        counts: Counts,
        now: float,
    ) -> bool:
        """Adds reports, and counts the difference. Returns whether any of it counts at once."""
        before = self.count(counts, measures, -1)
        for event, canary, share in reports:
            if isinstance(event, MeasureEvent):
                self._add_measure(token, event, canary, now)
                self._note_if_late(token, event, counts)
                continue
            if (calls := self.calls_of(token)) is None:
                calls = Calls(token, bool(canary), share, now, set(), {}, set())
                self.calls.append(calls)
            if calls.canary == canary:
                calls.add(event)
                calls.last_at = now
            else:  # the session expired, and its id came back on the other arm
                counts.leave_out("other_version")
        return self.count(counts, measures, 1) != before

    def calls_of(self, token: str) -> Calls | None:
        for calls in self.calls:
            if calls.token == token:
                return calls
        return None

    def sessions(self) -> list[tuple[Calls, dict[str, ReportedValues]]]:
        """Returns each session's calls, with its measures by signal."""
        found: list[tuple[Calls, dict[str, ReportedValues]]] = [(c, {}) for c in self.calls]
        for each in self.values:
            subject = self._subject_of(each.token)
            if subject and subject.host_problem:  # a judge would blame the version for the host
                continue
            for calls, by_signal in found:
                if calls is subject and each.canary in (None, calls.canary):
                    other = by_signal.get(each.signal)
                    by_signal[each.signal] = other.merged(each) if other else each
        return found

    def count(self, counts: Counts, measures: Measures, times: int) -> int:
        """Adds the sessions to the counts, or with -1 takes them out.

        Returns how many things in them count at once: what is bad, and in a watch each session.
        """
        at_once = 0
        for calls, values in self.sessions():
            failed, prefix = ERRORS in calls.flags, signals.WATCH_PREFIX * calls.is_watched
            group = calls.canary, calls.share, failed
            counts.add(prefix + ERRORS, group, times, times * failed, 0)
            for flag in calls.flags:
                if flag != ERRORS and not (flag == signals.FEEDBACK and calls.host_problem):
                    counts.add(prefix + flag, group, times, times, 0)
                at_once += flag in signals.FLAGS or flag.startswith(signals.HOST_PREFIX)
            if calls.durations:
                counts.add(prefix + LATENCY, group, times, 0, times * calls.median_ms)
            for signal, each in values.items():
                measure = measures.get(signal)
                bad = each.is_failure(measure)
                counts.add(prefix + signal, group, times, times * bad, times * each.value(measure))
                at_once += bad
            at_once += calls.is_watched
        for each in self.values:
            subject = self._subject_of(each.token)
            if subject is None or each.canary not in (None, subject.canary):
                counts.leave_out("no_call", times * each.count)
        return at_once

    def schedule(self, measures: Measures, window_s: float, now: float, *, at_once: bool) -> None:
        """Sets `due_at` to the time at which the next signal goes quiet."""
        if at_once or (self.due_at is not None and self.due_at <= now):
            self.due_at = now
            return
        waiting = [each[3] for each in self._waiting(measures)]
        self.due_at = min(waiting) + window_s if waiting else None

    def judge(
        self, measures: Measures, window_s: float, now: float, counts: Counts, times: int = 1
    ) -> Iterator[tuple[str, JudgedValue]]:
        """Yields the value of each signal that has gone quiet, once and for all. Sets `due_at`."""
        self.due_at = None
        for calls, signal, values, last_at in self._waiting(measures):
            if (quiet_at := last_at + window_s) > now:
                self.due_at = min(quiet_at, self.due_at or quiet_at)
                continue
            calls.judged.add(signal)
            group = calls.canary, calls.share, ERRORS in calls.flags
            if values:
                measure = measures[signal]
                value, is_failure = values.value(measure), values.is_failure(measure)
                yield signal, JudgedValue(value, *group, is_failure, times)
            elif signal == LATENCY:
                yield signal, JudgedValue(calls.median_ms, *group, False, times)
            elif not calls.host_problem:
                calls.flags.add(FINISHED)
                prefix = signals.WATCH_PREFIX * calls.is_watched
                counts.add(prefix + FINISHED, group, times, times, 0)

    def forget_judgement(self) -> None:
        """Lets every value go into a new test."""
        for calls in self.calls:
            calls.judged &= {FINISHED}
            calls.flags = {f for f in calls.flags if not f.startswith(signals.LATER_PREFIX)}

    def discard(self, token: str) -> bool:
        """Removes what a token reported, and returns whether there was anything."""
        before = len(self.calls) + len(self.values)
        self.calls = [each for each in self.calls if each.token != token]
        self.values = [each for each in self.values if each.token != token]
        return len(self.calls) + len(self.values) < before

    def keep_only_judge(self, judge: str | None) -> None:
        """Removes the results of the plan's earlier judges, which tested something else."""
        self.values = [each for each in self.values if each.judge in (None, judge)]

    def _waiting(
        self, measures: Measures
    ) -> Iterator[tuple[Calls, str, ReportedValues | None, float]]:
        """Yields each signal that has not been judged, with the time of its last report."""
        for calls, values in self.sessions():
            if FINISHED not in calls.judged:
                yield calls, FINISHED, None, calls.last_at
            if calls.durations and LATENCY not in calls.judged:
                yield calls, LATENCY, None, calls.last_at
            for signal, each in values.items():
                if signal not in calls.judged and signal in measures and measures[signal].better:
                    yield calls, signal, each, each.last_at

    def _subject_of(self, token: str) -> Calls | None:
        """Returns the session that a token's measures are about."""
        if len(self.calls) == 1:
            return self.calls[0]
        return self.calls_of(token) or next(iter(self.calls), None)

    def _note_if_late(self, token: str, event: MeasureEvent, counts: Counts) -> None:
        calls = self._subject_of(token)
        if calls and calls.judged:
            late = calls.judged.intersection(signals.MEASURE_PREFIX + name for name in event.values)
            calls.flags.update(signals.LATER_PREFIX + signal for signal in late)
            if late:
                counts.leave_out("late")

    def _add_measure(
        self, token: str, event: MeasureEvent, canary: bool | None, now: float
    ) -> None:
        for name, value in event.values.items():
            signal = signals.MEASURE_PREFIX + name
            for each in self.values:
                is_same_source = each.token == token and each.judge == event.judge
                if each.signal == signal and is_same_source and each.canary == canary:
                    break
            else:
                each = ReportedValues(signal, token, canary, now, judge=event.judge)
                self.values.append(each)
            each.last_at = now
            each.count += 1
            each.total += round(value * _SCALE)
            each.numbers += not isinstance(value, bool)
            each.zeros += not value
