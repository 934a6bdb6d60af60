"""What the runs of a skill's evals found, and whether that shows that the skill got worse.

Every eval runs three times on both versions. If the change passes no fewer, that is the end. If
not, an exact permutation test, which shuffles the two versions' labels within each eval, must
reach 1%; otherwise the evals go on to ten runs, where it must reach 2.5%.

The same test, on which runs cost more than their eval's median, tells whether the cost rose.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import comb
from statistics import fmean, median
from typing import Literal, NamedTuple

from skillramp.review.evals.suite import Eval
from skillramp.rollout.plan import Plan
from skillramp.rollout.signals import COST_TOLERANCE, MEASURE_PREFIX

Verdict = Literal["better", "same", "worse", "unknown"]

FIRST_RUNS, MOST_RUNS = 3, 10

_FIRST_LEVEL, _LAST_LEVEL = Fraction(1, 100), Fraction(25, 1000)
# Shared between the evals, each of which is also tested alone.
_SINGLE_EVAL_LEVEL = Fraction(1, 200)
_BETTER_LEVEL = Fraction(5, 100)
# A few runs tell a cost only roughly, so a smaller rise is reported and left to the canary.
_TOO_HIGH_RATIO = 2

NO_PASS = (
    "no run passed on either side, so these evals cannot show a drop: check that the agent works, "
    "and that the evals can be passed"
)


@dataclass(frozen=True)
class Score:
    """One eval's results. Both versions have had the same number of runs."""

    runs: int
    base: int  # the runs that passed
    head: int
    is_added: bool = False


class Spending(NamedTuple):
    """None is what the agent does not tell."""

    tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True)
class Cost:
    """What a run of the agent costs on each side, as the mean over the evals."""

    measure: str  # `cost_usd`, or `tokens` if the agent tells no price
    base: float
    head: float
    rose: bool  # by more than chance explains
    is_too_high: bool


@dataclass(frozen=True)
class Run:
    failure: str | None  # why it did not pass
    transcript: str
    used_skill: bool | None  # None if the agent does not tell
    agent: Spending
    judge: Spending


@dataclass(frozen=True)
class EvalResult:
    task: Eval
    is_added: bool = False
    base: list[Run] = field(default_factory=list)
    head: list[Run] = field(default_factory=list)

    @property
    def score(self) -> Score:
        return Score(len(self.head), passes(self.base), passes(self.head), self.is_added)


@dataclass
class Comparison:
    """One set of evals on both versions of a skill."""

    evals: list[EvalResult]
    verdict: Verdict = "unknown"
    reason: str | None = None  # why the verdict is unknown
    cost: Cost | None = None

    @property
    def base(self) -> list[Run]:
        return [run for result in self.evals for run in result.base]

    @property
    def head(self) -> list[Run]:
        return [run for result in self.evals for run in result.head]


@dataclass(frozen=True)
class SkillResult:
    name: str
    base_version: str | None  # None for a new skill, which is compared with no skill
    head_version: str | None  # None if it does not load
    evals: Comparison | None
    triggers: Comparison | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for each in (self.evals, self.triggers) if each]

    @property
    def verdict(self) -> Verdict:
        found = {each.verdict for each in self.comparisons}
        order: tuple[Verdict, ...] = ("worse", "unknown", "better")
        return next((verdict for verdict in order if verdict in found), "same")


@dataclass(frozen=True)
class EvalReport:
    base: str
    skills: list[SkillResult]
    without_evals: list[str]

    @property
    def exit_code(self) -> int:
        verdicts = {skill.verdict for skill in self.skills}
        return 1 if "worse" in verdicts else 2 if "unknown" in verdicts else 0


def passes(runs: list[Run]) -> int:
    return sum(run.failure is None for run in runs)


def reach_verdict(count: int, run: Callable[[Sequence[int], int], Sequence[Score]]) -> Verdict:
    """Returns the verdict on `count` evals.

    `run(indexes, runs)` brings those evals up to that many runs, and returns every eval's score.
    """
    scores = run(range(count), FIRST_RUNS)
    if _is_worse(scores, _FIRST_LEVEL):
        return "worse"
    dropped = {group[0].is_added for group in _groups(scores) if _drop(group) > 0}
    unclear = [
        index
        for index, score in enumerate(scores)
        if score.is_added in dropped or (score.base, score.head) == (score.runs, 0)
    ]
    if unclear and _is_worse(scores := run(unclear, MOST_RUNS), _LAST_LEVEL):
        return "worse"
    swapped = [Score(score.runs, score.head, score.base) for score in scores]
    return "better" if chance_of_drop(swapped) <= _BETTER_LEVEL else "same"


def compare_costs(results: Sequence[EvalResult], plan: Plan) -> Cost | None:
    """Returns None if the agent tells no cost. The judge is left out, as not every run has one."""
    for measure in ("cost_usd", "tokens"):
        pairs = [
            [[getattr(run.agent, measure) for run in runs] for runs in (each.base, each.head)]
            for each in results
        ]
        if all(None not in base + head and any(base) for base, head in pairs):
            break
    else:
        return None
    cheap = []
    for base, head in pairs:
        middle = median(base + head)
        cheap.append(Score(len(head), sum(v < middle for v in base), sum(v < middle for v in head)))
    before, after = (fmean(fmean(pair[side]) for pair in pairs) for side in (0, 1))
    rule = plan.measures_by_signal()[MEASURE_PREFIX + measure]
    rose = after > (1 + COST_TOLERANCE) * before and chance_of_drop(cheap) <= _FIRST_LEVEL
    is_too_high = (
        rule.better == "lower" and after > max(_TOO_HIGH_RATIO, 1 + rule.tolerance) * before
    )
    return Cost(measure, round(before, 6), round(after, 6), rose, is_too_high)


def chance_of_drop(scores: Sequence[Score]) -> Fraction:
    """Returns the chance that the change would pass this few runs if the versions were equal."""
    ways = {0: 1}  # by the number of passes that fall to the change
    for score in scores:
        passes, combined = score.base + score.head, defaultdict[int, int](int)
        for head in range(max(0, passes - score.runs), min(passes, score.runs) + 1):
            here = comb(score.runs, head) * comb(score.runs, passes - head)
            for earlier, number in ways.items():
                combined[earlier + head] += number * here
        ways = combined
    seen = sum(score.head for score in scores)
    return Fraction(
        sum(number for head, number in ways.items() if head <= seen), sum(ways.values())
    )


def _is_worse(scores: Sequence[Score], level: Fraction) -> bool:
    # The second group has a stricter level, which keeps the false alarms of both together low.
    levels = zip(_groups(scores), (level, level / 4), strict=False)
    return any(chance_of_drop(group) <= own for group, own in levels) or any(
        chance_of_drop([score]) <= _SINGLE_EVAL_LEVEL / len(scores) for score in scores
    )


def _groups(scores: Sequence[Score]) -> list[list[Score]]:
    """Keeps the base's evals apart, so that a change cannot hide a drop behind evals it adds."""
    groups = ([score for score in scores if score.is_added == added] for added in (False, True))
    return [group for group in groups if group]


def _drop(scores: Sequence[Score]) -> int:
    return sum(score.base - score.head for score in scores)
