"""Plays rollouts against made-up traffic, through the real `decide`."""

import statistics
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skillramp.core.assign import BUCKETS, share
from skillramp.core.reasons import reason
from skillramp.rollout import assessment, commands
from skillramp.rollout.assessment import Cell, Counts
from skillramp.rollout.decide import decide
from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate
from skillramp.rollout.signals import ERRORS, FINISHED, GOOD, VERY_BAD, Cutoffs
from skillramp.rollout.state import Rollout

# Given a rollout and the time: how long the next interval lasts, and the sessions that begin in it.
Traffic = Callable[[Rollout, float], tuple[float, Mapping[Cell, int]]]

USUAL_BAD_RATE = 0.1  # of a measure for which no rates are given
ENDINGS = ("promoted", "rolled_back", "inconclusive")

# An interval is this share of the time spent on its step, so a busy skill costs no more to play.
_GROWTH = 0.15


class SimulatedRollout(NamedTuple):
    ending: str
    seconds: float
    counts: Counts


@dataclass(frozen=True)
class SimulatedEnding:
    state: str
    chance: float
    median_seconds: float | None
    median_canary_sessions: float | None
    mean_sessions_harmed: float | None  # failed or bad on the canary, beyond stable's rate


@dataclass(frozen=True)
class Forecast:
    runs: int
    endings: list[SimulatedEnding]


def forecast(
    plan: Plan,
    sessions_a_day: float,
    stable_rate: float,
    canary_rate: float,
    runs: int = 300,
    measures: Mapping[str, tuple[float, float]] | None = None,
) -> Forecast:
    """Returns how seeded rollouts end. Each starts at once, and is approved whenever it asks.

    `measures` gives, by name, how often a session is bad on stable and on the canary. Every session
    that does not fail reports each of the plan's measures.
    """
    usual = USUAL_BAD_RATE, USUAL_BAD_RATE
    rates = {ERRORS.name: (stable_rate, canary_rate)}
    rates |= {each.signal: (measures or {}).get(each.name, usual) for each in plan.measures}
    traffic = _steady(sessions_a_day / 86400, rates, np.random.default_rng(0))
    played = [play(plan, traffic) for _ in range(runs)]
    excess = max(0, *(canary - stable for stable, canary in rates.values()))
    endings = []
    for state in ENDINGS:
        ended = [run for run in played if run.ending == state]
        exposed = [run.counts.arms()[1] for run in ended]
        endings.append(
            SimulatedEnding(
                state,
                len(ended) / runs,
                statistics.median(run.seconds for run in ended) if ended else None,
                statistics.median(exposed) if ended else None,
                statistics.fmean(exposed) * excess if ended else None,
            )
        )
    return Forecast(runs, endings)


def play(plan: Plan, traffic: Traffic, rules: dict[str, Cutoffs] | None = None) -> SimulatedRollout:
    history = ReleaseHistory(BranchTip("skill", "2.0.0", "skill", "L3"), plan, ["1.0.0"])
    update, why = RolloutUpdate(history, None, now=0), reason("on_branch")
    update.begin("2.0.0")
    update.start_steps(why)
    assert update.rollout
    update.rollout = replace(update.rollout, rules=rules or {})
    cells: Counter[Cell] = Counter()
    floors: dict[str, list[float]] = {}
    unfinished: deque[tuple[float, Mapping[Cell, int]]] = deque()
    while update.rollout.state not in ENDINGS:
        seconds, begun = traffic(update.rollout, update.now)
        unfinished.append((update.now + seconds / 2 + plan.window_s, begun))
        update.now += seconds
        cells.update(begun)
        while unfinished and unfinished[0][0] <= update.now:
            for cell, count in unfinished.popleft()[1].items():
                if cell.signal == ERRORS.name:
                    cells[Cell(FINISHED.name, cell.canary, cell.share, VERY_BAD, cell.failed)] += (
                        count
                    )
        counts = Counts(cells, floors=floors)
        result = assessment.read(update.rollout, counts)
        floors = result.floors
        commands.apply(update, decide(update.rollout, counts, update.now, result))
        if update.rollout.state == "awaiting_approval":
            commands.approve(update, why)
    return SimulatedRollout(update.rollout.state, update.now, Counts(cells))


def _steady(
    a_second: float, rates: Mapping[str, tuple[float, float]], random: np.random.Generator
) -> Traffic:
    def traffic(rollout: Rollout, now: float) -> tuple[float, Mapping[Cell, int]]:
        placed, plan = share(rollout.percent), rollout.plan
        p = placed / BUCKETS
        # Never shorter than the controller's tick, or than half the gap between canary sessions.
        seconds = max(1, 0.5 / (a_second * (p or 1)), _GROWTH * (now - rollout.step_at))
        for mark in (rollout.step_at + plan.steps[rollout.step].hold_s, plan.deadline_s):
            if mark > now:
                seconds = min(seconds, max(1, mark - now))
        begun = {}
        for canary, part in ((False, 1 - p), (True, p)):
            sessions = int(random.poisson(a_second * seconds * part))
            for signal, of_arms in rates.items():
                bad, failed = int(random.binomial(sessions, of_arms[canary])), signal == ERRORS.name
                begun[Cell(signal, canary, placed, VERY_BAD, failed)] = bad
                begun[Cell(signal, canary, placed, GOOD, False)] = sessions - bad
                sessions -= bad if failed else 0
        return seconds, begun

    return traffic
