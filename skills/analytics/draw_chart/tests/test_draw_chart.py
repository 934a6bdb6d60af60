from xml.etree import ElementTree

import pytest
from run import BOTTOM, TOP, axis, draw


@pytest.mark.parametrize(
    ("values", "ticks"),
    [([120, 150], [0, 50, 100, 150]), ([-3, 4], [-4, -2, 0, 2, 4]), ([0], [0, 1])],
)
def test_the_axis_is_round_and_includes_zero(values, ticks):
    assert axis(values) == ticks


def test_a_bar_is_as_tall_as_its_value():
    *_, bars = draw(["half", "full"], [5, 10], "bar", "")
    assert f" {BOTTOM:.1f}V{(BOTTOM + TOP) / 2:.1f}M" in bars
    assert f' {BOTTOM:.1f}V{TOP:.1f}"' in bars


def test_a_label_stays_text():
    svg = ElementTree.fromstring(f"<svg>{''.join(draw(['<b>R&D'], [1], 'line', '销售'))}</svg>")
    assert {"<b>R&D", "销售"} <= {text.text for text in svg.iter("text")}
