"""Plays rollouts against made-up traffic, through the real `decide`."""

import statistics
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skillramp.reasons import reason
from skillramp.rollout import commands
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.decide import decide
from skillramp.rollout.analysis.evidence import FAILED, FINISHED, Cell, Counts
from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate
from skillramp.rollout.state import Baseline, Rollout
from skillramp.snapshot.assign import BUCKETS, share

# Given a rollout and the time: how long the next interval lasts, and the sessions that begin in it.
Traffic = Callable[[Rollout, float], tuple[float, Counts]]

ENDINGS = ("promoted", "rolled_back", "inconclusive")

# An interval is this share of the time spent on its step, so a busy skill costs no more to play.
_GROWTH = 0.15


class Run(NamedTuple):
    ending: str
    seconds: float
    counts: Counts


@dataclass(frozen=True)
class Ending:
    state: str
    chance: float
    median_seconds: float | None
    median_canary_sessions: float | None
    mean_sessions_harmed: float | None  # failed on the canary, beyond what stable would have


@dataclass(frozen=True)
class Forecast:
    runs: int
    endings: list[Ending]


def forecast(
    plan: Plan, sessions_a_day: float, stable_rate: float, canary_rate: float, runs: int = 300
) -> Forecast:
    """Returns how seeded rollouts end. Each starts at once, and is approved whenever it asks."""
    traffic = _steady(sessions_a_day / 86400, stable_rate, canary_rate, np.random.default_rng(0))
    played = [play(plan, traffic) for _ in range(runs)]
    excess = max(0, canary_rate - stable_rate)
    endings = []
    for state in ENDINGS:
        ended = [run for run in played if run.ending == state]
        exposed = [evidence.arms(run.counts)[1] for run in ended]
        endings.append(
            Ending(
                state,
                len(ended) / runs,
                statistics.median(run.seconds for run in ended) if ended else None,
                statistics.median(exposed) if ended else None,
                statistics.fmean(exposed) * excess if ended else None,
            )
        )
    return Forecast(runs, endings)


def play(plan: Plan, traffic: Traffic, baseline: Baseline | None = None) -> Run:
    update = RolloutUpdate(
        ReleaseHistory(BranchTip("skill", "2.0.0", "skill", "L3"), plan, ["1.0.0"]), None, now=0
    )
    update.begin("2.0.0")
    update.start(reason("on_branch"))
    assert update.rollout
    update.rollout = replace(update.rollout, baseline=baseline)
    counts: Counter[Cell] = Counter()
    unfinished: deque[tuple[float, Counts]] = deque()
    while update.rollout.state not in ENDINGS:
        seconds, begun = traffic(update.rollout, update.now)
        unfinished.append((update.now + seconds / 2 + plan.window_s, begun))
        update.now += seconds
        counts.update(begun)
        while unfinished and unfinished[0][0] <= update.now:
            for cell, count in unfinished.popleft()[1].items():
                counts[Cell(cell.canary, cell.share, cell.marks | FINISHED)] += count
                counts[cell] -= count
        counts = +counts
        commands.apply(update, decide(update.rollout, counts, update.now))
        if update.rollout.state == "awaiting_approval":
            commands.approve(update, reason("on_branch"))
    return Run(update.rollout.state, update.now, counts)


def _steady(a_second: float, stable: float, canary: float, random: np.random.Generator) -> Traffic:
    def traffic(rollout: Rollout, now: float) -> tuple[float, Counts]:
        placed, plan = share(rollout.percent), rollout.plan
        p = placed / BUCKETS
        # Never shorter than the controller's tick, or than half the gap between canary sessions.
        seconds = max(1, 0.5 / (a_second * p), _GROWTH * (now - rollout.step_at))
        for mark in (rollout.step_at + plan.steps[rollout.step].hold_s, plan.deadline_s):
            if mark > now:
                seconds = min(seconds, max(1, mark - now))
        mix = {
            Cell(False, placed, 0): (1 - p) * (1 - stable),
            Cell(False, placed, FAILED): (1 - p) * stable,
            Cell(True, placed, 0): p * (1 - canary),
            Cell(True, placed, FAILED): p * canary,
        }
        mean = a_second * seconds
        return seconds, {cell: int(random.poisson(mean * part)) for cell, part in mix.items()}

    return traffic
