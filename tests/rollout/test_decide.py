from dataclasses import replace

import pytest

from skillramp.rollout import assessment
from skillramp.rollout import decide as decisions
from skillramp.rollout.assessment import Counts
from skillramp.rollout.plan import Measure, Plan, Step
from skillramp.rollout.signals import GOOD, VERY_BAD, Cutoffs
from skillramp.rollout.state import Rollout
from tests.support.counts import FAILED, SLOW, sessions


def decide(rollout, cells, now, **more):
    step, reason = decisions.decide(rollout, Counts(cells, **more), now)
    return decisions.Decision(step, str(reason))


FIRST = Rollout("query_order", "1.3.0", "1.2.0", Plan(), None, 0, 0, "canary", percent=5)
LAST = replace(FIRST, step=2, percent=50)
TIMED = replace(LAST, rules={"latency": Cutoffs(cuts=(10, 30))})
HOUR = 3600


def test_a_rollback_gives_its_numbers():
    counts = sessions(5, 783, 35) + sessions(5, 7, 6, FAILED, finished=False)
    step, reason = decide(FIRST, counts, 1)
    assert step == "roll_back"
    assert reason.startswith(
        "6 of 41 canary sessions failed (14.6%), against 7 of 790 on 1.2.0 (0.9%); errors evidence"
    )


@pytest.mark.parametrize("hold", [None, "pause", "approval", "deadline"])
def test_guards_run_in_every_live_state(hold):
    assert decide(replace(FIRST, hold=hold), sessions(5, 0, 2, FAILED), 1).step == "roll_back"


@pytest.mark.parametrize(
    "guard",
    ["refusals", "assertions", "latency", "feedback"],
)
def test_the_other_guards_need_more_evidence(guard):
    good, bad = {guard: GOOD}, {guard: VERY_BAD}
    assert decide(TIMED, sessions(50, 8, 0, good) + sessions(50, 0, 8, bad), 1).step == "hold"
    step, reason = decide(TIMED, sessions(50, 9, 0, good) + sessions(50, 0, 9, bad), 1)
    assert (step, f"{guard} evidence" in reason) == ("roll_back", True)


def test_the_latency_guard_is_off_without_a_baseline():
    assert decide(LAST, sessions(50, 30, 0) + sessions(50, 0, 30, SLOW), 1).step == "hold"


def test_a_slower_fix_for_a_version_that_fails_fast_is_promoted():
    counts = sessions(50, 100, 0, FAILED) + sessions(50, 0, 100, SLOW)
    assert decide(TIMED, counts, HOUR).step == "promote"


def test_a_shared_outage_is_not_blamed_on_the_canary():
    assert decide(FIRST, sessions(5, 950, 50, FAILED), 1).step == "hold"


def test_a_canary_that_never_ran_is_not_promoted_because_stable_did_not_either():
    assert decide(LAST, sessions(50, 900, 900, FAILED), HOUR) == (
        "hold",
        "most of its sessions fail, so nothing shows that it works",
    )


def test_each_session_counts_with_its_own_share():
    counts = sessions(50, 900, 900) + sessions(50, 100, 100, FAILED)
    assert decide(replace(LAST, percent=5), counts, 1).step == "hold"


def test_a_step_needs_its_hold_and_a_finished_canary_session_of_its_own():
    some = sessions(5, 19, 1)
    assert decide(FIRST, some, 1799) == ("hold", "this step holds for 1s more")
    assert decide(FIRST, some, 1800).step == "advance"
    assert decide(FIRST, sessions(5, 19, 1, finished=False), HOUR).step == "hold"
    assert decide(replace(FIRST, step=1, percent=25), some, HOUR).step == "hold"


def test_silence_holds_until_the_deadline():
    assert decide(FIRST, {}, 14 * 86400 - 1) == ("hold", "no session has reported yet")
    assert decide(FIRST, {}, 14 * 86400).step == "give_up"
    assert decide(replace(FIRST, hold="pause"), {}, 99 * 86400).step == "hold"


def test_promotion_needs_closed_windows_and_the_safety_test():
    assert decide(LAST, sessions(50, 498, 497), HOUR).step == "hold"
    assert decide(LAST, sessions(50, 498, 498), HOUR).step == "promote"
    assert decide(LAST, sessions(50, 498, 498, finished=False), HOUR).step == "hold"
    assert (
        decide(replace(LAST, percent=0, set_by_operator=True), sessions(50, 498, 498), HOUR).step
        == "hold"
    )


def test_an_approval_is_asked_for_with_the_evidence_in_hand():
    asking = replace(LAST, plan=Plan(steps=(Step(50, approve=True),)), step=0)
    assert decide(asking, sessions(50, 10, 10), 1).step == "hold"
    assert decide(asking, sessions(50, 498, 498), 1).step == "ask"


def test_too_few_canary_sessions_hold_promotion():
    step, reason = decide(LAST, sessions(50, 2000, 200), HOUR)
    assert step == "hold"
    assert "9.1% of the sessions that report, where 50.0% was requested" in reason


def test_too_many_canary_sessions_stop_the_guards():
    counts = sessions(5, 90, 270) + sessions(5, 10, 30, FAILED)
    assert decide(FIRST, counts, 1).step == "stop_guards"
    assert decide(replace(FIRST, hold="unfair_shares", percent=0), counts, 1).step == "hold"


def test_six_thumbs_down_against_one_hold_promotion():
    healthy = sessions(50, 600, 600)
    assert (
        decide(LAST, healthy + sessions(50, 1, 1, {"feedback": VERY_BAD}), HOUR).step == "promote"
    )
    step, reason = decide(LAST, healthy + sessions(50, 1, 6, {"feedback": VERY_BAD}), HOUR)
    assert step == "hold"
    assert reason.startswith("6 of 606 canary sessions got a thumbs-down (1.0%), against 1 of 601")
    assert "feedback evidence 4.3" in reason


def test_errors_are_blamed_on_the_errors_guard_alone():
    cells = sessions(50, 20, 0, {"latency": GOOD}) + sessions(50, 0, 20, FAILED | {"latency": GOOD})
    guards = assessment.read(TIMED, Counts(cells)).guards
    assert guards.pop("errors") > 1000
    assert set(guards.values()) == {1}


def test_a_break_after_a_long_healthy_run_is_caught():
    healthy = sessions(50, 49_500, 49_500) + sessions(50, 500, 500, FAILED)
    floors = assessment.read(LAST, Counts(healthy)).floors
    assert (
        decide(
            LAST, healthy + sessions(50, 10, 0) + sessions(50, 0, 10, FAILED), 1, floors=floors
        ).step
        == "hold"
    )
    step, reason = decide(LAST, healthy + sessions(50, 0, 20, FAILED), HOUR, floors=floors)
    assert step == "roll_back"
    assert "it is the most recent sessions that are worse; errors evidence" in reason


def test_the_first_refusals_after_a_long_run_with_errors_are_caught():
    healthy = sessions(50, 49_500, 49_500) + sessions(50, 500, 500, FAILED)
    floors = assessment.read(LAST, Counts(healthy)).floors
    refused = sessions(50, 0, 25, {"refusals": VERY_BAD})
    step, reason = decide(LAST, healthy + refused, HOUR, floors=floors)
    assert (step, "refusals evidence" in reason) == ("roll_back", True)


CORRECT = Measure("correct", "higher")
MEASURED = replace(LAST, plan=Plan(measures=(CORRECT,)), rules={CORRECT.signal: Cutoffs("higher")})
RIGHT, WRONG = {CORRECT.signal: GOOD}, {CORRECT.signal: VERY_BAD}


@pytest.mark.parametrize(
    ("right", "wrong", "step", "words"),
    [
        ((900, 900), (100, 100), "promote", "correct was false in 100 of 1,000 canary sessions"),
        ((0, 0), (0, 0), "hold", "no canary session has reported correct"),
        ((900, 0), (100, 0), "hold", "no canary session has reported correct"),
        ((900, 2), (100, 0), "hold", "safety evidence for correct is"),
        ((90, 60), (10, 40), "roll_back", "40 of 100 canary sessions (40.0%), against 10 of 100"),
        # A judge that samples the canary ten times as often must not roll it back.
        ((450, 4500), (50, 500), "promote", "against 50 of 500"),
        # A team that reports only wrong answers.
        ((0, 0), (2, 30), "roll_back", "correct evidence"),
    ],
)
def test_a_named_measure_rolls_back_and_must_show_safety(right, wrong, step, words):
    unsampled = sessions(50, *(6000 - a - b for a, b in zip(right, wrong, strict=True)))
    found = decide(
        MEASURED, unsampled + sessions(50, *right, RIGHT) + sessions(50, *wrong, WRONG), HOUR
    )
    assert (found.step, words in found.reason) == (step, True), found.reason


def test_a_first_step_of_zero_ends_with_its_hold_and_needs_no_sessions():
    internal = replace(FIRST, plan=Plan(steps=(Step(0, 60), Step(50))), percent=0)
    assert decide(internal, {}, 59).step == "hold"
    assert decide(internal, {}, 60).step == "advance"
    assert decide(replace(internal, set_by_operator=True), {}, 60).step == "hold"
