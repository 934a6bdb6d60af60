"""Lays out a chart of evidence over time. Coordinates are percents of its width and height."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# Evidence multiplies, so the scale is logarithmic. A value beyond it is drawn at its edge.
_LOWEST, _HIGHEST = 0.1, 1000
_TICKS = (0.1, 1, 10, 100, 1000)


@dataclass(frozen=True)
class Chart:
    points: list[tuple[float, float]]
    limit: float
    ticks: list[tuple[float, float]]  # a value, and its height


def chart(series: Sequence[tuple[float, float]], limit: float, start: float, end: float) -> Chart:
    """Returns the chart of `series`. The line starts at 1, which means no evidence either way."""
    width = max(end - start, 1e-9)
    points = [
        (round(min(max(100 * (at - start) / width, 0), 100), 2), _height(value))
        for at, value in [(start, 1), *series]
    ]
    return Chart(points, _height(limit), [(tick, _height(tick)) for tick in _TICKS])


def _height(value: float) -> float:
    shown = min(max(value, _LOWEST), _HIGHEST)
    return round(100 * math.log(_HIGHEST / shown) / math.log(_HIGHEST / _LOWEST), 2)
