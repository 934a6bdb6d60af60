"""A plan's judge: how a skill's answers are tested where they were given, and what is reported.

A report has no text. It names the judge by a hash, and a check or an expectation by its position.
A judge is plain JSON, since a hook has no time to load msgspec or dataclasses.
"""

import json
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from skillramp.core.checks import Check, describe_check, first_failure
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


class Judge(TypedDict):
    checks: list[Check]
    expectations: list[str]
    sample: float  # the share of sessions in which a model grades the expectations


class Judgement(TypedDict):
    """The fields of a `MeasureEvent` that a judge fills in."""

    judge: str
    values: dict[str, bool | float]
    failed: NotRequired[tuple[int, ...]]
    not_judged: NotRequired[NotJudged]


def id_of(judge: Judge) -> str:
    """Returns a hash that changes whenever an answer could get another result."""
    tests = json.dumps([judge["checks"], judge["expectations"]], sort_keys=True)
    return sha256(tests.encode()).hexdigest()[:16]


def words_of(judge: Judge) -> list[str]:
    """Returns the checks and then the expectations, as the plan has them."""
    return [*map(describe_check, judge["checks"]), *judge["expectations"]]


def is_in_sample(judge: Judge, session_id: str) -> bool:
    """Returns whether a model grades this session. The version has no part in the choice."""
    hashed = sha256(f"judge:{session_id}".encode(errors="surrogatepass")).digest()
    return bool(judge["expectations"]) and int.from_bytes(hashed[:4]) < judge["sample"] * 2**32


def run_checks(judge: Judge, answer: str, project: Path | None) -> Judgement | None:
    """Returns None if there are no checks. Without a project, those on files are skipped."""
    if not (checks := judge["checks"]):
        return None
    usable = [n for n, check in enumerate(checks) if project or "file" not in check]
    if not usable:
        return no_result(judge, "judge_no_project")
    try:
        failure = first_failure([checks[n] for n in usable], answer, project or Path())
    except TooSlow:
        return no_result(judge, "judge_slow_pattern")
    return result(judge, False, [usable[failure.position]]) if failure else result(judge, True)


def result(judge: Judge, is_correct: bool, failed: Iterable[int] = ()) -> Judgement:
    """`failed` has positions in `words_of(judge)`."""
    return Judgement(judge=id_of(judge), values={MEASURE: is_correct}, failed=tuple(failed))


def no_result(judge: Judge, cause: NotJudged) -> Judgement:
    return Judgement(judge=id_of(judge), values={}, not_judged=cause)
