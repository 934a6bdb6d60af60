"""Measures how often `skillramp eval` refuses a change, with its real decision code.

python -m bench.evals [TRIALS]

Each simulated eval passes on the base with a chance of its own, drawn evenly from 60% to 100%. The
change multiplies that chance by a factor. For comparison, the last column runs each eval once on
each version, and refuses the change if it passes fewer.
"""

import random
import sys

from skillramp.review.evals.results import Score, reach_verdict

FACTORS = (1, 0.75, 0.5, 0.1)


def refused(evals, factor, trials, rates=(0.6, 1.0), added=0):
    """Returns the share of changes refused, and the mean number of runs of the agent."""
    rng = random.Random(1)
    outcomes = [
        simulate([rng.uniform(*rates) for _ in range(evals + added)], factor, evals, rng)
        for _ in range(trials)
    ]
    return tuple(sum(column) / trials for column in zip(*outcomes, strict=True))


def simulate(chances, factor, on_base, rng):
    scores = [Score(0, 0, 0, index >= on_base) for index in range(len(chances))]

    def run(indexes, runs):
        for index in indexes:
            old, chance = scores[index], chances[index]
            base = sum(rng.random() < chance for _ in range(runs - old.runs))
            head = sum(rng.random() < chance * factor for _ in range(runs - old.runs))
            scores[index] = Score(runs, old.base + base, old.head + head, old.is_added)
        return scores

    return reach_verdict(len(chances), run) == "worse", 2 * sum(score.runs for score in scores)


def refused_by_one_run(evals, trials):
    rng = random.Random(1)
    suites = ([rng.uniform(0.6, 1) for _ in range(evals)] for _ in range(trials))
    drops = (sum((rng.random() < p) - (rng.random() < p) for p in suite) for suite in suites)
    return sum(drop > 0 for drop in drops) / trials


def main(trials):
    print("evals  unchanged   x0.75    x0.5    x0.1  runs if unchanged  unchanged, by one run")
    for evals in (1, 3, 5, 10, 20):
        results = [refused(evals, factor, trials) for factor in FACTORS]
        shares = "".join(f"{share:8.1%}" for share, _ in results)
        print(f"{evals:5}   {shares}{results[0][1]:19.0f}{refused_by_one_run(evals, trials):23.1%}")
    print("\nUnchanged skills refused, in the hardest cases:")
    for label, evals, added in (("5", 5, 0), ("20", 20, 0), ("5 and 5 added", 5, 5)):
        share = refused(evals, 1, trials, (0.5, 0.5), added)[0]
        print(f"  {label} evals that each pass half of the time: {share:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
