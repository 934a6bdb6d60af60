from dataclasses import replace

import pytest

from skillramp.rollout.analysis import decide as decisions
from skillramp.rollout.analysis.evidence import (
    DISLIKED,
    FAILED,
    FINISHED,
    REFUSED,
    SLOW,
    VERY_SLOW,
    Cell,
)
from skillramp.rollout.plan import Plan, Step
from skillramp.rollout.state import LIVE, Baseline, Rollout


def decide(*args):
    step, reason = decisions.decide(*args)
    return decisions.Decision(step, str(reason))


FIRST = Rollout("query_order", "1.3.0", "1.2.0", Plan(), "running", "", 0, 0, percent=5)
LAST = replace(FIRST, step=2, percent=50)
TIMED = replace(LAST, baseline=Baseline(10, 30))
HOUR = 3600


def sessions(percent, stable, canary, marks=0, *, finished=True):
    marks |= FINISHED * finished
    return {Cell(False, percent * 100, marks): stable, Cell(True, percent * 100, marks): canary}


def test_a_rollback_gives_its_numbers():
    counts = sessions(5, 783, 35) | sessions(5, 7, 6, FAILED, finished=False)
    step, reason = decide(FIRST, counts, 1)
    assert step == "roll_back"
    assert reason.startswith(
        "6 of 41 canary sessions failed (14.6%), against 7 of 790 on 1.2.0 (0.9%); errors evidence"
    )


@pytest.mark.parametrize("state", LIVE)
def test_guards_run_in_every_live_state(state):
    assert decide(replace(FIRST, state=state), sessions(5, 0, 2, FAILED), 1).step == "roll_back"


@pytest.mark.parametrize(
    ("marks", "guard"),
    [(REFUSED, "refusals"), (SLOW | VERY_SLOW, "latency"), (DISLIKED, "feedback")],
)
def test_the_other_guards_need_more_evidence(marks, guard):
    assert decide(TIMED, sessions(50, 8, 0) | sessions(50, 0, 8, marks), 1).step == "hold"
    step, reason = decide(TIMED, sessions(50, 9, 0) | sessions(50, 0, 9, marks), 1)
    assert (step, f"{guard} evidence" in reason) == ("roll_back", True)


def test_the_latency_guard_is_off_without_a_baseline():
    assert (
        decide(LAST, sessions(50, 30, 0) | sessions(50, 0, 30, SLOW | VERY_SLOW), 1).step == "hold"
    )


def test_a_slower_fix_for_a_version_that_fails_fast_is_promoted():
    counts = sessions(50, 100, 0, FAILED) | sessions(50, 0, 100, SLOW | VERY_SLOW)
    assert decide(TIMED, counts, HOUR).step == "promote"


def test_a_shared_outage_is_not_blamed_on_the_canary():
    assert decide(FIRST, sessions(5, 950, 50, FAILED), 1).step == "hold"


def test_each_session_counts_with_its_own_share():
    counts = sessions(50, 900, 900) | sessions(50, 100, 100, FAILED)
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
    assert decide(replace(FIRST, state="paused"), {}, 99 * 86400).step == "hold"


def test_promotion_needs_closed_windows_and_the_safety_test():
    assert decide(LAST, sessions(50, 498, 497), HOUR).step == "hold"
    assert decide(LAST, sessions(50, 498, 498), HOUR).step == "promote"
    assert decide(LAST, sessions(50, 498, 498, finished=False), HOUR).step == "hold"
    assert decide(replace(LAST, percent=0), sessions(50, 498, 498), HOUR).step == "hold"


def test_an_approval_is_asked_for_with_the_evidence_in_hand():
    asking = replace(LAST, plan=Plan(steps=(Step(50, approve=True),)), step=0)
    assert decide(asking, sessions(50, 10, 10), 1).step == "hold"
    assert decide(asking, sessions(50, 498, 498), 1).step == "ask"


def test_too_few_canary_sessions_hold_promotion():
    step, reason = decide(LAST, sessions(50, 2000, 200), HOUR)
    assert step == "hold"
    assert "9.1% of the sessions that report, where 50.0% was requested" in reason


def test_too_many_canary_sessions_stop_the_guards():
    counts = sessions(5, 90, 270) | sessions(5, 10, 30, FAILED)
    assert decide(FIRST, counts, 1).step == "stop_guards"
    assert decide(replace(FIRST, state="inconclusive", guarded=False), counts, 1).step == "hold"
