"""Measures how much of a skill's Python its tests ran."""

import json
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import coverage

from skillramp.package.package import Package
from skillramp.review.testing.sandboxed_calls import Arcs


class FileCoverage(NamedTuple):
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


def measure(package: Package, arcs: Arcs) -> Iterator[FileCoverage]:
    """Yields the coverage of every released Python file, even one that nothing imports."""
    for path, raw in package.content.items():
        if path.lower().endswith(".py"):
            try:
                yield _measure(path, raw, arcs.get(path, ()))
            except (coverage.CoverageException, SyntaxError, ValueError, RecursionError) as error:
                yield FileCoverage(path, 0, [], [], str(error).rpartition("as Python source: ")[2])


def _measure(path: str, raw: bytes, arcs: Iterable[tuple[int, int]]) -> FileCoverage:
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
    return FileCoverage(path, total, found["missing_lines"], branches)


def _ranges(numbers: list[int]) -> str:
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in groups]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:20]]
    return ", ".join(shown) + ", …" * (len(runs) > 20)
