"""What running a skill's evals found."""

from dataclasses import dataclass, field

from skillramp.review.evals.eval_file import Eval
from skillramp.review.evals.verdict import Score, Verdict


@dataclass(frozen=True)
class Run:
    failure: str | None  # why it did not pass
    transcript: str
    used_skill: bool | None  # None if the agent does not tell
    tokens: int | None  # the agent's and the judge's together
    cost_usd: float | None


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
