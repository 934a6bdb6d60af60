"""A skill's cases and pytest files run enough of its Python: 80% at L2, and 90% at L3.

The policy's `coverage` sets those figures. Statements and branches count, in every Python file
outside `tests/`, also one that nothing imports. `# pragma: no cover` and the author's coverage
settings are ignored. A test that asserts nothing adds no coverage, nor do the calls that review
generates. A skill without Python needs none.

Low coverage is only a warning when `tests` already reports its cause: a test crashed or was
stopped, or a required kind of case is missing and at most three statements are uncovered for each.
"""

import json
import math
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import coverage

from skillramp.core.skill import tiers
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault, Section
from skillramp.review.testing.runner import TestResults, run_tests
from skillramp.review.testing.sandboxed_calls import Arcs

_TITLE, _HEADERS = "Coverage", ("Skill", "Covered", "Needed", "Missed")
_STATEMENTS_A_CASE = 3
_FILES_SHOWN = 5


class _FileCoverage(NamedTuple):
    path: str
    total: int  # statements and branches
    lines: list[int]  # the statements that never ran
    branches: list[int]  # for each branch that was never taken, the line where it starts
    unreadable: str | None = None

    @property
    def missed(self) -> int:
        return len(self.lines) + len(self.branches)

    def __str__(self) -> str:
        partial = sorted(set(self.branches) - set(self.lines))
        parts = [f"line{'s' * (len(self.lines) > 1)} {_ranges(self.lines)}"] * bool(self.lines)
        parts += [f"a branch at {_ranges(partial)}"] * bool(partial)
        return f"{self.path} {' and '.join(parts)}"


def check(change: Change) -> Iterator[Fault | Section]:
    for skill, results in run_tests(change).items():
        files = list(_measure_files(skill.package, results.arcs))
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
    skill: Skill, results: TestResults, files: list[_FileCoverage], change: Change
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


def _measure_files(package: Package, arcs: Arcs) -> Iterator[_FileCoverage]:
    """Yields the coverage of every released Python file, even one that nothing imports."""
    for path, raw in package.content.items():
        if path.lower().endswith(".py"):
            try:
                yield _measure_file(path, raw, arcs.get(path, ()))
            except (coverage.CoverageException, SyntaxError, ValueError, RecursionError) as error:
                yield _FileCoverage(path, 0, [], [], str(error).rpartition("as Python source: ")[2])


def _measure_file(path: str, raw: bytes, arcs: Iterable[tuple[int, int]]) -> _FileCoverage:
    with tempfile.TemporaryDirectory(prefix="skillramp-") as scratch:
        source, report = Path(scratch).resolve() / "source.py", Path(scratch, "report.json")
        source.write_bytes(raw)
        tool = coverage.Coverage(data_file=None, branch=True, config_file=False)
        tool.clear_exclude("exclude")
        tool.clear_exclude("partial")
        tool.get_data().add_arcs({str(source): set(arcs)})
        with warnings.catch_warnings(action="ignore"):
            tool.json_report([str(source)], outfile=str(report))
        [found] = json.loads(report.read_bytes())["files"].values()
    total = found["summary"]["num_statements"] + found["summary"]["num_branches"]
    branches = [start for start, _ in found["missing_branches"]]
    return _FileCoverage(path, total, found["missing_lines"], branches)


def _ranges(numbers: list[int]) -> str:
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in groups]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:20]]
    return ", ".join(shown) + ", …" * (len(runs) > 20)
