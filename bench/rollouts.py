"""Measures how often the controller is right, against two threshold rules on the same traffic.

python -m bench.rollouts [RUNS]

Steps of 1, 5, 25 and 50%, ten intervals a step, 200 sessions an interval. skillramp runs the real
`decide` with all four guards on; in both arms 3% of sessions are refused, 1% get a thumbs-down, and
latency is the same. The threshold rules are untuned models of the examples in the documentation of
Flagger (success under 99% in five intervals) and Argo Rollouts (under 95% in more than three).
"""

import itertools
import math
import statistics
import sys
from multiprocessing import Pool
from typing import NamedTuple

import numpy as np

from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.evidence import DISLIKED, FAILED, REFUSED, SLOW, VERY_SLOW, Cell
from skillramp.rollout.plan import Plan, Step
from skillramp.rollout.simulate import play
from skillramp.rollout.state import Baseline
from skillramp.snapshot.assign import share

PERCENTS, INTERVALS, SESSIONS = (1, 5, 25, 50), 10, 200
PLAN = Plan(steps=tuple(Step(p, INTERVALS) for p in PERCENTS), window_s=0, deadline_s=400)
OUTAGE, OUTAGE_RATE = 5, 0.3  # intervals; the error rate of both arms meanwhile

_TRAITS = (
    {0: 0.97, REFUSED: 0.03},
    {0: 0.99, DISLIKED: 0.01},
    {0: 0.5, SLOW: 0.45, SLOW | VERY_SLOW: 0.05},
)
_MIX = {
    sum(mark for mark, _ in picked): math.prod(chance for _, chance in picked)
    for picked in itertools.product(*(trait.items() for trait in _TRAITS))
}


class Case(NamedTuple):
    stable: float
    canary: float
    outage: bool = False

    def rates(self, interval, outage_at):
        out = self.outage and outage_at <= interval < outage_at + OUTAGE
        return (OUTAGE_RATE, OUTAGE_RATE) if out else (self.stable, self.canary)


CASES = (
    *(Case(rate, rate) for rate in (0.005, 0.01, 0.02, 0.08)),
    Case(0.01, 0.01, outage=True),
    *(Case(0.01, rate) for rate in (0.02, 0.05, 0.2, 1)),
    Case(0.08, 0.16),
)


def ours(case, random, outage_at):
    def traffic(rollout, now):
        p, placed = rollout.percent / 100, share(rollout.percent)
        stable, canary = case.rates(now, outage_at)
        chances = {}
        for arm, part, rate in ((False, 1 - p, stable), (True, p, canary)):
            chances[Cell(arm, placed, FAILED)] = part * rate
            chances |= {Cell(arm, placed, m): part * (1 - rate) * c for m, c in _MIX.items()}
        drawn = random.multinomial(SESSIONS, list(chances.values())).tolist()
        return 1, {cell: count for cell, count in zip(chances, drawn, strict=True) if count}

    run = play(PLAN, traffic, Baseline(20, 50))
    return run.ending, evidence.arms(run.counts)[1]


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


def row(job):
    seed, case, runs = job
    random = np.random.default_rng(seed)
    starts = random.integers(len(PERCENTS) * INTERVALS - OUTAGE, size=runs).tolist()
    flagger = [threshold(case, random, at, 0.99, 4) for at in starts]
    argo = [threshold(case, random, at, 0.95, 3) for at in starts]
    played = [ours(case, random, at) for at in starts]
    name = f"{case.stable * 100:g}% → {case.canary * 100:g}%" + ", shared outage" * case.outage
    cells = [ended(each, "rolled_back") for each in (flagger, argo, played)]
    return f"| {name} | {' | '.join(cells)} | {ended(played, 'promoted')} |"


def ended(runs, how):
    exposed = [sessions for ending, sessions in runs if ending == how]
    median = f" ({statistics.median(exposed):,.0f})" if exposed else ""
    return f"{len(exposed) / len(runs):.1%}{median}"


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print(f"{runs:,} runs a cell: share of runs (median canary sessions by then)\n")
    print("| Error rate | Flagger-style rolls back | Argo-style | skillramp | It promotes |")
    print("| --- | --- | --- | --- | --- |")
    with Pool() as pool:
        print(*pool.map(row, [(n, case, runs) for n, case in enumerate(CASES)], 1), sep="\n")
