"""Known answers, worked out apart from this code."""

import math
from itertools import combinations

import numpy as np
import pytest

from skillramp.core.assign import bucket
from skillramp.rollout.plan import Plan
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import harm, ranks, safety, value_scores
from tests.support.trial import FAILED, Trial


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
    assert Trial(rollout).assess().sessions_needed() == expected


def test_a_billion_sessions_neither_overflow_nor_underflow():
    assert harm({0.05: (0, 10**9)}) > 1e80
    assert harm({0.05: (10**9, 0)}) == 0
    assert safety({0.5: (10**9, 10**9)}, {}, 0.01) > 1e80


def test_no_number_of_sessions_promotes_a_canary_that_keeps_failing():
    rollout = Rollout("skill", "2.0.0", "1.0.0", Plan(), None, 0, 0, "canary")
    trial = Trial(rollout).add(5, 0, 1, FAILED, finished=False).add(5, 40, 1, finished=False)
    assert trial.assess().sessions_needed() is None


def test_equal_values_share_their_mid_rank():
    found = ranks(np.array([3.0, 1, 3, 9]), np.array([1.0, 4, 2, 3]))
    assert found.tolist() == [0.55, 0.2, 0.55, 0.85]


@pytest.mark.parametrize("on_canary", [(11,), (9, 10, 11), (0, 5, 7), (6, 7, 8, 9, 10, 11)])
def test_a_value_score_is_close_to_the_exact_one_over_every_choice_of_arms(on_canary):
    log_weights = np.outer([1, 2, 4, 8], (np.arange(12) + 0.5) / 12)
    choices = [log_weights[:, each].sum(axis=1) for each in combinations(range(12), len(on_canary))]
    exact = log_weights[:, on_canary].sum(axis=1) - np.log(np.exp(choices).mean(axis=0))
    found = value_scores(log_weights, np.isin(np.arange(12), on_canary) * 1.0, np.ones(12))
    assert found == pytest.approx(exact, abs=math.log(1.1))
