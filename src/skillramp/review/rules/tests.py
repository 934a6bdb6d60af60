"""A skill's cases and pytest files pass, in the sandbox, with no network and no variables.

L2 needs a normal, a boundary and an error case. L3 also needs a case for an empty result, for a
dependency's failure and for a missing permission, where each can occur. Instructions need no cases.
Every case asserts something. An error case counts only if it expects a failure, and a normal case
only if it does not. A test that hangs, exits early, forks or floods its output fails its skill.

Review also runs `sample_call`, and varies the first normal case by the schema. A crash on a missing
or mistyped parameter is an error. A crash on an empty, zero, negative, extreme or listed value
warns. For a skill with `access`, which review cannot give it, these crashes all warn.

It warns on a skipped test, on one that asserts nothing, and on a result that holds a number with a
unit in it or a time that is not ISO 8601. A disabled skill is not run.
[Review](review.md#writing-tests) shows how a case brings files and recorded replies.
"""

from collections.abc import Iterator

from skillramp.core.errors import InvalidFile
from skillramp.core.formats.documents import nearest
from skillramp.core.skill import tiers
from skillramp.core.skill.cases import CASES_FILE
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault
from skillramp.review.testing.runner import run_tests


def check(change: Change) -> Iterator[Fault]:
    for skill, results in run_tests(change).items():
        yield from _check_kinds(skill)
        yield from results.faults


def _check_kinds(skill: Skill) -> Iterator[Fault]:
    try:
        cases = skill.package.cases()
    except InvalidFile:
        return  # the test runner reports it
    file = skill.package.find(CASES_FILE)
    for item in tiers.missing(skill.package, "tests"):
        message = f"{item.tier} needs {item.text}"
        if file:
            yield skill.fault_in(file, 1, message=message, help=item.help)
            continue
        near = nearest(CASES_FILE, (path for path in skill.package.files if path.endswith(".json")))
        help = f"create {CASES_FILE}, and {item.help}" + f"; {near} is not read" * bool(near)
        yield skill.fault(item.key, message=message, help=help)
    for case in (case for case in cases if file and case.asserts and not case.is_of_its_kind):
        outcome = "no failure" if case.kind == "error" else "a failure"
        message = f'the {case.kind} case "{case.name:.80}" expects {outcome}, so it is not counted'
        help = "change its `kind`, or what it expects"
        yield skill.fault_in(file or "", case.line, message=message, help=help, warning=True)
