"""How often the controller is right, beside two threshold rules on the same traffic.

python -m bench.rollouts [RUNS]

Steps are 1, 5, 25 and 50%, with ten intervals a step and 200 sessions an interval. skillramp plays
the real `decide`, with every built-in guard and the measures `correct` and `cost` on. In both arms
3% of sessions are refused, 1% fail an assertion and 1% get a thumbs-down. Latency and cost are
log-normal, and each run takes its cuts from 50 sessions of stable. The threshold rules are untuned
models of the examples in the documentation of Flagger (success under 99% in five intervals) and
Argo Rollouts (under 95% in more than three).
"""

import math
import statistics
import sys
from collections import Counter
from dataclasses import replace
from multiprocessing import Pool
from typing import NamedTuple

import numpy as np

from skillramp.core.assign import share
from skillramp.rollout import signals
from skillramp.rollout.assessment import Cell
from skillramp.rollout.plan import Measure, Plan, Step
from skillramp.rollout.signals import BAD, GOOD, VERY_BAD, Cutoffs
from skillramp.rollout.simulate import play

PERCENTS, INTERVALS, SESSIONS = (1, 5, 25, 50), 10, 200
CORRECT, COST = Measure("correct", "higher"), Measure("cost", "lower")
PLAN = Plan(
    steps=tuple(Step(p, INTERVALS) for p in PERCENTS),
    window_s=0,
    deadline_s=400,
    measures=(CORRECT, COST),
)
OUTAGE, OUTAGE_RATE = 5, 0.3  # intervals; the error rate of both arms meanwhile
FLAGS = {"refusals": 0.03, "assertions": 0.01, "feedback": 0.01}
NUMBERS = {"latency": (200, 0.5), COST.signal: (0.03, 0.8)}  # stable's median, and sigma
HEALTHY_SESSIONS = 100_000


class Case(NamedTuple):
    stable: float = 0.01
    canary: float = 0.01
    outage: bool = False
    correct: float = 0.9  # on the canary; stable's is 0.9
    cost: float = 1  # the canary's, in times stable's

    def rates(self, interval, outage_at):
        out = self.outage and outage_at <= interval < outage_at + OUTAGE
        return (OUTAGE_RATE, OUTAGE_RATE) if out else (self.stable, self.canary)


ERROR_CASES = (
    *(Case(rate, rate) for rate in (0.005, 0.01, 0.02, 0.08)),
    Case(outage=True),
    *(Case(0.01, rate) for rate in (0.02, 0.05, 0.2, 1)),
    Case(0.08, 0.16),
)
MEASURE_CASES = (
    *(Case(correct=rate) for rate in (0.8, 0.6, 0.1)),
    *(Case(cost=times) for times in (1.2, 1.5, 3)),
)


class Sessions:
    """Draws the counts of some sessions. The product's own rules set the cuts and the levels."""

    def __init__(self, case, random):
        self.random, self.rules, self.chances = random, {CORRECT.signal: Cutoffs("higher")}, {}
        for canary, right in ((False, 0.9), (True, case.correct)):
            self.chances[CORRECT.signal, canary] = [right, 0, 1 - right]
        for name, (median, sigma) in NUMBERS.items():
            signal = signals.named(name)
            earlier = random.lognormal(math.log(median), sigma, 50).tolist()
            rule = self.rules[name] = Cutoffs(cuts=signal.cuts(earlier, Cutoffs()))
            for canary in (False, True):
                times = case.cost if canary and name == COST.signal else 1
                values = statistics.NormalDist(math.log(median * times), sigma)
                first, second = (
                    values.cdf(_lowest_log(signal, rule, canary, level))
                    for level in (BAD, VERY_BAD)
                )
                self.chances[name, canary] = [first, second - first, 1 - second]

    def draw(self, count, percent, error_rates):
        random, placed, cells = self.random, share(percent), Counter()
        on_canary = random.binomial(count, percent / 100)
        for canary, sessions in ((False, count - on_canary), (True, on_canary)):
            failed = random.binomial(sessions, error_rates[canary])
            fine = sessions - failed
            cells[Cell("errors", canary, placed, VERY_BAD, True)] = failed
            cells[Cell("errors", canary, placed, GOOD, False)] = fine
            for name, rate in FLAGS.items():
                cells[Cell(name, canary, placed, VERY_BAD, False)] = random.binomial(fine, rate)
            for name in self.rules:
                drawn = random.multinomial(fine, self.chances[name, canary]).tolist()
                for level, some in zip((GOOD, BAD, VERY_BAD), drawn, strict=True):
                    cells[Cell(name, canary, placed, level, False)] = some
        return +cells


def _lowest_log(signal, rule, canary, level):
    """Returns the logarithm of the lowest value that has this level."""
    low, high = -20, 20
    for _ in range(30):
        middle = (low + high) / 2
        reached = signal.level(math.exp(middle), rule, canary) >= level
        low, high = (low, middle) if reached else (middle, high)
    return high


def ours(case, random, outage_at=0):
    sessions = Sessions(case, random)

    def traffic(rollout, now):
        return 1, sessions.draw(SESSIONS, rollout.percent, case.rates(now, outage_at))

    run = play(PLAN, traffic, sessions.rules)
    return run.ending, run.counts.arms()[1]


def late_break(random):
    """Plays 100,000 healthy sessions at 50%, and then a canary that always fails, two at a tick.

    Returns the canary sessions from the break on, or None if it was rolled back while healthy.
    """
    sessions, ticks, broken = Sessions(Case(), random), 50, []

    def traffic(rollout, now):
        if now < ticks:
            return 1, sessions.draw(HEALTHY_SESSIONS // ticks, 50, (0.01, 0.01))
        cells = sessions.draw(4, 50, (0.01, 1))
        broken.append(cells[Cell("errors", True, share(50), VERY_BAD, True)])
        return 1, cells

    run = play(replace(PLAN, steps=(Step(50, 1000),), deadline_s=2000), traffic, sessions.rules)
    assert run.ending == "rolled_back"
    return sum(broken) if broken else None


def threshold(case, random, outage_at, least, allowed):
    exposed = bad = 0
    for interval in range(len(PERCENTS) * INTERVALS):
        sessions = SESSIONS * PERCENTS[interval // INTERVALS] // 100
        failed = random.binomial(sessions, case.rates(interval, outage_at)[1])
        exposed += sessions
        bad += sessions - failed < least * sessions
        if bad > allowed:
            return "rolled_back", exposed
    return "promoted", exposed


def error_row(seed, case, runs):
    random = np.random.default_rng(seed)
    starts = random.integers(len(PERCENTS) * INTERVALS - OUTAGE, size=runs).tolist()
    flagger = [threshold(case, random, at, 0.99, 4) for at in starts]
    argo = [threshold(case, random, at, 0.95, 3) for at in starts]
    played = [ours(case, random, at) for at in starts]
    name = f"{case.stable * 100:g}% → {case.canary * 100:g}%" + ", shared outage" * case.outage
    cells = [ended(each, "rolled_back") for each in (flagger, argo, played)]
    return f"| {name} | {' | '.join(cells)} | {ended(played, 'promoted')} |"


def measure_row(seed, case, runs):
    random = np.random.default_rng(seed)
    played = [ours(case, random) for _ in range(runs)]
    name = f"cost {case.cost:g} times" if case.cost > 1 else f"correct 90% → {case.correct:.0%}"
    return f"| {name} | {ended(played, 'rolled_back')} | {ended(played, 'promoted')} |"


def ended(runs, how):
    exposed = [sessions for ending, sessions in runs if ending == how]
    median = f" ({statistics.median(exposed):,.0f})" if exposed else ""
    return f"{len(exposed) / len(runs):.1%}{median}"


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    print(f"{runs:,} runs a cell: share of runs (median canary sessions by then)\n")
    with Pool() as pool:
        print("| Error rate | Flagger-style rolls back | Argo-style | skillramp | It promotes |")
        print("| --- | --- | --- | --- | --- |")
        jobs = [(seed, case, runs) for seed, case in enumerate(ERROR_CASES)]
        print(*pool.starmap(error_row, jobs, 1), sep="\n")
        print("\n| Measure | Rolled back | Promoted |\n| --- | --- | --- |")
        jobs = [(seed, case, runs) for seed, case in enumerate(MEASURE_CASES)]
        print(*pool.starmap(measure_row, jobs, 1), sep="\n")
    random = np.random.default_rng(0)
    caught = [n for n in (late_break(random) for _ in range(runs // 10)) if n is not None]
    print(
        f"\nA total break after {HEALTHY_SESSIONS:,} healthy sessions is caught after a median of "
        f"{statistics.median(caught):g} canary sessions, and {max(caught)} at most. "
        f"{runs // 10 - len(caught)} of {runs // 10} runs were rolled back before the break."
    )
