"""A skill's cases and pytest files run enough of its Python: 80% at L2, and 90% at L3.

The policy's `coverage` sets those figures. Statements and branches count, in every Python file
outside `tests/`, also one that nothing imports. `# pragma: no cover` and the author's coverage
settings are ignored. A test that asserts nothing adds no coverage, nor do the calls that review
generates. A skill without Python needs none.

Low coverage is only a warning when `tests` already reports its cause: a test crashed or was
stopped, or a required kind of case is missing and at most three statements are uncovered for each.
"""

import math
from collections.abc import Iterator

from skillramp.core.skill import tiers
from skillramp.core.skill.names import key
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault, Section
from skillramp.review.testing.runner import TestResults, run_tests
from skillramp.review.testing.sandboxed_calls import FileCoverage, measure_coverage

_TITLE, _HEADERS = "Coverage", ("Skill", "Covered", "Needed", "Missed")
_STATEMENTS_A_CASE = 3
_FILES_SHOWN = 5


def check(change: Change) -> Iterator[Fault | Section]:
    for skill, results in run_tests(change).items():
        files = list(measure_coverage(skill.package, results.arcs))
        for file in files:
            if file.unreadable:
                message = f"this file cannot be measured, since it is not Python: {file.unreadable}"
                help = "fix it, or give it another ending than .py"
                # If it is the entry point, the cases have already failed and reported it.
                warning = file.path == skill.package.entry and not _is_excused(skill, change)
                yield skill.fault_in(file.path, 1, message=message, help=help, warning=warning)
        if any(file.total for file in files):
            yield from _check_share(skill, results, files, change)


def _check_share(
    skill: Skill, results: TestResults, files: list[FileCoverage], change: Change
) -> Iterator[Fault | Section]:
    tier = max(skill.manifest.tier, "L2")
    needed = change.policy.coverage[tier]
    total = sum(file.total for file in files)
    covered = total - sum(file.missed for file in files)
    share = f"{math.floor(1000 * covered / total) / 10:g}%"  # 79.99 must not read as 80
    gaps = sorted((file for file in files if file.missed), key=lambda file: -file.missed)
    missed = "; ".join(map(str, gaps[:_FILES_SHOWN]))
    missed += f"; and {len(gaps) - _FILES_SHOWN} more files" * (len(gaps) > _FILES_SHOWN)
    yield Section(_TITLE, _HEADERS, ((skill.name, share, f"{needed:g}%", missed),))
    if 100 * covered >= needed * total:
        return
    absent = len(tiers.missing(skill.package, "tests"))
    is_small = absent > 0 and sum(len(file.lines) for file in gaps) <= _STATEMENTS_A_CASE * absent
    explained = not results.is_complete or (is_small and covered > 0)
    yield skill.fault_in(
        gaps[0].path,
        min([*gaps[0].lines, *gaps[0].branches]),
        message=f"coverage is {share}, and {tier} needs {needed:g}%; missed: {missed}",
        help="add cases or pytest files that reach these lines, or delete the code",
        warning=explained and not _is_excused(skill, change),
    )


def _is_excused(skill: Skill, change: Change) -> bool:
    """Returns whether `tests` has an exception. If so, low coverage must remain an error."""
    exceptions = change.policy.exceptions
    return any(each.rule == "tests" and key(each.skill) == key(skill.name) for each in exceptions)
