"""A rollout's sessions, counted by signal. The controller decides from these counts alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from skillramp.rollout.signals import BASELINE, ERRORS, MEASURE_PREFIX


class Cell(NamedTuple):
    """A group of sessions that are alike in one signal."""

    signal: str
    canary: bool
    share: int  # the canary's share in buckets, at the time that the session was placed
    level: int
    failed: bool  # whether the session had an error


@dataclass(frozen=True)
class Counts:
    cells: Mapping[Cell, int] = field(default_factory=dict)
    # The sum of the sessions' values of a measure, by signal and whether the arm is the canary.
    totals: Mapping[tuple[str, bool], float] = field(default_factory=dict)
    # The lowest that each test's scores have been at any tick. See `statistics.recent_harm`.
    floors: Mapping[str, list[float]] = field(default_factory=dict)

    @cached_property
    def by_signal(self) -> dict[str, list[tuple[Cell, int]]]:
        found = defaultdict(list)
        for cell, count in self.cells.items():
            if count:
                found[cell.signal].append((cell, count))
        return dict(found)

    @property
    def sessions(self) -> int:
        return sum(self.arms())

    def of(self, signal: str, at_least: int = BASELINE) -> list[tuple[Cell, int]]:
        return [each for each in self.by_signal.get(signal, ()) if each[0].level >= at_least]

    def arms(self, signal: str = ERRORS.name, at_least: int = BASELINE) -> tuple[int, int]:
        """Returns how many sessions on stable, and on the canary, have this level or a worse."""
        pairs = by_share(self.of(signal, at_least)).values()
        return sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)

    def measures(self) -> dict[str, str]:
        """Returns the signal of each measure that was reported, by the measure's name."""
        found = (each for each in sorted(self.by_signal) if each.startswith(MEASURE_PREFIX))
        return {signal.removeprefix(MEASURE_PREFIX): signal for signal in found}

    def mean(self, signal: str, canary: bool) -> float | None:
        sessions = self.arms(signal)[canary]
        # Rounding hides the last bits of the sum, which depend on the order of the reports.
        return float(f"{self.totals.get((signal, canary), 0) / sessions:.9g}") if sessions else None


def by_share(cells: Iterable[tuple[Cell, int]]) -> dict[int, list[int]]:
    """Returns, for each share, how many of the sessions were on stable and on the canary."""
    found: dict[int, list[int]] = {}
    for cell, count in cells:
        found.setdefault(cell.share, [0, 0])[cell.canary] += count
    return found
