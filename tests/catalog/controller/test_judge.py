"""A plan's judge, as the catalog publishes it, counts its results and explains it."""

import msgspec
import pytest

from skillramp.agent.client.events import checked_answer
from skillramp.core.judge import id_of
from skillramp.core.snapshot import Snapshot
from tests.support.catalog import QUICK_PLAN, call, measure
from tests.support.engineer import write_instructions

NAME = "write-notes"
JUDGE = {"checks": [{"not_contains": "TODO"}, {"contains": "## Breaking"}]}
GOOD, BAD = "## Breaking\nNothing.", "Nothing breaks."


def set_plan(catalog, judge, **keys):
    catalog.market.write(f"rollout/{NAME}.yaml", QUICK_PLAN | {"judge": judge} | keys)
    catalog.publish()


@pytest.fixture
def judged(catalog):
    write_instructions(catalog.market)
    set_plan(catalog, JUDGE, margin=0.2)
    write_instructions(catalog.market, version="1.1.0")
    catalog.publish()
    return catalog


def published(catalog, by="agent"):
    snapshot = msgspec.json.decode(catalog.get("/api/v1/snapshot", by).data, type=Snapshot)
    [state] = snapshot.skills.values()
    return state


def play(catalog, sessions, answer_of, state=None):
    """Reports a use and its checked answer for each session."""
    state, events = state or published(catalog), []
    for number in sessions:
        version = catalog.resolve(f"s{number}", NAME)["active_version"]
        checked = checked_answer(f"s{number}", state, version, answer_of(version, number))
        events += [call(f"s{number}", NAME, observed="use"), msgspec.to_builtins(checked)]
    assert not catalog.report(*events)["rejected"]
    catalog.tick(1)
    return catalog.status(NAME)


def judged_sessions(status):
    return sum(arm["sessions"] for arm in status["measures"]["correct"].values())


def test_a_version_that_misses_a_check_more_often_is_rolled_back(judged):
    def answer_of(version, number):
        return BAD if number % (2 if version == "1.1.0" else 10) == 0 else GOOD

    status = play(judged, range(150), answer_of)
    assert status["state"] == "rolled_back" and "correct" in status["reason"]


def test_a_sound_version_is_promoted_and_the_status_says_what_was_judged(judged):
    status = play(judged, range(260), lambda *_: GOOD)
    canary = status["measures"]["correct"]["canary"]["sessions"]
    assert status["state"] == "promoted", status["reason"]
    assert f"checks on every answer: 2). Sessions judged: {canary} on" in status["notes"][0]
    assert status["notes"][1] == 'The judge tests: not_contains: "TODO"; contains: "## Breaking"'


@pytest.mark.parametrize(
    ("judge", "advice"),
    [(JUDGE, "only from coding agents"), ({"expectations": ["Short"]}, "connect AGENT --judge")],
)
def test_a_rollout_that_gets_no_results_waits_and_says_why(judged, judge, advice):
    set_plan(judged, judge, margin=0.2)
    judged.report(*(call(f"s{number}", NAME) for number in range(150)))
    for after_s, state in ((1, "running"), (15 * 86400, "inconclusive")):
        judged.tick(after_s)
        status = judged.status(NAME)
        assert status["state"] == state and "has reported correct" in status["reason"]
        assert advice in " ".join(status["notes"])


def test_a_judge_whose_measure_is_ignored_holds_nothing(judged):
    set_plan(judged, JUDGE, margin=0.2, measures={"correct": "ignore"})
    assert play(judged, range(150), lambda *_: BAD)["state"] == "promoted"


def test_another_judge_starts_from_nothing_and_another_sample_does_not(judged):
    judge = JUDGE | {"expectations": ["Short"]}
    set_plan(judged, judge)
    old = published(judged)
    play(judged, range(6), lambda *_: BAD)
    judged.report(measure("s0", NAME, correct=True))  # the team's own report
    set_plan(judged, judge | {"sample": 1})
    judged.tick(1)
    assert judged_sessions(judged.status(NAME)) == 6

    set_plan(judged, {"checks": [{"contains": "Nothing"}]})
    status = play(judged, range(6, 9), lambda *_: BAD, state=old)
    assert (judged_sessions(status), status["left_out"]["other_judge"]) == (1, 3)
    assert sum(arm["bad"]["measure:correct"] for arm in status["arms"].values()) == 0
    assert judged_sessions(play(judged, range(9, 13), lambda *_: BAD)) == 5


def test_an_answer_without_a_result_is_counted_and_is_no_evidence(judged):
    about = {"judge": id_of(published(judged).judge), "not_judged": "judge_failed"}
    failed = measure("s1", NAME) | about
    receipt = judged.report(call("s1", NAME), failed, failed, measure("s1", NAME, a=1) | about)
    status = judged.status(NAME)
    assert (receipt["accepted"], receipt["duplicates"], len(receipt["rejected"])) == (2, 1, 1)
    assert (judged_sessions(status), status["left_out"]) == (0, {"judge_failed": 1})
    assert "the judge failed, timed out or gave no clear grade: 1." in " ".join(status["notes"])


def test_only_those_who_run_or_own_the_judge_can_read_it(judged):
    set_plan(judged, {"checks": [{"not_contains": "Project Osprey"}]})
    reader = judged.token("reader", "reader")
    paths = [f"/api/v1/{each}" for each in ("snapshot", "audit", f"rollouts/{NAME}", "rollouts")]
    paths += [f"/rollouts/{NAME}", f"/rollouts/{NAME}/plan", f"/skills/{NAME}"]

    def places(by):
        found = {path: judged.get(path, by, status=None).text for path in paths}
        found["check-in"] = judged.post("/api/v1/check-in", by, follow=[NAME]).text
        return {path for path, text in found.items() if "Osprey" in text}

    assert places(None) == places(reader) == set()
    assert {"check-in", "/api/v1/snapshot"} <= places("agent")
    assert f"/rollouts/{NAME}" in places("operator")
    assert "its earlier results no longer count" in judged.get("/api/v1/audit", "operator").text
