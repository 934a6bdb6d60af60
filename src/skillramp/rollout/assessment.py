"""One assessment of a rollout, with a row for each signal.

The controller decides from it, and the status, the page and the metrics show it.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from skillramp.core.reasons import Reason, joined, reason
from skillramp.rollout import signals, statistics
from skillramp.rollout.evidence import Counts
from skillramp.rollout.scores import (
    FEWER,
    MORE,
    Scores,
    at_chances,
    flag_floor,
    flag_scores,
    good_shares,
    share_evidence,
)
from skillramp.rollout.signals import ERRORS, FINISHED, FLAGS, LATENCY, MEASURE_PREFIX
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import Split, harm, mean_score, safety
from skillramp.rollout.watch import WatchTest

ERRORS_LIMIT = 25
GUARD_LIMIT = 100
_LIMITS = dict.fromkeys((*FLAGS, LATENCY), GUARD_LIMIT) | {ERRORS: ERRORS_LIMIT}
DOUBT_LIMIT = 3  # a guard with this much evidence holds promotion
SAFETY_LIMIT = 20

# The check on shares stops the guards, so it must be much harder to trip than they are.
SHARE_LIMIT = 1000

_FAILURES_ALONE_LIMIT = 20
_FEW_SUCCESSES = 10
_FAR = 10**8
# An arm with few sessions is taken to be much like the whole.
_PRIOR_SESSIONS = 20


class Guard(NamedTuple):
    """The evidence that the canary is worse in one signal."""

    evidence: float
    limit: int
    sessions: Literal["all", "recent", "lifetime"] = "all"  # those that the evidence comes from


def _weight(guard: Guard) -> tuple[bool, bool, float]:
    """Orders guards by how much they matter."""
    evidence, limit, _ = guard
    return evidence >= limit, evidence >= DOUBT_LIMIT, evidence / limit


@dataclass(frozen=True)
class Assessment:
    rollout: Rollout
    counts: Counts
    scores: Scores

    @cached_property
    def guards(self) -> dict[str, Guard]:
        """A row for each flag, for latency, and for each measure that is named or has come."""
        rollout, by_signal = self.rollout, self.rollout.plan.measures_by_signal()
        present = self.counts.cells.keys() | {each.signal for each in rollout.plan.measures}
        present |= {name.partition(" ")[0] for name in rollout.earlier_scores}
        measures = [s for s in by_signal if s in present and s != LATENCY and by_signal[s].better]
        # The measures share one chance of a false alarm, so more of them need more evidence each.
        limits = _LIMITS | dict.fromkeys(measures, GUARD_LIMIT * (1 + len(measures)))
        return {signal: self._guard(signal, limit) for signal, limit in limits.items()}

    @property
    def crossed(self) -> str | None:
        """A signal whose guard is at its limit. Errors come first: they may cause the rest."""
        return next((s for s, guard in self.guards.items() if guard.evidence >= guard.limit), None)

    @property
    def worst(self) -> str:
        """The signal whose guard matters most."""
        return self.crossed or max(self.guards, key=lambda s: _weight(self.guards[s]))

    @cached_property
    def safety(self) -> dict[str, float]:
        """The evidence of safety in errors, and in each measure that the plan names."""
        found = {ERRORS: safety(*self._finished(), self.rollout.plan.margin)}
        for signal in (each.signal for each in self.rollout.plan.measures if each.better):
            test = self.scores.values.get(signal)
            found[signal] = mean_score(test.scores["safety"]) if test and test.scores else 1
        return found

    @property
    def watch(self) -> dict[str, WatchTest]:
        """Each watched signal's test that is nearest to its limit."""
        tests = self.scores.watch.tests if self.scores.watch else ()
        used = (t for t in tests if t.signal in FLAGS or self._has(signals.WATCH_PREFIX + t.signal))
        return {t.signal: t for t in sorted(used, key=lambda t: t.evidence / t.limit)}

    @property
    def too_many_canary_sessions(self) -> float:
        return share_evidence(self.counts, MORE)

    @property
    def too_few_canary_sessions(self) -> float:
        return share_evidence(self.counts, FEWER)

    def unjudged_measure(self) -> str | None:
        """Returns a measure of which far more reports wait out their window than calls do."""
        counts = self.counts
        finished = counts.sessions(FINISHED)[1] / max(counts.sessions()[1], 1)
        for signal in (each for each in self.guards if each.startswith(MEASURE_PREFIX)):
            test = self.scores.values.get(signal)
            judged = test.canary_values + sum(v.canary for v in test.unscored) if test else 0
            if judged < 0.8 * finished * counts.sessions(signal)[1]:
                return signal.removeprefix(MEASURE_PREFIX)
        return None

    def tests(self) -> dict[str, tuple[float, int]]:
        """Returns each test's evidence and limit, under the name that users see."""
        found = {signal: guard[:2] for signal, guard in self.guards.items()}
        for signal, evidence in self.safety.items():
            name = "safety" if signal == ERRORS else f"safety:{signal.removeprefix(MEASURE_PREFIX)}"
            found[name] = evidence, SAFETY_LIMIT
        watched = sorted(self.watch.items())
        return found | {signals.WATCH_PREFIX + s: (t.evidence, t.limit) for s, t in watched}

    def bad_sessions(self, canary: bool, prefix: str = "") -> dict[str, int]:
        """Returns one arm's sessions with each flag, and with a failure in each guarded measure."""
        counted = (signal for signal in self.guards if signal != LATENCY)
        return {signal: self.counts.bad(prefix + signal)[canary] for signal in counted}

    def shares(self) -> tuple[float, float] | None:
        """Returns the canary's requested and observed share of reporting sessions, in percent."""
        if not (sessions := sum(self.counts.sessions())):
            return None
        requested = sum(p * sum(pair) for p, pair in self.counts.split(ERRORS).items())
        return 100 * requested / sessions, 100 * self.counts.sessions()[1] / sessions

    @cached_property
    def lifetime_scores(self) -> dict[str, list[float]]:
        """The scores of all the version's comparisons, for a re-check to go on with."""
        earlier = self.rollout.earlier_scores
        found = dict(earlier)
        for signal in (*FLAGS, *self.rollout.plan.measures_by_signal()):
            for name, scores in self._of_values(signal).items():
                found[name] = statistics.added(earlier.get(name), scores)
            if signal in FLAGS or self._reports_failures_alone(signal):
                for name, scores in flag_scores(self.counts, signal).items():
                    found[name] = statistics.added(flag_floor(earlier, name), scores)
        return found

    def sessions_needed(self) -> int | None:
        """Returns how many more sessions prove safety, if each arm goes on failing as it has.

        It returns None if no number would be enough.
        """
        plan = self.rollout.plan
        p = (
            max(self.rollout.percent, 0 if self.rollout.is_recheck else plan.steps[-1].percent)
            / 100
        )
        failures, sessions = self.counts.bad(), self.counts.sessions()
        pooled = sum(failures) / max(sum(sessions), 1)
        rates = [
            (bad + _PRIOR_SESSIONS * pooled) / (total + _PRIOR_SESSIONS)
            for bad, total in zip(failures, sessions, strict=True)
        ]

        def is_enough(more: int) -> bool:
            finished, failed = self._finished()
            for seen, (of_stable, of_canary) in ((finished, [1.0, 1.0]), (failed, rates)):
                to_come = [more * (1 - p) * of_stable, more * p * of_canary]
                seen[p] = statistics.added(seen.get(p), to_come)
            return safety(finished, failed, plan.margin) >= SAFETY_LIMIT

        needed = 0 if is_enough(0) else bisect_left(range(_FAR), True, key=is_enough)
        return needed if needed < _FAR else None

    def compare(self, signal: str = ERRORS) -> Reason:
        """Returns how the canary and stable did in one signal."""
        counts, version, measure = (
            self.counts,
            self.rollout.stable,
            signal.removeprefix(MEASURE_PREFIX),
        )
        if signal in FLAGS:
            rates = _rates(counts.bad(signal), counts.sessions())
            return reason(f"compare_{signal}", version=version, **rates)
        sessions, bad = counts.sessions(signal), counts.bad(signal)
        about = {"measure": measure, "version": version}
        if any(bad) and (bad == sessions or self._reports_failures_alone(signal)):
            return reason("compare_measure_failures", **about, **_rates(bad, counts.sessions()))
        means = counts.mean(signal, False), counts.mean(signal, True)
        is_higher = self.rollout.plan.measures_by_signal()[signal].better == "higher"
        true = (n - some if is_higher else some for n, some in zip(sessions, bad, strict=True))
        if signal != LATENCY and all(
            abs((mean or 0) * n - t) < 0.01
            for mean, n, t in zip(means, sessions, true, strict=True)
        ):
            worse = "false" if is_higher else "true"
            return reason("compare_measure_rate", worse=worse, **about, **_rates(bad, sessions))
        figures = {"stable": sessions[0], "canary": sessions[1], **about}
        code = "compare_call_time" if signal == LATENCY else "compare_measure_mean"
        return reason(code, stable_mean=means[0], canary_mean=means[1], **figures)

    def explain(self, signal: str) -> Reason:
        """Returns both arms' figures for a guard, and its evidence against its limit."""
        guard, measure = self.guards[signal], signal.removeprefix(MEASURE_PREFIX)
        found = {"evidence": guard.evidence, "limit": guard.limit}
        because = self.rollout.rechecked_because
        if because and guard.sessions == "lifetime" and not any(self.counts.sessions()):
            return because
        earlier = reason("with_earlier_sessions", why=because)
        return joined(
            self.compare(signal) if any(self.counts.sessions()) else None,
            {"recent": reason("recent_harm"), "lifetime": earlier}.get(guard.sessions),
            reason(f"evidence_{signal}", **found)
            if measure == signal
            else reason("evidence_measure", measure=measure, **found),
        )

    def explain_alarm(self, signal: str) -> Reason:
        test, measures = self.watch[signal], self.rollout.plan.measures_by_signal()
        figures = _rates(
            (test.earlier_bad, test.latest[1]), (test.earlier_sessions, test.latest[0])
        )
        name = signal.removeprefix(MEASURE_PREFIX)
        if signal in FLAGS:
            what = reason(f"were_bad_{signal}")
        elif test.cut is None:
            what = reason("were_failures", measure=name)
        else:
            code = "were_below" if measures[signal].better == "higher" else "were_above"
            what = reason(code, measure=name, cut=measures[signal].sign * test.cut + 0.0)
        version = self.rollout.canary if test.is_against_itself else self.rollout.stable
        return reason("alarm", what=what, version=version, **figures)

    def _guard(self, signal: str, limit: int) -> Guard:
        """Returns the strongest of the signal's tests."""
        found = []
        if self.rollout.is_recheck:
            # The first canary has used most of the chance of a false alarm that errors may have.
            limit = max(limit, GUARD_LIMIT)
            found = self._over_lifetime(signal, limit)
            # Its own sessions need more, since a version may have several re-checks.
            limit *= 2
        if signal in FLAGS:
            found += self._by_bad_sessions(signal, limit)
        else:
            found += self._by_values(signal, limit)
        if signal.startswith(MEASURE_PREFIX):
            found += self._by_failures(signal, limit) + self._by_cost(signal, limit)
        return max(found, key=_weight) if found else Guard(1, limit)

    def _over_lifetime(self, signal: str, limit: int) -> list[Guard]:
        found = []
        for kind in (signal, f"{signal} flag"):
            tests = (self.lifetime_scores.get(f"{kind} {each}") for each in ("own", "with_errors"))
            if scores := [each for each in tests if each]:
                found.append(Guard(min(map(mean_score, scores)), limit, "lifetime"))
        return found

    def _by_bad_sessions(self, signal: str, limit: int) -> list[Guard]:
        if signal not in self.counts.cells or not (tests := flag_scores(self.counts, signal)):
            return []
        floors = [flag_floor(self.scores.floors, name) for name in tests]
        return _read(list(tests.values()), floors, sum(self.counts.bad(signal)), limit)

    def _by_values(self, signal: str, limit: int) -> list[Guard]:
        test = self.scores.values.get(signal)
        if not (test and test.scores):
            return []
        own = _read([test.scores["own"]], [test.floor("own")], test.blocks, limit)
        # The test with errors excuses a canary only where it mends stable's failures.
        if max(own).evidence <= 1 or not self._stable_fails_more:
            return own
        names = ("own", "with_errors")
        return _read([test.scores[n] for n in names], [*map(test.floor, names)], test.blocks, limit)

    def _by_failures(self, signal: str, limit: int) -> list[Guard]:
        """Tests a judge that reports so few successes that their ranks have little to say.

        More failures on the canary may then mean harm, or that it is sampled more. That is doubt,
        until the successes tell which, or it is clear that there are next to none.
        """
        failures, reports = sum(self.counts.bad(signal)), sum(self.counts.sessions(signal))
        if 2 * failures <= reports:
            return []
        found = []
        if reports - failures < _FEW_SUCCESSES:
            bad = at_chances(self.counts.split(signal, bad=True), good_shares(self.counts, signal))
            found.append(Guard(min(harm(bad), DOUBT_LIMIT), limit))
        if self._reports_failures_alone(signal):
            # Each success changes the chances, and so the scores, which is no recent harm.
            found += self._by_bad_sessions(signal, limit)[: None if failures == reports else 1]
        return found

    def _by_cost(self, signal: str, limit: int) -> list[Guard]:
        """Tests two causes of a mean beyond the tolerance that ranks are slow or unable to see."""
        measure = self.rollout.plan.measures_by_signal()[signal]
        stable, canary = self.counts.mean(signal, False), self.counts.mean(signal, True)
        if measure.better != "lower" or stable is None or canary is None:
            return []
        found, test = [], self.scores.values.get(signal)
        # Two extreme sessions are no proof, but where they double the mean they are doubt.
        is_doubled = canary > 2 * (1 + measure.tolerance) * stable > 0
        if is_doubled and test and test.extreme >= DOUBT_LIMIT and not self._stable_fails_more:
            found.append(Guard(DOUBT_LIMIT, limit))
        # Turns that came after their session was judged are in no value.
        later = self.counts.split(signals.LATER_PREFIX + signal)
        if later and measure.per_session == "sum" and canary > (1 + measure.tolerance) * stable:
            shares = {p: round(n[1] / sum(n), 2) for p, n in self.counts.split(signal).items()}
            found.append(Guard(harm(at_chances(later, shares)), limit))
        return found

    def _of_values(self, signal: str) -> dict[str, list[float]]:
        test = self.scores.values.get(signal)
        return (
            {f"{signal} {n}": test.scores[n] for n in ("own", "with_errors")}
            if test and test.scores
            else {}
        )

    def _reports_failures_alone(self, signal: str) -> bool:
        if not (failures := sum(self.counts.bad(signal))):
            return False
        others = sum(self.counts.sessions(signal)) - failures
        return statistics.failures_alone(failures, others) >= _FAILURES_ALONE_LIMIT

    @cached_property
    def _stable_fails_more(self) -> bool:
        failed = self.counts.split(ERRORS, bad=True)
        return harm({1 - p: pair[::-1] for p, pair in failed.items()}) > 1

    def _has(self, signal: str) -> bool:
        return signal in self.counts.cells and any(self.counts.sessions(signal))

    def _finished(self) -> tuple[Split, Split]:
        """Returns the sessions that have finished, and those of them that failed."""
        return self.counts.split(FINISHED), self.counts.split(FINISHED, failed=True)


def _read(
    tests: list[list[float]], floors: list[list[float]], restarts: int, limit: int
) -> list[Guard]:
    """Returns these tests' lowest evidence, from all sessions and from the recent ones."""
    found = [Guard(min(map(mean_score, tests)), limit)]
    recent = limit * min(map(statistics.recent_harm, tests, floors, [restarts] * len(tests)))
    # That test starts just above zero, and only takes over once it has something to say.
    return [*found, Guard(recent, limit, "recent")] if recent > 1 else found


def failures_needed(percent: float) -> int:
    """Returns the fewest failed sessions that roll back a canary at this percent."""
    p = percent / 100
    return bisect_left(range(_FAR), True, key=lambda n: harm({p: [0, n]}) >= ERRORS_LIMIT)


def _rates(bad: tuple[int, int], sessions: tuple[int, int]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for arm, part, whole in zip(("stable", "canary"), bad, sessions, strict=True):
        found |= {arm: whole, f"{arm}_bad": part, f"{arm}_rate": part / whole if whole else None}
    return found
