"""A plan's judge: how a skill's answers are tested where they were given, and what is reported.

A report has no text. It names the judge by a hash, and a check or an expectation by its position.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NotRequired, Self, TypedDict

from skillramp.core.checks import Check, first_failure
from skillramp.core.patterns import TooSlow

MEASURE = "correct"

# Why an answer has no result. Each has a sentence `left_out_CAUSE`.
NotJudged = Literal[
    "judge_failed",
    "judge_not_allowed",
    "judge_daily_limit",
    "judge_no_model",
    "judge_no_answer",
    "judge_no_project",
    "judge_slow_pattern",
]


class Judgement(TypedDict):
    """The fields of a `MeasureEvent` that a judge fills in."""

    judge: str
    values: dict[str, bool | float]
    failed: NotRequired[tuple[int, ...]]
    not_judged: NotRequired[NotJudged]


@dataclass(frozen=True)
class Judge:
    checks: tuple[Check, ...] = ()
    expectations: tuple[str, ...] = ()
    sample: float = 0.2  # the share of sessions in which a model grades the expectations

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Reads a judge as the catalog sends it, for a hook that has no time to load msgspec."""
        known = Check.__dataclass_fields__
        checks = (Check(**{n: each[n] for n in each if n in known}) for each in data["checks"])
        return cls(tuple(checks), tuple(data["expectations"]), data["sample"])

    @cached_property
    def id(self) -> str:
        """Changes whenever an answer could get another result."""
        tests = [each.file_keys() for each in self.checks], self.expectations
        return sha256(ascii(tests).encode()).hexdigest()[:16]

    @property
    def can_report(self) -> bool:
        return bool(self.checks or (self.expectations and self.sample))

    @property
    def tests(self) -> tuple[str, ...]:
        """The checks and then the expectations, in the plan's own words."""
        return (*map(str, self.checks), *self.expectations)

    def file_keys(self) -> dict[str, Any]:
        keys = {
            "checks": [each.file_keys() for each in self.checks],
            "expectations": list(self.expectations),
        }
        given = {name: each for name, each in keys.items() if each}
        return given | ({"sample": self.sample} if self.expectations else {})

    def samples(self, session_id: str) -> bool:
        """Returns whether a model grades this session. The version has no part in the choice."""
        hashed = sha256(f"judge:{session_id}".encode(errors="surrogatepass")).digest()
        return bool(self.expectations) and int.from_bytes(hashed[:4]) < self.sample * 2**32

    def run_checks(self, answer: str, project: Path | None) -> Judgement | None:
        """Returns None if there are no checks. Without a project, those on files are skipped."""
        if not self.checks:
            return None
        usable = [n for n, check in enumerate(self.checks) if project or check.file is None]
        if not usable:
            return self.no_result("judge_no_project")
        try:
            failure = first_failure([self.checks[n] for n in usable], answer, project or Path())
        except TooSlow:
            return self.no_result("judge_slow_pattern")
        return self.result(False, [usable[failure.position]]) if failure else self.result(True)

    def result(self, is_correct: bool, failed: Iterable[int] = ()) -> Judgement:
        """`failed` has positions in `tests`."""
        return Judgement(judge=self.id, values={MEASURE: is_correct}, failed=tuple(failed))

    def no_result(self, cause: NotJudged) -> Judgement:
        return Judgement(judge=self.id, values={}, not_judged=cause)
