from dataclasses import replace

import pytest

from skillramp.rollout.plan import Plan, Step
from skillramp.rollout.signals import KNOWN_MEASURES
from skillramp.rollout.state import Rollout
from tests.support.trial import DISLIKED, FAILED, REFUSED, Trial, call, measure

FIRST = Rollout("query_order", "1.3.0", "1.2.0", Plan(), None, 0, 0, "canary", percent=5)
LAST = replace(FIRST, step=2, percent=50)
NAMED = replace(LAST, plan=Plan(measures=(KNOWN_MEASURES["correct"],)))
HOUR, DAY = 3600, 86400
FAST, SLOW = call(duration_ms=10), call(duration_ms=900)
RIGHT, WRONG = measure(correct=True), measure(correct=False)


def test_a_rollback_gives_its_numbers():
    step, reason = Trial(FIRST).add(5, 783, 35).add(5, 7, 6, FAILED, finished=False).decide(1)
    assert step == "roll_back"
    assert reason.startswith(
        "6 of 41 canary sessions failed (14.6%), against 7 of 790 on 1.2.0 (0.9%); errors evidence"
    )


@pytest.mark.parametrize("hold", [None, "pause", "approval", "deadline", "doubt"])
def test_guards_run_under_every_hold(hold):
    assert Trial(replace(FIRST, hold=hold)).add(5, 0, 2, FAILED).decide(1)[0] == "roll_back"


@pytest.mark.parametrize(
    ("guard", "event"),
    [("refusals", REFUSED), ("assertions", call(assertion_failed=True)), ("feedback", DISLIKED)],
)
def test_the_other_flags_need_more_evidence(guard, event):
    trial = Trial(LAST).add(50, 9, 0).add(50, 0, 8, event)
    assert trial.decide(1)[0] == "hold"
    step, reason = trial.add(50, 0, 1, event).decide(1)
    assert (step, f"{guard} evidence" in reason) == ("roll_back", True)


def test_latency_needs_sessions_on_both_arms_and_ignores_a_few_milliseconds():
    assert Trial(LAST).add(50, 30, 0).add(50, 0, 30, SLOW).decide(1)[0] == "hold"
    quick = Trial(LAST).add(50, 300, 0, call(duration_ms=1)).add(50, 0, 300, call(duration_ms=7))
    assert quick.decide(1)[0] == "hold"
    step, reason = Trial(LAST).add(50, 8, 0, FAST).add(50, 0, 8, SLOW).decide(1)
    assert step == "roll_back"
    assert reason.startswith("a call took 900 ms in the mean of 8 canary sessions, against 10 ms")


@pytest.mark.parametrize("easy", [0, 400])
def test_a_slower_and_dearer_fix_for_a_version_that_fails_fast_is_promoted(easy):
    trial = Trial(LAST).add(50, easy, easy, FAST, measure(tokens=10))
    trial.add(50, 100, 0, call("TIMEOUT", duration_ms=1), measure(tokens=1))
    assert trial.add(50, 0, 100, SLOW, measure(tokens=900)).decide()[0] == "promote"


def test_errors_in_both_arms_do_not_hide_a_few_very_dear_sessions():
    trial = Trial(LAST).add(50, 30, 30, FAILED).add(50, 400, 388, measure(tokens=10))
    step, reason = trial.add(50, 0, 12, measure(tokens=10_000)).decide(1)
    assert (step, "tokens averaged 310 over 400 canary sessions" in reason) == ("roll_back", True)


@pytest.mark.parametrize(
    ("dear", "step"), [((0, 1), "promote"), ((0, 2), "hold"), ((1, 3), "promote")]
)
def test_two_very_dear_sessions_hold_a_promotion(dear, step):
    trial = Trial(LAST).add(50, 500, 500, measure(tokens=10)).add(50, *dear, measure(tokens=10_000))
    assert trial.decide()[0] == step


def test_a_shared_outage_is_not_blamed_on_the_canary():
    assert Trial(FIRST).add(5, 950, 50, FAILED).decide(1)[0] == "hold"


@pytest.mark.parametrize("now", [HOUR, 4 * DAY])
def test_a_canary_that_never_ran_is_not_promoted_because_stable_did_not_either(now):
    found = Trial(LAST).add(50, 900, 900, FAILED).decide(now)
    assert found == ("hold", "most of its sessions fail, so nothing shows that it works")


def test_each_session_counts_with_its_own_share():
    trial = Trial(replace(LAST, percent=5)).add(50, 900, 900).add(50, 100, 100, FAILED)
    assert trial.decide(1)[0] == "hold"


def test_a_step_needs_its_hold_and_a_finished_canary_session_of_its_own():
    some = Trial(FIRST).add(5, 19, 1)
    assert some.decide(1799) == ("hold", "this step holds for 1s more")
    assert some.decide(1800)[0] == "advance"
    assert some.decide(rollout=replace(FIRST, step=1, percent=25))[0] == "hold"
    assert Trial(FIRST).add(5, 19, 1, finished=False).decide()[0] == "hold"


@pytest.mark.parametrize("now", [HOUR, 4 * DAY])
def test_the_last_step_needs_a_session_of_its_own_too(now):
    trial = Trial(LAST).add(25, 3000, 1000)
    assert trial.decide(now) == ("hold", "no canary session has finished on this step")
    assert trial.add(50, 1, 1).decide(now)[0] == "promote"


def test_silence_holds_until_the_deadline():
    assert Trial(FIRST).decide(14 * DAY - 1) == ("hold", "no session has reported yet")
    assert Trial(FIRST).decide(14 * DAY)[0] == "give_up"
    assert Trial(replace(FIRST, hold="pause")).decide(99 * DAY)[0] == "hold"


def test_proof_of_safety_needs_finished_sessions():
    assert Trial(LAST).add(50, 498, 497).decide()[0] == "hold"
    assert Trial(LAST).add(50, 498, 498).decide()[0] == "promote"
    assert Trial(LAST).add(50, 498, 498, finished=False).decide()[0] == "hold"
    assert Trial(replace(LAST, lowered=True)).add(50, 498, 498).decide()[0] == "hold"


def test_three_days_and_twenty_sessions_without_doubt_are_enough():
    trial = Trial(LAST).add(50, 20, 19)
    assert trial.decide(9 * DAY)[0] == "hold"
    assert trial.add(50, 0, 1).decide(3 * DAY - 1)[0] == "hold"
    step, reason = trial.decide(3 * DAY)
    assert step == "promote"
    assert "20 canary sessions could not have shown an error rate below 15.0%" in reason
    assert trial.decide(9 * DAY, replace(LAST, plan=Plan(promote_after_s=None)))[0] == "hold"
    assert trial.add(50, 0, 3, FAILED).decide(9 * DAY)[0] == "hold"
    assert trial.decide(14 * DAY)[0] == "give_up_in_doubt"


def test_a_promotion_on_time_waits_for_the_reports_of_a_named_measure():
    trial = Trial(NAMED).add(50, 30, 30).add(50, 9, 9, RIGHT)
    assert trial.decide(4 * DAY)[0] == "hold"
    assert trial.add(50, 0, 1, RIGHT).decide(4 * DAY)[0] == "promote"


def test_doubt_that_comes_after_the_deadline_closes_the_canary_too():
    trial = Trial(replace(LAST, hold="deadline")).add(50, 9, 5)
    assert trial.decide()[0] == "hold"
    assert trial.add(50, 0, 3, FAILED).decide()[0] == "give_up_in_doubt"


def test_an_approval_is_asked_for_with_the_evidence_in_hand():
    asking = replace(LAST, plan=Plan(steps=(Step(50, approve=True),)), step=0)
    assert Trial(asking).add(50, 10, 10).decide(1)[0] == "hold"
    assert Trial(asking).add(50, 498, 498).decide(1)[0] == "ask"


def test_too_few_canary_sessions_hold_promotion():
    step, reason = Trial(LAST).add(50, 2000, 200).decide()
    assert step == "hold"
    assert "9.1% of the sessions that report, where 50.0% was requested" in reason


def test_too_many_canary_sessions_stop_the_guards():
    trial = Trial(FIRST).add(5, 90, 270).add(5, 10, 30, FAILED)
    assert trial.decide(1)[0] == "stop_guards"
    assert trial.decide(1, replace(FIRST, hold="unfair_shares"))[0] == "hold"


def test_six_thumbs_down_against_one_hold_promotion():
    trial = Trial(LAST).add(50, 600, 600).add(50, 1, 1, DISLIKED)
    assert trial.decide()[0] == "promote"
    step, reason = trial.add(50, 0, 5, DISLIKED).decide()
    assert step == "hold"
    assert reason.startswith("6 of 606 canary sessions got a thumbs-down (1.0%), against 1 of 601")
    assert "feedback evidence 4.3" in reason


def test_errors_are_blamed_on_the_errors_guard_alone():
    guards = Trial(LAST).add(50, 20, 0, FAST).add(50, 0, 20, FAILED, FAST).assess().guards
    assert guards.pop("errors").evidence > 1000
    assert [guard.evidence for guard in guards.values()] == pytest.approx([1] * 4)


def healthy():
    trial = Trial(LAST).add(50, 49_500, 49_500).add(50, 500, 500, FAILED)
    trial.assess()
    return trial


def test_a_break_after_a_long_healthy_run_is_caught():
    trial = healthy()
    assert trial.add(50, 10, 0).add(50, 0, 10, FAILED).decide(1)[0] == "hold"
    step, reason = trial.add(50, 0, 10, FAILED).decide()
    assert step == "roll_back"
    assert "it is the most recent sessions that are worse; errors evidence" in reason


def test_the_first_refusals_after_a_long_run_with_errors_are_caught():
    step, reason = healthy().add(50, 0, 25, REFUSED).decide()
    assert (step, "refusals evidence" in reason) == ("roll_back", True)


def test_wrong_answers_after_a_long_healthy_run_are_caught():
    trial = Trial(LAST).add(50, 45_000, 45_000, RIGHT).add(50, 5000, 5000, WRONG)
    assert trial.decide(1)[0] == "hold"
    step, reason = trial.add(50, 18, 0, RIGHT).add(50, 2, 20, WRONG).decide(1)
    assert (step, "most recent sessions" in reason) == ("roll_back", True)


def test_a_better_canary_is_not_blamed_when_both_arms_get_slow():
    trial = Trial(LAST)
    for _ in range(20):
        trial.add(50, 200, 0, call(duration_ms=100)).add(50, 0, 200, FAST).assess()
    for _ in range(20):
        assert trial.add(50, 70, 70, SLOW).assess().guards["latency"].evidence <= 1


@pytest.mark.parametrize(
    ("right", "wrong", "step", "words"),
    [
        ((900, 900), (100, 100), "promote", "correct was false in 100 of 1,000 canary sessions"),
        ((0, 0), (0, 0), "hold", "no canary session has reported correct"),
        ((900, 0), (100, 0), "hold", "no canary session has reported correct"),
        ((900, 2), (100, 0), "hold", "safety evidence for correct is"),
        ((90, 60), (10, 40), "roll_back", "40 of 100 canary sessions (40.0%), against 10 of 100"),
        # A judge that samples one arm ten times as often neither blames nor hides the canary.
        ((450, 4500), (50, 500), "promote", "against 50 of 500"),
        ((4500, 450), (500, 50), "promote", "against 500 of 5,000"),
        ((75, 750), (425, 4250), "promote", "against 425 of 500"),
        ((900, 40), (100, 60), "roll_back", "60 of 100 canary sessions"),
        ((90, 400), (10, 600), "roll_back", "600 of 1,000 canary sessions"),
        # One that reports only wrong answers, or few of the right ones.
        ((0, 0), (0, 40), "roll_back", "correct reported a failure in 40 of 6,000 canary"),
        ((0, 0), (0, 8), "hold", "promotion waits while a guard's evidence is 3 or more"),
        ((0, 0), (600, 600), "promote", "against 600 of 6,000"),
        ((5, 1), (30, 180), "roll_back", "correct evidence"),
        ((1, 1), (3, 18), "hold", "promotion waits while a guard's evidence is 3 or more"),
        # Successes are truly rare, and the canary is sampled four times as often.
        ((3, 7), (97, 393), "promote", "correct"),
    ],
)
def test_a_judge_may_sample_in_any_way(right, wrong, step, words):
    unsampled = (6000 - a - b for a, b in zip(right, wrong, strict=True))
    found = Trial(NAMED).add(50, *unsampled).add(50, *right, RIGHT).add(50, *wrong, WRONG).decide()
    assert (found[0], words in found[1]) == (step, True), found


def test_a_judge_that_takes_one_arm_after_the_other_blames_neither():
    for first in ((0, 1), (1, 0)):
        trial = Trial(LAST).add(50, 1000, 1000)
        for stable, canary in [first] * 30 + [first[::-1]] * 30:
            trial.add(50, 9 * stable, 9 * canary, RIGHT).add(50, stable, canary, WRONG)
            assert trial.assess().guards["measure:correct"].evidence < 3


def test_a_full_block_of_one_arm_is_kept_for_the_other():
    trial = Trial(LAST).add(50, 0, 2500)
    for tokens in range(100, 125):
        trial.add(50, 100, 0, measure(tokens=tokens)).assess()
    assert trial.add(50, 0, 20, measure(tokens=400)).decide(1)[0] == "roll_back"


def test_a_first_step_of_zero_ends_with_its_hold_and_needs_no_sessions():
    internal = replace(FIRST, plan=Plan(steps=(Step(0, 60), Step(50))), percent=0)
    assert Trial(internal).decide(59)[0] == "hold"
    assert Trial(internal).decide(60)[0] == "advance"
    assert Trial(replace(internal, lowered=True)).decide(60)[0] == "hold"
