"""Computes each test's evidence from a rollout's counts, and puts it into words."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from skillramp.core.assign import BUCKETS
from skillramp.core.reasons import Reason, joined, reason
from skillramp.rollout import signals, statistics
from skillramp.rollout.signals import (
    BAD,
    BASELINE,
    ERRORS,
    FINISHED,
    GOOD,
    LATENCY,
    MEASURE_PREFIX,
    VERY_BAD,
    Signal,
)
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import harm, safety


class Cell(NamedTuple):
    """A group of sessions that are alike in one signal."""

    signal: str
    canary: bool
    share: int  # the canary's share in buckets, at the time that the session was placed
    level: int
    failed: bool  # whether the session had an error


@dataclass(frozen=True)
class Counts:
    cells: Mapping[Cell, int] = field(default_factory=dict)
    # The sum of the sessions' values of a measure, by signal and whether the arm is the canary.
    totals: Mapping[tuple[str, bool], float] = field(default_factory=dict)
    # The lowest that each test's scores have been at any tick. See `statistics.recent_harm`.
    floors: Mapping[str, list[float]] = field(default_factory=dict)

    @cached_property
    def by_signal(self) -> dict[str, list[tuple[Cell, int]]]:
        found = defaultdict(list)
        for cell, count in self.cells.items():
            if count:
                found[cell.signal].append((cell, count))
        return dict(found)

    @property
    def sessions(self) -> int:
        return sum(self.arms())

    def of(self, signal: str, at_least: int = BASELINE) -> list[tuple[Cell, int]]:
        return [each for each in self.by_signal.get(signal, ()) if each[0].level >= at_least]

    def arms(self, signal: str = ERRORS.name, at_least: int = BASELINE) -> tuple[int, int]:
        """Returns how many sessions on stable, and on the canary, have this level or a worse."""
        pairs = by_share(self.of(signal, at_least)).values()
        return sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)

    def measures(self) -> dict[str, str]:
        """Returns the signal of each measure that was reported, by the measure's name."""
        found = (each for each in sorted(self.by_signal) if each.startswith(MEASURE_PREFIX))
        return {signal.removeprefix(MEASURE_PREFIX): signal for signal in found}

    def mean(self, signal: str, canary: bool) -> float | None:
        sessions = self.arms(signal)[canary]
        # Rounding hides the last bits of the sum, which depend on the order of the reports.
        return float(f"{self.totals.get((signal, canary), 0) / sessions:.9g}") if sessions else None


def by_share(cells: Iterable[tuple[Cell, int]]) -> dict[int, list[int]]:
    """Returns, for each share, how many of the sessions were on stable and on the canary."""
    found: dict[int, list[int]] = {}
    for cell, count in cells:
        found.setdefault(cell.share, [0, 0])[cell.canary] += count
    return found


SAFETY_LIMIT = 20
DOUBT_LIMIT = 3  # a guard with this much evidence holds promotion
MEASURE_MARGIN = 0.05

# The check on shares stops the guards, so it must be much harder to trip than they are.
SHARE_LIMIT = 1000
SHARE_MIN_SESSIONS = 50
_MORE = (1.25, 1.5, 2, 3)
_FEWER = (0.8, 0.5, 0.25, 0.01)

_FAR = 10**8
# An arm with few sessions is taken to be much like the whole.
_PRIOR_SESSIONS = 20

_Cells = Iterable[tuple[Cell, int]]


@dataclass
class AnalysisResult:
    guards: dict[str, float] = field(default_factory=dict)  # a guard that is off is absent
    recent: set[str] = field(default_factory=set)  # guards whose evidence is from recent sessions
    safety: float = 1  # of the error rate
    measure_safety: dict[str, float] = field(default_factory=dict)
    too_many: float = 1  # evidence that more canary sessions report than its share explains
    too_few: float = 1
    floors: dict[str, list[float]] = field(default_factory=dict)  # for the next tick's `Counts`

    def safety_by_test(self) -> dict[str, float]:
        """Returns each safety test's evidence: `safety` for errors, `safety:NAME` for a measure."""
        measures = self.measure_safety.items()
        prefix = signals.MEASURE_PREFIX
        return {"safety": self.safety} | {
            f"safety:{n.removeprefix(prefix)}": v for n, v in measures
        }


def guard_limits(rollout: Rollout) -> dict[str, int]:
    """Returns the evidence at which each guard rolls back, by the name of its signal."""
    # The measures share one chance of a false alarm, so more of them need more evidence each.
    measures = rollout.plan.measures
    limits = {each.name: each.limit or 0 for each in signals.GUARDS}
    return limits | {
        m.signal: (signals.named(m.signal).limit or 0) * len(measures) for m in measures
    }


def read(rollout: Rollout, counts: Counts) -> AnalysisResult:
    result = AnalysisResult()
    for name, limit in guard_limits(rollout).items():
        if name != signals.LATENCY.name or rollout.cuts(name):
            _add_guard(result, counts, signals.named(name), limit)
    result.safety = safety(*_finished(counts), rollout.plan.margin)
    for measure in rollout.plan.measures:
        judged, bad = counts.of(measure.signal, GOOD), counts.of(measure.signal, VERY_BAD)
        # By the shares of those that report, or reports about stable alone would show safety.
        chances = {s: min(seen, 0.99) for s, seen in _observed_shares(judged).items()}
        found = safety(_split(judged, chances), _split(bad, chances), MEASURE_MARGIN)
        result.measure_safety[measure.signal] = found
    if counts.sessions >= SHARE_MIN_SESSIONS:
        everyone = _split(counts.of(ERRORS.name))
        result.too_many, result.too_few = harm(everyone, _MORE), harm(everyone, _FEWER)
    return result


def _add_guard(result: AnalysisResult, counts: Counts, signal: Signal, limit: int) -> None:
    """Adds the lower of two tests: on the signal's bad sessions, and on those and the failed ones.

    Without the second, the fix for a version that fails fast would be rolled back for being slower
    or dearer. Without the first, every guard would take the blame for errors.
    """
    judged = counts.of(signal.name, GOOD)
    if signal.is_flag and signal is not ERRORS and all(cell.level == GOOD for cell, _ in judged):
        # With no bad session of its own, its second test is the errors guard's.
        result.guards[signal.name] = 1
        of_errors = result.floors[f"{ERRORS.name} own {VERY_BAD}"]
        result.floors[f"{signal.name} with_errors {VERY_BAD}"] = of_errors
        result.floors[f"{signal.name} own {VERY_BAD}"] = [0] * len(of_errors)
        return
    failed = [e for e in (counts.of(ERRORS.name) if signal.is_flag else judged) if e[0].failed]
    chances = _chances(judged) if not signal.is_flag else {}
    levels = (VERY_BAD,) if signal.is_flag else (BAD, VERY_BAD)
    overall, recent = [], []
    for test in ("own",) if signal is ERRORS else ("own", "with_errors"):
        overall.append(0.0)
        recent.append(0.0)
        for level in levels:
            bad = [each for each in judged if each[0].level >= level]
            if test == "with_errors":
                bad = [each for each in bad if not each[0].failed] + failed
            name, scores = (
                f"{signal.name} {test} {level}",
                statistics.harm_scores(_split(bad, chances)),
            )
            result.floors[name] = floors = list(map(min, counts.floors.get(name, scores), scores))
            sessions = sum(count for _, count in bad)
            overall[-1] += statistics.mean_score(scores) / len(levels)
            recent[-1] += limit * statistics.recent_harm(scores, floors, sessions) / len(levels)
    # The recent test starts just above zero, and only takes over once it has something to say.
    if min(recent) > max(min(overall), 1):
        result.recent.add(signal.name)
    result.guards[signal.name] = min(recent if signal.name in result.recent else overall)


def _chances(judged: list[tuple[Cell, int]]) -> dict[int, float]:
    """Returns the chance that a bad session is on a sound canary, where not all sessions report.

    A judge may sample the canary more often, and the sessions that set the cuts are all stable's.
    Where only bad outcomes are ever reported, their shares are the evidence and are not corrected.
    """
    if all(cell.level > GOOD for cell, _ in judged) and not all(c.canary for c, _ in judged):
        return {}
    return {share: max(share / BUCKETS, seen) for share, seen in _observed_shares(judged).items()}


def _observed_shares(cells: _Cells) -> dict[int, float]:
    return {share: pair[1] / sum(pair) for share, pair in by_share(cells).items()}


def _split(cells: _Cells, chances: Mapping[int, float] | None = None) -> dict[float, list[float]]:
    """Returns the sessions on each arm by their chance of the canary, as the tests take them."""
    found: dict[float, list[float]] = {}
    for cell, count in cells:
        chance = chances[cell.share] if chances else cell.share / BUCKETS
        found.setdefault(chance, [0, 0])[cell.canary] += count
    return found


def _finished(counts: Counts) -> tuple[dict[float, list[float]], dict[float, list[float]]]:
    """Returns the sessions whose window has closed, and those of them that failed."""
    finished = counts.of(FINISHED.name)
    return _split(finished), _split(each for each in finished if each[0].failed)


def shares(counts: Counts) -> tuple[float, float] | None:
    """Returns the canary's requested and observed share of reporting sessions, in percent."""
    if not (sessions := counts.sessions):
        return None
    requested = sum(p * sum(pair) for p, pair in _split(counts.of(ERRORS.name)).items())
    return 100 * requested / sessions, 100 * counts.arms()[1] / sessions


def sessions_needed(rollout: Rollout, counts: Counts) -> int | None:
    """Returns how many more sessions must finish if each arm goes on failing as it has.

    It returns None if no number would be enough.
    """
    p = max(rollout.percent, rollout.plan.steps[-1].percent) / 100
    failures, sessions = counts.arms(ERRORS.name, BAD), counts.arms()
    pooled = sum(failures) / max(sum(sessions), 1)
    rates = [
        (bad + _PRIOR_SESSIONS * pooled) / (total + _PRIOR_SESSIONS)
        for bad, total in zip(failures, sessions, strict=True)
    ]

    def is_enough(more: int) -> bool:
        finished, failed = _finished(counts)
        for seen, (of_stable, of_canary) in ((finished, [1.0, 1.0]), (failed, rates)):
            stable, canary = seen.get(p, (0, 0))
            seen[p] = [stable + more * (1 - p) * of_stable, canary + more * p * of_canary]
        return safety(finished, failed, rollout.plan.margin) >= SAFETY_LIMIT

    needed = 0 if is_enough(0) else bisect_left(range(_FAR), True, key=is_enough)
    return needed if needed < _FAR else None


def failures_needed(percent: float) -> int:
    """Returns the fewest failed sessions that roll back a canary at this percent."""
    limit, p = ERRORS.limit or 0, percent / 100
    return bisect_left(range(_FAR), True, key=lambda failed: harm({p: (0, failed)}) >= limit)


def compare(rollout: Rollout, counts: Counts, signal: str = ERRORS.name) -> Reason:
    """Returns how the canary and stable did in one signal."""
    bad, measure = counts.arms(signal, BAD), signal.removeprefix(MEASURE_PREFIX)
    if measure == signal:
        sessions = counts.arms(signal, GOOD) if signal == LATENCY.name else counts.arms()
        return reason(f"compare_{signal}", version=rollout.stable, **_rates(bad, sessions))
    sessions, rule = counts.arms(signal), rollout.rules.get(signal)
    about = {"measure": measure, "version": rollout.stable}
    if rule and not rule.cuts and counts.arms(signal, GOOD) == sessions:  # it is true or false
        worse = "false" if rule.better == "higher" else "true"
        return reason("compare_measure_rate", worse=worse, **about, **_rates(bad, sessions))
    means = {"stable_mean": counts.mean(signal, False), "canary_mean": counts.mean(signal, True)}
    return reason("compare_measure_mean", stable=sessions[0], canary=sessions[1], **about, **means)


def guard_evidence(rollout: Rollout, counts: Counts, result: AnalysisResult, signal: str) -> Reason:
    """Returns both arms' figures for a guard, and its evidence against its limit."""
    measure, cuts = signal.removeprefix(MEASURE_PREFIX), rollout.cuts(signal)
    found = {"evidence": result.guards[signal], "limit": guard_limits(rollout)[signal]}
    return joined(
        compare(rollout, counts, signal),
        reason("latency_baseline", p50=cuts[0]) if cuts and signal == LATENCY.name else None,
        reason("recent_harm") if signal in result.recent else None,
        reason(f"evidence_{signal}", **found)
        if measure == signal
        else reason("evidence_measure", measure=measure, **found),
    )


def describe_shares(code: str, counts: Counts) -> Reason:
    requested, observed = shares(counts) or (0, 0)
    return reason(code, requested=requested, observed=observed)


def _rates(bad: tuple[int, int], sessions: tuple[int, int]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for arm, part, whole in zip(("stable", "canary"), bad, sessions, strict=True):
        found |= {arm: whole, f"{arm}_bad": part, f"{arm}_rate": part / whole if whole else None}
    return found
