"""After the promotion: the watch, its alarms and re-checks. And the freeze, which stops them."""

import functools

import pytest
import sqlalchemy as sa

from tests.support import watch
from tests.support.catalog import call, measure
from tests.support.watch import DAY, sessions, until_a_step


@pytest.fixture
def merge(catalog):
    """1.0.0 is stable. Calling this merges another version, or keys of the plan."""
    watch.merge(catalog, "1.0.0")
    return functools.partial(watch.merge, catalog)


@pytest.fixture
def promote(catalog, merge):
    def promote(version="1.1.0", **measures):
        merge(version)
        sessions(catalog, 70, **measures)
        assert "which is no proof of safety" in catalog.tick(3 * DAY)[0]

    return promote


def test_a_promoted_version_is_watched_for_thirty_days(catalog, promote):
    promote()
    status = catalog.status()
    assert (status["state"], status["promotion"]) == ("promoted", "time")
    assert status["watched_until"] == catalog.clock.now + 30 * DAY
    sessions(catalog, 5)
    assert catalog.tick(30 * DAY - 1) == []
    assert catalog.status()["watched"]["sessions"] == 5
    assert catalog.status()["arms"] == status["arms"]
    assert "skillramp_rollout_watched_until" in catalog.get("/metrics").text
    assert catalog.tick(1) == ["query_order 1.1.0 is no longer watched: its time is up"]
    assert catalog.status()["watched_until"] is None
    assert catalog.status()["reason"] == status["reason"]
    sessions(catalog, 20, ["1.1.0"])
    assert catalog.tick(1) == []


@pytest.mark.both_databases
def test_a_late_break_is_rechecked_and_rolled_back(catalog, promote):
    promote()
    running = sessions(catalog, 30)
    catalog.tick(1)
    said = until_a_step(catalog, ["1.1.0"])
    assert "is re-checked at 50% against the previous version" in said
    assert "sessions failed (100.0%), against 0 of" in said
    status = catalog.status()
    assert (status["state"], status["stable"], status["canary"]) == ("rechecking", "1.0.0", "1.1.0")
    assert {catalog.resolve(each)["active_version"] for each in running} == {"1.1.0"}
    assert "1.1.0 rolled back at 50%" in until_a_step(catalog, ["1.1.0"])
    assert {catalog.resolve(each)["active_version"] for each in running} == {"1.0.0"}


def test_a_recheck_needs_more_evidence_than_the_first_canary(catalog, promote):
    def limits():
        tests = catalog.status()["tests"]
        return tests["errors"]["limit"], tests["measure:correct"]["limit"]

    promote(correct={"1.0.0": True, "1.1.0": True})
    assert limits() == (25, 200)
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    assert limits()[0] >= 100


def test_a_version_that_lives_through_an_outage_is_promoted_again(catalog, promote):
    promote()
    until = catalog.status()["watched_until"]
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    during = sessions(catalog, 10, ["1.0.0", "1.1.0"]) | sessions(catalog, 60)
    assert catalog.tick(1) == []
    given = {each: catalog.resolve(each)["active_version"] for each in during}
    assert (given, set(given.values())) == (during, {"1.0.0", "1.1.0"})
    assert "1.1.0 is promoted again after its re-check" in catalog.tick(3 * DAY)[0]
    status = catalog.status()
    assert (status["state"], status["stable"], status["watched_until"]) == (
        "promoted",
        "1.1.0",
        until,
    )
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])


@pytest.mark.parametrize(
    ("name", "usual", "later", "words"),
    [
        ("tokens", 100, 300, "had tokens above 100"),
        ("score", 0.9, 0.5, "had score below 0.9"),
        ("correct", True, False, "had correct below 1"),
    ],
)
def test_measures_are_watched_too(catalog, promote, name, usual, later, words):
    promote(**{name: {"1.0.0": usual, "1.1.0": usual}})
    worse = {name: {"1.0.0": usual, "1.1.0": later}}
    assert words in until_a_step(catalog, **worse)
    assert f"rolled back at 50%: {name}" in until_a_step(catalog, **worse)


def test_a_new_model_that_makes_both_versions_dearer_raises_one_alarm(catalog, promote):
    promote(tokens={"1.0.0": 100, "1.1.0": 100})
    dearer = {"1.0.0": 300, "1.1.0": 300}
    assert "re-checked" in until_a_step(catalog, tokens=dearer)
    sessions(catalog, 70, tokens=dearer)
    assert "promoted again" in catalog.tick(3 * DAY)[0]
    sessions(catalog, 60, tokens=dearer)
    assert catalog.tick(1) == []


def test_a_judge_that_reports_after_the_promotion_still_counts(catalog, merge):
    merge("1.1.0")
    given = sessions(catalog, 70)
    assert "promoted" in catalog.tick(3 * DAY)[0]
    catalog.report(*(measure(s, correct=version == "1.0.0") for s, version in given.items()))
    assert "re-checked" in catalog.tick(1)[0]
    assert "rolled back" in catalog.tick(1)[0]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("yanked", "1.0.0 was taken back"),
        ("major", "it is a major version"),
        ("forced", "its promotion was forced"),
        ("no steps", "it is released without a canary"),
        ("frozen", "rollouts are frozen"),
    ],
)
def test_where_there_can_be_no_recheck_a_person_is_told_once_a_day(
    catalog, merge, promote, case, words
):
    sessions(catalog, 30)
    if case == "forced":
        merge("1.1.0")
        catalog.steer("promote")
    elif case == "no steps":
        merge("1.1.0", steps=[])
    else:
        promote("2.0.0" if case == "major" else "1.1.0")
    if case == "yanked":
        catalog.post("/api/v1/skills/query_order/1.0.0/yank", "operator", reason="old")
    if case == "frozen":
        catalog.post("/api/v1/freeze", "operator", reason="holiday")
    broken = ["1.1.0", "2.0.0"]
    said = until_a_step(catalog, broken)
    assert "needs a person" in said and words in said
    status = catalog.status()
    assert (status["state"], status["percent"]) == ("promoted", 100)
    assert any(words in note for note in status["notes"])
    assert catalog.get("/api/v1/audit", "operator").json["entries"][0]["state"] == "promoted"
    assert 'skillramp_rollout_alarm{skill="query_order",version="' in catalog.get("/metrics").text
    sessions(catalog, 2, broken)
    assert catalog.tick(DAY - 10) == []
    sessions(catalog, 2, broken)
    assert "needs a person" in catalog.tick(10)[0]
    sessions(catalog, 400)
    assert "raises no alarm any more" in catalog.tick(DAY)[0]


@pytest.mark.parametrize("change", [{"watch": "never"}, {"active_version": "1.0.0"}])
def test_a_plan_ends_the_watch(catalog, market, promote, change):
    promote()
    market.write("rollout/query_order.yaml", change)
    catalog.publish()
    assert catalog.status()["watched_until"] is None
    sessions(catalog, 20, ["1.0.0", "1.1.0"])
    assert catalog.tick(1) == []


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_newer_version_ends_a_recheck_without_promoting_it(catalog, merge, promote, is_frozen):
    promote()
    running = sessions(catalog, 5)
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    if is_frozen:
        catalog.post("/api/v1/freeze", "operator", reason="incident")
    status = merge("1.2.0")
    assert (status["stable"], status["canary"]) == ("1.0.0", "1.2.0")
    assert {catalog.resolve(each)["active_version"] for each in running} == {"1.1.0"}


def test_the_history_has_measures_that_named_no_skill(catalog, merge):
    catalog.report(*(e for n in range(40) for e in (call(f"{n}"), measure(f"{n}", None, tokens=9))))
    merge("1.1.0", steps=[])
    assert "had tokens above 9" in until_a_step(catalog, tokens={"1.1.0": 30})


@pytest.mark.parametrize("late", [True, False])
def test_a_measure_that_had_no_history_at_the_promotion_is_watched_too(catalog, merge, late):
    merge("1.1.0")
    given = sessions(catalog, 70)
    catalog.tick(3 * DAY)
    sessions(catalog, 2, score={"1.1.0": 0.9})
    catalog.tick(1)
    assert "too few reports of score" in catalog.status()["notes"][-1]
    if late:
        catalog.report(*(measure(each, score=0.9) for each in given))
    else:
        sessions(catalog, 30, score={"1.1.0": 0.9})
    assert catalog.tick(1) == []
    said = until_a_step(catalog, score={"1.1.0": 0.2})
    assert f"earlier ones on {'1.0.0' if late else '1.1.0'}" in said


def test_yanking_the_previous_version_ends_a_recheck(catalog, promote):
    promote()
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    catalog.post("/api/v1/skills/query_order/1.0.0/yank", "operator", reason="old")
    assert set(sessions(catalog, 10).values()) == {"1.1.0"}


def test_a_tick_reads_no_watched_rollout_that_has_no_new_session(catalog, promote):
    promote()
    sessions(catalog, 2)
    catalog.tick(1)
    read = []
    with catalog.store.read() as connection:
        sa.event.listen(connection.engine, "before_cursor_execute", lambda *a: read.append(a[2]))
    catalog.tick(1)
    assert not [each for each in read if "tallies" in each]
    sessions(catalog, 1)
    read.clear()
    catalog.tick(1)
    assert [each for each in read if "tallies" in each]


def test_in_a_freeze_nothing_goes_forward_and_guards_still_work(catalog, merge, market):
    merge("1.0.0", "find_order")
    merge("1.1.0")
    catalog.post("/api/v1/freeze", "operator", reason="holiday")
    sessions(catalog, 250)
    assert catalog.tick(20 * DAY) == []
    assert "rollouts are frozen: holiday (by operator)" in catalog.status()["reason"]
    assert merge("1.1.0", "find_order")["state"] == "pending"
    assert merge("1.0.0", "cancel_order")["stable"] is None
    for action, body in (("promote", {}), ("set", {"percent": 60})):
        assert "unfreeze" in catalog.steer(action, status=409, **body)["error"]
    assert "unfreeze" in catalog.steer("start", "find_order", status=409)["error"]
    assert merge(steps=[{"percent": 80}])["percent"] == 50
    assert "rolled back" in until_a_step(catalog, ["1.1.0"])

    changes = catalog.post("/api/v1/unfreeze", "operator").json["changes"]
    assert "find_order 1.1.0 started at 80%: the freeze has ended" in changes
    assert catalog.status("cancel_order")["stable"] == "1.0.0"
    assert catalog.status()["state"] == "rolled_back"


@pytest.mark.both_databases
def test_a_freeze_ends_on_its_date_and_uses_up_no_deadline(catalog, merge):
    merge("1.1.0")
    now = catalog.clock.now
    catalog.post("/api/v1/freeze", "operator", reason="x", until=now - 1, status=409)
    catalog.post("/api/v1/freeze", "agent", reason="x", status=403)
    catalog.post("/api/v1/freeze", "operator", reason="holiday", until=now + 20 * DAY)
    assert catalog.get("/api/v1/rollouts").json["freeze"]["until"] == now + 20 * DAY
    assert catalog.tick(20 * DAY - 1) == []
    assert catalog.tick(1) == ["The freeze has ended: its time is up"]
    assert catalog.tick(14 * DAY - 1) == []
    assert "inconclusive" in catalog.tick(1)[0]


def test_the_commands_freeze_and_unfreeze(market):
    market.skill()
    market.commit()
    market.cli("sync")
    said = market.cli("rollout", "freeze", "--reason=holiday", "--until=2099-01-04T09:00Z").stdout
    assert "frozen until 2099-01-04 09:00 UTC: holiday" in said
    assert "holiday" in market.cli("rollout", "status").stdout
    assert (
        "such as 2027-01-04"
        in market.cli("rollout", "freeze", "--reason=x", "--until=1/2/27", exit_code=2).stderr
    )
    assert "The freeze has ended" in market.cli("rollout", "unfreeze").stdout
    assert market.cli("rollout", "unfreeze").stdout == "Rollouts were not frozen.\n"


def test_a_dearer_fix_is_not_rechecked_against_the_version_that_failed_fast(catalog, merge):
    merge("1.1.0")
    sessions(catalog, 70, ["1.0.0"], tokens={"1.0.0": 10, "1.1.0": 100})
    assert "promoted" in catalog.tick(3 * DAY)[0]
    for _ in range(2):
        sessions(catalog, 40, tokens={"1.1.0": 100})
        assert catalog.tick(1) == []
    assert "had tokens above 100" in until_a_step(catalog, tokens={"1.1.0": 300})
