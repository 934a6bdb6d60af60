"""What a rollout's tests remember from tick to tick, and how newly finished sessions add to it."""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from skillramp.core.assign import BUCKETS
from skillramp.rollout import signals, statistics
from skillramp.rollout.evidence import (
    Calls,
    Counts,
    JudgedValue,
    Measures,
    ReportedValues,
    SessionEvidence,
)
from skillramp.rollout.ranked_values import EMPTY_BLOCK, ValueTest
from skillramp.rollout.signals import ERRORS, FINISHED, FLAGS, HOST_PREFIX
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import Split
from skillramp.rollout.watch import Watch

MANY_TOKENS = 3
MORE, FEWER = (1.25, 1.5, 2, 3), (0.8, 0.5, 0.25, 0.01)
_SHARE_MIN_SESSIONS = 50
_CLEAN_SESSIONS = 20
_BLAMED = "blamed"  # among a session's judged signals, once it has counted for its token

Blocks = dict[str, statistics.Column]  # each signal's open block


class HostProblem(Struct):
    cause: str
    canary: bool
    at: float
    to_clear: int  # the sessions that must run in a row. Healthy hosts may share the token.


class Scores(Struct):
    values: dict[str, ValueTest] = {}  # by signal
    floors: dict[str, list[float]] = {}  # the lowest that each of `flag_scores` has been
    watch: Watch | None = None
    host_problems: dict[str, HostProblem] = {}  # by token, until later sessions have run there
    tokens: set[str] = set()  # the first few that reported
    bad_by_token: dict[str, int] = {}  # the canary's bad sessions

    @property
    def has_unscored_values(self) -> bool:
        return any(test.unscored for test in self.values.values())

    def score_values(self, measures: Measures, blocks: Blocks) -> None:
        for signal, test in self.values.items():
            if test.unscored:
                blocks[signal] = test.score(measures[signal], blocks.get(signal, EMPTY_BLOCK))


class Judging:
    """Takes the sessions that are due at one tick into a rollout's scores."""

    def __init__(self, rollout: Rollout, scores: Scores, counts: Counts) -> None:
        """The sessions that finish are added to `counts`."""
        self._rollout, self.scores, self._counts = rollout, scores, counts
        self._measures, self._window_s = rollout.plan.measures_by_signal(), rollout.plan.window_s
        self._new: defaultdict[str, list[JudgedValue]] = defaultdict(list)
        self.has_flags = False  # whether `update_flags` has anything to do

    def take(self, session: SessionEvidence, now: float, times: int = 1) -> None:
        if now < self._rollout.settled_at:  # agents get time to send what an outage kept back
            session.due_at = self._rollout.settled_at
        else:
            judged = session.judge(self._measures, self._window_s, now, self._counts, times)
            for signal, value in judged:
                self._new[signal].append(value)
        for calls, values in session.sessions():
            self._note_host(calls)
            self._note_bad(calls, values)

    def update_values(self) -> None:
        """Hands the values of the sessions taken so far to their tests, for `score_values`."""
        for signal, new in self._new.items():
            measure = self._measures[signal]
            if compared := [each for each in new if each.share < BUCKETS]:
                self.scores.values.setdefault(signal, ValueTest()).unscored += compared
            if self.scores.watch:
                self.scores.watch.add_values(signal, measure, new)
        self._new.clear()

    def update_flags(self, counts: Counts) -> None:
        """Takes in the flags. `counts` are those of the whole rollout."""
        if self.scores.watch:
            self.scores.watch.add_flags(counts)
        # While the canary's reports lag behind stable's, it only seems to be doing well.
        if share_evidence(counts, FEWER) >= 20:
            return
        floors = self.scores.floors
        for signal in (*FLAGS, *self._measures):
            for name, found in flag_scores(counts, signal).items():
                floors[name] = list(map(min, flag_floor(floors, name), found))

    def _note_host(self, calls: Calls) -> None:
        problems = self.scores.host_problems
        known, cause = problems.get(calls.token), calls.host_problem
        if HOST_PREFIX in calls.judged:
            return
        if cause:
            calls.judged.add(HOST_PREFIX)
            at = max(calls.last_at, known.at if known else 0)
            to_clear = min(2 + (known.to_clear if known else 0), _CLEAN_SESSIONS)
            problems[calls.token] = HostProblem(cause, calls.canary, at, to_clear)
        elif (
            known
            and known.canary == calls.canary
            and FINISHED in calls.flags
            and known.at < calls.last_at
        ):
            calls.judged.add(HOST_PREFIX)
            known.to_clear -= 1
            if not known.to_clear:
                del problems[calls.token]

    def _note_bad(self, calls: Calls, values: Mapping[str, ReportedValues]) -> None:
        scores = self.scores
        if len(scores.tokens) < MANY_TOKENS:
            scores.tokens.add(calls.token)
        by = [calls.token] if calls.flags and not calls.flags.isdisjoint(FLAGS) else []
        by += [v.token for s, v in values.items() if v.is_failure(self._measures.get(s))]
        self.has_flags |= bool(by) or calls.is_watched
        if by and calls.canary and not calls.is_watched and _BLAMED not in calls.judged:
            calls.judged.add(_BLAMED)
            scores.bad_by_token[by[0]] = scores.bad_by_token.get(by[0], 0) + 1


def flag_scores(counts: Counts, signal: str) -> dict[str, list[float]]:
    """Returns the harm tests of a flag, or of a measure's failures. A signal without any has none.

    One test takes the signal's bad sessions, and the other also those that had an error. The lower
    counts: a fix may be refused where stable crashed, and no guard takes the blame for errors.
    """
    if not (bad := counts.split(signal, bad=True)):
        return {}
    tests = {f"{signal} flag own": bad}
    if signal != ERRORS:
        both = counts.split(ERRORS, bad=True)
        for p, pair in counts.split(signal, bad=True, failed=False).items():
            both[p] = statistics.added(both.get(p), pair)
        tests[f"{signal} flag with_errors"] = both
    if signal.startswith(signals.MEASURE_PREFIX):
        chances = good_shares(counts, signal, errors=2)
        tests = {name: at_chances(split, chances) for name, split in tests.items()}
    return {name: statistics.harm_scores(split) for name, split in tests.items()}


def flag_floor(floors: Mapping[str, list[float]], name: str) -> list[float]:
    """Until a signal's first bad session, its test with errors was the test of errors."""
    earlier = floors.get(f"{ERRORS} flag own") if name.endswith("with_errors") else None
    return floors.get(name) or earlier or [0.0] * len(statistics.RATIOS)


def good_shares(counts: Counts, signal: str, errors: float = 0) -> dict[float, float]:
    """Returns a higher chance of the canary where the good reports show that it is sampled more.

    With `errors`, it is the highest chance that is within so many standard errors (Wilson).
    """
    reports, bad, chances = counts.split(signal), counts.split(signal, bad=True), {}
    for p, (stable, canary) in reports.items() if reports != bad else ():
        stable_bad, canary_bad = bad.get(p, (0, 0))
        good, on_canary = stable + canary - stable_bad - canary_bad, canary - canary_bad
        seen = (on_canary + p) / (good + 1)
        if errors:
            spread = errors * math.sqrt(good * seen * (1 - seen) + errors**2 / 4)
            seen = min((on_canary + errors**2 / 2 + spread) / (good + errors**2), 1)
        chances[p] = max(p, round(seen, 2))
    return chances


def share_evidence(counts: Counts, ratios: tuple[float, ...]) -> float:
    """Returns the evidence that the canary has `MORE` or `FEWER` sessions than it was given."""
    is_enough = sum(counts.sessions()) >= _SHARE_MIN_SESSIONS
    return statistics.harm(counts.split(ERRORS), ratios) if is_enough else 1


def at_chances(split: Split, chances: Mapping[float, float]) -> Split:
    found: Split = {}
    for p, pair in split.items():
        chance = chances.get(p, p)
        found[chance] = statistics.added(found.get(chance), pair)
    return found
