"""How often the controller is right. Events go through the code that ingest and the tick use.

python -m bench.rollouts [TABLE...] [--runs N]

The tables are `sound`, `measures`, `sampling`, `peers`, `late`, `watch` and `watch-measure`.
docs/benchmarks.md describes the traffic of each.
"""

import argparse
import math
import statistics
from dataclasses import replace
from functools import partial
from multiprocessing import Pool

import numpy as np

from skillramp.core.protocol.rollouts import Step
from skillramp.rollout.plan import Plan
from skillramp.rollout.signals import KNOWN_MEASURES, Measure
from skillramp.rollout.simulate import Pace, Simulation
from skillramp.rollout.traffic import DAY_S, Behaviour, Traffic

CORRECT = KNOWN_MEASURES["correct"]
ONE_CALL = {"another_turn": 0, "another_call": 0, "rhythm": 0}


def _log_normal(median, sigma, dear, random):
    return median * math.exp(random.gauss(0, sigma)) * (1000 if random.random() < dear else 1)


def _poisson(mean, random):
    count, so_far = 0, random.expovariate(1)
    while so_far < mean:
        count, so_far = count + 1, so_far + random.expovariate(1)
    return count


def _normal(mean, spread, random):
    return random.gauss(mean, spread)


def _one_of(chances, random):
    return random.choices(list(chances), list(chances.values()))[0]


def cost(times=1, sigma=0.8, dear=0):
    return partial(_log_normal, 1000 * times, sigma, dear)


def poisson(mean):
    return partial(_poisson, mean)


def normal(mean, spread):
    return partial(_normal, mean, spread)


def one_of(chances):
    return partial(_one_of, chances)


EVERY_GUARD = Behaviour(
    refusals=0.03,
    assertions=0.01,
    thumbs_down=0.01,
    each_turn={"tokens": cost(), "cost_usd": cost(), "tool_errors": poisson(0.2)},
    judged={"score": normal(0.9, 0.04)},
    wrong={CORRECT: 0.1},
)


def both(behaviour=EVERY_GUARD, sessions_a_day=2000, canary=None, **shape):
    return Traffic(sessions_a_day, behaviour, replace(behaviour, **(canary or {})), **shape)


def play(plan, traffic, pace, watched, seed):
    return Simulation(plan, traffic, seed, pace).play(watched=watched)


def runs_of(pool, runs, plan, traffic, pace=None, *, watched=False):
    return pool.map(partial(play, plan, traffic, pace or Pace(), watched), range(runs))


def ended(runs, how, figure="canary_sessions"):
    found = [getattr(run, figure) for run in runs if run.ending == how]
    median = f" ({statistics.median(found):,.0f})" if found else ""
    return f"{len(found) / len(runs):.1%}{median}"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def sound(pool, runs):
    """The default plan, up to the promotion."""
    heavy = {"tokens": cost(sigma=1.5, dear=0.01), "cost_usd": cost(sigma=2)}
    better = {
        "errors": 0.002,
        "call_ms": 100,
        "each_turn": {"tokens": cost(0.5), "cost_usd": cost(0.5), "tool_errors": poisson(0.05)},
        "judged": {"score": normal(0.95, 0.04)},
        "wrong": {CORRECT: 0.03},
    }
    seldom = replace(EVERY_GUARD, sampled=0.1)
    shapes = {
        "one call a session": both(**ONE_CALL),
        "several calls and turns": both(),
        "long sessions, half of the pauses long": both(another_turn=0.75, long_pause=0.5),
        "heavy tails": both(replace(EVERY_GUARD, each_turn=heavy)),
        "8% errors": both(replace(EVERY_GUARD, errors=0.08)),
        "an outage of two hours": both(outage=(7200, 14400, 0.3)),
        "20 sessions a day": both(sessions_a_day=20),
        "the judge reports hours later": both(judge_delay_s=3 * 3600),
        "it samples the canary ten times as often": both(seldom, canary={"sampled": 1}),
        "it samples stable ten times as often": both(canary={"sampled": 0.1}),
        "it reports failures alone": both(successes_reported=0),
        "the canary is better in everything": both(canary=better),
    }
    header("Traffic", "Rolled back", "Promoted")
    for name, traffic in shapes.items():
        played = runs_of(pool, runs, Plan(), traffic)
        row(name, ended(played, "rolled_back"), ended(played, "promoted"))


def at_half(*measures, sessions=2000):
    """Returns a plan that stays at 50% for so many sessions, at 2,000 a day."""
    span_s = sessions / 2000 * DAY_S
    return Plan(steps=(Step(50, 2 * span_s),), window_s=0, deadline_s=span_s, measures=measures)


def measures(pool, runs):
    steps, success = Measure("steps", "lower", 0.2, "sum"), Measure("success", "higher")
    revenue, stars = Measure("revenue", "higher"), Measure("stars", "higher")
    tokens, errors, score = (KNOWN_MEASURES[n] for n in ("tokens", "tool_errors", "score"))
    usual = one_of({5: 7, 4: 2, 3: 1})
    changes = {
        "1.2 times the cost": (tokens, cost(), cost(1.2)),
        "1.5 times the cost": (tokens, cost(), cost(1.5)),
        "3 times the cost": (tokens, cost(), cost(3)),
        "3 times the cost, sigma 1.5": (tokens, cost(sigma=1.5), cost(3, 1.5)),
        "3% of sessions cost 1,000 times": (tokens, cost(), cost(dear=0.03)),
        "tool errors 0.2 → 4 a session": (errors, poisson(0.2), poisson(4)),
        "always 3 steps → 10 in 30% of sessions": (steps, one_of({3: 1}), one_of({3: 7, 10: 3})),
        "correct 90% → 80%": (CORRECT, one_of({True: 9, False: 1}), one_of({True: 8, False: 2})),
        "correct 90% → 60%": (CORRECT, one_of({True: 9, False: 1}), one_of({True: 6, False: 4})),
        "a success in 15% → none": (success, one_of({True: 15, False: 85}), one_of({False: 1})),
        "revenue in 10% → none": (revenue, one_of({0: 90, 20: 6, 90: 4}), one_of({0: 1})),
        "score 0.90 → 0.75, sd 0.04": (score, normal(0.9, 0.04), normal(0.75, 0.04)),
        "stars 4.6 → 4.2, by fewer fives": (stars, usual, one_of({5: 4, 4: 4, 3: 2})),
        "stars 4.6 → 4.2, by some twos": (stars, usual, one_of({5: 10, 4: 5, 3: 4, 2: 1})),
    }
    header("Stable → canary", "Rolled back within 2,000 sessions")
    for name, (measure, old, new) in changes.items():
        stable, canary = (Behaviour(each_turn={measure.name: each}) for each in (old, new))
        plan = at_half() if measure.name in KNOWN_MEASURES else at_half(measure)
        traffic = Traffic(2000, stable, canary, **ONE_CALL)
        row(name, ended(runs_of(pool, runs, plan, traffic, Pace(0.04)), "rolled_back"))


def sampling(pool, runs):
    """The default plan, with every guard on."""
    worse, seldom = {"wrong": {CORRECT: 0.6}}, replace(EVERY_GUARD, sampled=0.1)
    shapes = {
        "three times the turns, each at the same cost": both(canary={"turns": 3}),
        "wrong in 60% against 10%; every session is judged": both(canary=worse),
        "hours later": both(canary=worse, judge_delay_s=3 * 3600),
        "a tenth is judged": both(seldom, canary=worse),
        "the canary ten times as often": both(seldom, canary=worse | {"sampled": 1}),
        "stable ten times as often": both(canary=worse | {"sampled": 0.1}),
        "failures, and 10% of successes": both(canary=worse, successes_reported=0.1),
        "failures, and 2% of successes": both(canary=worse, successes_reported=0.02),
        "failures, and 5% of successes, at 20 sessions a day": both(
            sessions_a_day=20, canary=worse, successes_reported=0.05
        ),
        "failures alone": both(canary=worse, successes_reported=0),
        "always wrong; failures alone": both(canary={"wrong": {CORRECT: 1}}, successes_reported=0),
    }
    header("The canary", "Rolled back", "Promoted")
    for name, traffic in shapes.items():
        played = runs_of(pool, runs, Plan(), traffic)
        row(name, ended(played, "rolled_back"), ended(played, "promoted"))


PERCENTS, INTERVALS, SESSIONS = (1, 5, 25, 50), 10, 200
LADDER = Plan(
    steps=tuple(Step(percent, INTERVALS) for percent in PERCENTS),
    window_s=0,
    deadline_s=400,
    measures=(CORRECT, KNOWN_MEASURES["cost_usd"]),
)
TWO_MEASURES = replace(EVERY_GUARD, each_turn={"cost_usd": cost()}, judged={})


def on_ladder(pool, runs, stable=0.01, **canary):
    traffic = both(replace(TWO_MEASURES, errors=stable), SESSIONS * DAY_S, canary, **ONE_CALL)
    return runs_of(pool, runs, LADDER, traffic, Pace(tick_s=1))


def threshold(rate, random, least, allowed):
    """Plays a rule that rolls back after too many intervals with too few successes."""
    exposed = bad = 0
    for interval in range(len(PERCENTS) * INTERVALS):
        sessions = SESSIONS * PERCENTS[interval // INTERVALS] // 100
        exposed += sessions
        bad += sessions - random.binomial(sessions, rate) < least * sessions
        if bad > allowed:
            return argparse.Namespace(ending="rolled_back", canary_sessions=exposed)
    return argparse.Namespace(ending="promoted", canary_sessions=exposed)


def peers(pool, runs):
    header("Errors", "Flagger-style rolls back", "Argo-style", "skillramp", "It promotes")
    random = np.random.default_rng(0)
    for stable, canary in [*((0.01, rate) for rate in (0.01, 0.02, 0.05, 0.2, 1)), (0.08, 0.16)]:
        flagger = [threshold(canary, random, 0.99, 4) for _ in range(runs)]
        argo = [threshold(canary, random, 0.95, 3) for _ in range(runs)]
        ours = on_ladder(pool, runs, stable, errors=canary)
        cells = (ended(each, "rolled_back") for each in (flagger, argo, ours))
        row(f"{stable:.0%} → {canary:.0%}", *cells, ended(ours, "promoted"))
    header("Measure", "Rolled back", "Promoted")
    changes = {f"correct 90% → {1 - r:.0%}": {"wrong": {CORRECT: r}} for r in (0.2, 0.4, 0.9)}
    changes |= {f"{n} times the cost": {"each_turn": {"cost_usd": cost(n)}} for n in (1.5, 3)}
    for name, change in changes.items():
        ours = on_ladder(pool, runs, **change)
        row(name, ended(ours, "rolled_back"), ended(ours, "promoted"))


def late(pool, runs):
    """A break after 100,000 healthy sessions at 50%."""
    header("The break", "Rolled back after it")
    stable = Behaviour(wrong={CORRECT: 0.1})
    for name, change in {"errors": {"errors": 1}, "wrong answers": {"wrong": {CORRECT: 1}}}.items():
        traffic = both(stable, canary=change, breaks_at=50 * DAY_S, **ONE_CALL)
        played = runs_of(pool, runs, at_half(sessions=110_000), traffic, Pace(0.02, in_full=10))
        after = [run for run in played if run.sessions_since_break]
        row(name, ended(after, "rolled_back", "sessions_since_break"))


def watch_table(pool, runs, stable, changes):
    """The default plan, from the first step to the end of the watch."""
    rates, pace = (20, 50, 500), Pace(most_sessions=20, in_full=6)
    header("Sessions a day", *map(str, rates))

    def played(canary=None, behaviour=stable, **shape):
        traffic = (both(behaviour, rate, canary, **shape) for rate in rates)
        return [runs_of(pool, runs, Plan(), each, pace, watched=True) for each in traffic]

    def share(cells, test):
        return (f"{sum(map(test, cell)) / len(cell):.1%}" for cell in cells)

    sound, outage = played(), played(outage=(15 * DAY_S, 15.25 * DAY_S, 0.5))
    in_time = share(sound, lambda run: bool(run.promotion) and run.seconds <= 10 * DAY_S)
    row("sound: promoted within 10 days", *in_time)
    for name, cells in (("sound", sound), ("sound, with a later outage", outage)):
        row(f"{name}: ever rolled back", *share(cells, lambda run: run.ending == "rolled_back"))
        old = (sum(r.later_on_stable for r in c) / sum(r.later_sessions for r in c) for c in cells)
        row(f"{name}: later sessions on the old version", *(f"{each:.1%}" for each in old))
    for name, arguments in changes.items():
        cells = played(**arguments)
        after = ([run for run in cell if run.sessions_since_break] for cell in cells)
        row(name, *(ended(cell, "rolled_back", "harmed") for cell in after))


def watch(pool, runs):
    changes = {f"1% → {rate:.0%}": {"canary": {"errors": rate}} for rate in (0.02, 0.05, 0.2)}
    changes["10% → 30%"] = {"behaviour": Behaviour(0.1), "canary": {"errors": 0.3}}
    changes["breaks entirely on day 15"] = {"canary": {"errors": 1}, "breaks_at": 15 * DAY_S}
    watch_table(pool, runs, Behaviour(), changes)


def watch_measure(pool, runs):
    changes = {f"wrong in 10% → {r:.0%}": {"canary": {"wrong": {CORRECT: r}}} for r in (0.2, 0.4)}
    changes["always wrong from day 15"] = {
        "canary": {"wrong": {CORRECT: 1}},
        "breaks_at": 15 * DAY_S,
    }
    watch_table(pool, runs, Behaviour(wrong={CORRECT: 0.1}), changes)


TABLES = {
    each.__name__.replace("_", "-"): each
    for each in (sound, measures, sampling, peers, late, watch, watch_measure)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--runs", type=int, default=300)
    given = parser.parse_args()
    print(f"{given.runs:,} runs a cell: the share of runs (and their median)")
    with Pool() as processes:
        for table in given.tables:
            TABLES[table](processes, given.runs)
