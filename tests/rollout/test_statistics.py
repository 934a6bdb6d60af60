"""Known answers, worked out apart from this code."""

import pytest

from skillramp.core.assign import bucket
from skillramp.rollout.assessment import Counts, sessions_needed
from skillramp.rollout.plan import Plan
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import harm, safety
from tests.support.counts import FAILED, sessions


@pytest.mark.parametrize(
    ("session", "expected"), [("a", 1530), ("conversation-42", 3005), ("会话-7", 6087)]
)
def test_bucket(session, expected):
    assert bucket("query_order", "1.3.0", session) == expected


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        ({}, 1),
        ({0.05: (0, 1)}, 6.6015),
        ({0.05: (0, 2)}, 72.9335),
        ({0.05: (20, 2)}, 0.6087),
        ({0.5: (0, 5)}, 14.9477),
        ({0.5: (0, 6)}, 27.2023),
        ({0.05: (0, 1), 0.25: (1, 1)}, 3.9255),
    ],
)
def test_harm(bad, expected):
    assert harm(bad) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("failed", "expected"), [((0, 0), 20.3554), ((5, 5), 3.0456), ((5, 20), 0.1994)]
)
def test_safety_after_a_thousand_good_sessions(failed, expected):
    finished = {0.5: (500 + failed[0], 500 + failed[1])}
    assert safety(finished, {0.5: failed}, 0.01) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("margin", "expected"), [(0.01, 996), (0.05, 201)])
def test_sessions_needed_without_failures(margin, expected):
    rollout = Rollout("skill", "2.0.0", "1.0.0", Plan(margin=margin), None, 0, 0, "canary")
    assert sessions_needed(rollout, Counts()) == expected


def test_a_billion_sessions_neither_overflow_nor_underflow():
    assert harm({0.05: (0, 10**9)}) > 1e80
    assert harm({0.05: (10**9, 0)}) == 0
    assert safety({0.5: (10**9, 10**9)}, {}, 0.01) > 1e80


def test_no_number_of_sessions_promotes_a_canary_that_keeps_failing():
    rollout = Rollout("skill", "2.0.0", "1.0.0", Plan(), None, 0, 0, "canary")
    counts = Counts(sessions(5, 0, 1, FAILED, finished=False) + sessions(5, 40, 1, finished=False))
    assert sessions_needed(rollout, counts) is None
