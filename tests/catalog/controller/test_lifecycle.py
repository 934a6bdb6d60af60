"""Merges and commands, from a real repository to the versions that sessions get."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp.core.assign import bucket
from tests.support.catalog import QUICK_PLAN, call

IDS = [f"s{n}" for n in range(30)]
PLAN = "rollout/query_order.yaml"


@pytest.fixture
def merge(catalog, market):
    """1.0.0 is stable. Calling this merges another version, a plan, or both."""

    def merge(version=None, plan=None, **keys):
        if version:
            market.skill(version=version, **keys)
        if plan is not None:
            market.write(PLAN, plan)
        catalog.publish()
        return catalog.status()

    market.write("rollout/defaults.yaml", QUICK_PLAN)
    merge("1.0.0")
    return merge


def given(catalog, prefix="", by="agent"):
    return [catalog.resolve(prefix + session, by=by)["active_version"] for session in IDS]


def traffic(catalog, count=100, prefix="t"):
    catalog.report(*(call(f"{prefix}{catalog.clock.now}-{n}") for n in range(count)))


def brief(status):
    return status["state"], status["stable"], status["canary"], status["percent"]


def test_the_first_release_is_stable_and_the_next_is_a_canary(catalog, merge):
    assert brief(catalog.status()) == ("none", "1.0.0", None, 0)
    assert brief(merge("1.1.0")) == ("running", "1.0.0", "1.1.0", 50)
    expected = ["1.1.0" if bucket("query_order", "1.1.0", s) < 5000 else "1.0.0" for s in IDS]
    assert given(catalog) == expected


@pytest.mark.both_databases
def test_a_healthy_version_climbs_the_ladder_and_no_session_moves(catalog, merge):
    steps = [{"percent": 10, "hold": "30m"}, {"percent": 50, "hold": "1h", "approve": True}]
    merge("1.1.0", {"steps": steps, "window": "10m"})
    early = given(catalog)
    traffic(catalog)
    assert catalog.tick(1799) == []
    assert "went on to 50%" in catalog.tick(1)[0]
    catalog.tick(3600)
    assert "about 1" in catalog.status()["next"]
    traffic(catalog, 250)
    assert catalog.tick(599) == []
    assert "awaits approval" in catalog.tick(1)[0]

    assert brief(catalog.steer("approve")) == ("promoted", "1.1.0", "1.1.0", 100)
    assert given(catalog) == early
    assert set(given(catalog, "new")) == {"1.1.0"}


def test_a_manual_start_waits(catalog, merge):
    assert brief(merge("1.1.0", {"start": "manual"})) == ("pending", "1.0.0", "1.1.0", 0)
    assert set(given(catalog)) == {"1.0.0"}
    assert brief(catalog.steer("start")) == ("running", "1.0.0", "1.1.0", 50)
    assert "it is running" in catalog.steer("start", status=409)["error"]


def test_a_pause_stops_the_steps_and_the_deadline_but_not_the_guards(catalog, merge):
    merge("1.1.0")
    catalog.steer("pause")
    traffic(catalog, 250)
    assert catalog.tick(20 * 86400) == []
    catalog.steer("resume")
    catalog.steer("pause")
    bad = [s for s, version in zip(IDS, given(catalog), strict=True) if version == "1.1.0"]
    catalog.report(*(call(session, code="TIMEOUT") for session in bad))
    assert "rolled back" in catalog.tick()[0]


def test_the_deadline_hands_over_to_a_person(catalog, merge):
    merge("1.1.0")
    catalog.steer("pause")
    catalog.clock.now += 86400
    catalog.steer("resume")
    assert catalog.tick(14 * 86400 - 1) == []
    assert "inconclusive" in catalog.tick(1)[0]
    assert set(given(catalog)) == {"1.0.0", "1.1.0"}
    catalog.steer("resume")
    assert catalog.tick(13 * 86400) == []


def test_a_set_percent_stands_until_a_higher_step_or_new_steps(catalog, merge):
    steps = [{"percent": 5}, {"percent": 25}, {"percent": 50}]
    merge("1.1.0", {"steps": steps})
    catalog.steer("set", percent=40)
    assert merge()["percent"] == 40
    traffic(catalog)
    assert "went on to 40%" in catalog.tick(1)[0]
    assert "went on to 50%" in catalog.tick(1)[0]
    catalog.steer("set", percent=60)
    assert merge(plan={"steps": steps[:2], "margin": 0.02})["percent"] == 25


def test_only_a_person_raises_what_a_person_lowered(catalog, merge):
    merge("1.0.1")
    catalog.steer("promote")
    plan = {"steps": [{"percent": 5}, {"percent": 50}]}
    merge("1.1.0", plan)
    catalog.steer("set", percent=1)
    traffic(catalog, 900)
    assert catalog.tick(20 * 86400) == []
    status = merge(plan=plan | {"deadline": "9d"})
    assert (status["state"], status["percent"]) == ("running", 1)
    assert "until a person raises it: `skillramp rollout set query_order 5`" in status["next"]
    catalog.steer("set", percent=5)
    traffic(catalog, 200)
    assert "went on to 50%" in catalog.tick(1)[0]
    catalog.steer("set", percent=1)
    yank(catalog, "1.0.1")
    assert brief(yank(catalog, "1.0.1", undo=True)) == ("pending", "1.0.1", "1.1.0", 0)


def test_a_stopped_version_does_not_become_stable_because_no_other_is_left(catalog, merge):
    merge("1.1.0")
    catalog.steer("set", percent=0)
    yank(catalog, "1.0.0")
    for plan in ({"active_version": "1.0.0"}, {}):
        merge(plan=plan)
        assert set(given(catalog)) == {None}


def test_approval_does_not_end_an_emergency_stop(catalog, merge):
    merge("1.1.0", {"steps": [{"percent": 50, "approve": True}]})
    traffic(catalog, 250)
    assert "awaits approval" in catalog.tick(1)[0]
    catalog.steer("set", percent=0)
    assert "set it back to 50%" in catalog.steer("approve", status=409)["error"]
    catalog.steer("set", percent=50)
    assert catalog.steer("approve")["promotion"] == "proof"


def test_a_plan_without_steps_takes_effect_when_the_pause_ends(catalog, merge):
    merge("1.1.0")
    catalog.steer("pause")
    assert merge(plan={"steps": []})["state"] == "paused"
    assert brief(catalog.steer("resume")) == ("promoted", "1.1.0", "1.1.0", 100)


def test_a_deadline_in_doubt_gives_no_new_session_the_canary(catalog, merge):
    merge("1.1.0", {"always_canary": ["support"]})
    bad = [s for s, version in zip(IDS, given(catalog), strict=True) if version == "1.1.0"]
    catalog.report(*(call(session, code="TIMEOUT") for session in bad[:3]))
    assert (
        "is inconclusive at 0%: its deadline of 14d has passed in doubt"
        in catalog.tick(14 * 86400)[0]
    )
    tester = catalog.token("tester", teams=["support"])
    assert set(given(catalog, "new")) == set(given(catalog, "new", tester)) == {"1.0.0"}
    assert brief(catalog.steer("resume")) == ("running", "1.0.0", "1.1.0", 50)


LEAKY = "def run(params):\n    print(params)\n    return {}\n"


@pytest.mark.parametrize("is_promoted", [True, False])
def test_a_version_that_still_has_the_yanked_lines_waits(catalog, merge, is_promoted):
    merge("1.0.1", code="def run(params):\n    return {}\n")
    catalog.steer("promote")
    merge("1.1.0", code=LEAKY)
    if is_promoted:
        catalog.steer("promote")
    yank(catalog, "1.1.0")
    status = merge("1.1.1", code=f"# Another change.\n{LEAKY}")
    assert brief(status) == ("pending", "1.0.1", "1.1.1", 0)
    assert "it still has every line that the yanked 1.1.0 added" in status["reason"]
    assert merge("1.1.2", code="def run(params):\n    return {'a': 1}\n")["state"] == "running"


def test_a_yank_also_stops_the_canary_that_has_its_lines_and_an_undo_frees_it(catalog, merge):
    merge("1.1.0", code=LEAKY)
    merge("1.1.1", code=f"# Another change.\n{LEAKY}")
    given(catalog)
    assert yank(catalog, "1.1.0")["state"] == "pending"
    assert set(given(catalog)) == {"1.0.0"}
    assert yank(catalog, "1.1.0", undo=True)["state"] == "running"


def test_lines_that_a_person_has_let_through_hold_no_later_version(catalog, merge):
    merge("1.1.0", code=LEAKY)
    yank(catalog, "1.1.0")
    merge("1.1.1", code=f"# One.\n{LEAKY}")
    assert catalog.steer("start")["state"] == "running"
    catalog.steer("promote")
    assert merge("1.1.2", code=f"# Two.\n{LEAKY}")["state"] == "running"


def test_a_rollback_says_what_everyone_gets_and_how_to_take_that_back(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote")
    merge("1.2.0")
    what_next = catalog.steer("rollback")["next"]
    assert what_next.startswith("Everyone now gets 1.1.0.")
    assert "`skillramp rollout rollback query_order --version 1.1.0`" in what_next
    given(catalog)
    assert brief(catalog.steer("rollback", version="1.1.0")) == ("rolled_back", "1.0.0", "1.1.0", 0)
    assert set(given(catalog)) == {"1.0.0"}
    for version in ("1.1.0", "9.0.0"):
        assert (
            "no session can get" in catalog.steer("rollback", version=version, status=409)["error"]
        )
    assert "no earlier stable" in catalog.steer("rollback", version="1.0.0", status=409)["error"]


def test_a_rollback_under_a_pin_does_not_mark_a_version_that_nobody_gets(catalog, merge):
    for version in ("1.1.0", "1.2.0"):
        merge(version)
        catalog.steer("promote")
    merge(plan={"active_version": "1.1.0"})
    assert "--version 1.1.0" in catalog.steer("rollback", status=409)["error"]
    catalog.steer("rollback", version="1.2.0", status=409)
    catalog.steer("rollback", version="1.1.0")
    assert set(given(catalog)) == {"1.2.0"}


def test_taking_back_stable_restarts_the_comparison(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote")
    merge("1.2.0")
    assert brief(catalog.steer("rollback", version="1.1.0")) == ("running", "1.0.0", "1.2.0", 50)


@pytest.mark.parametrize("percent", [-1, 100, None])
def test_a_percent_is_0_to_99(catalog, merge, percent):
    merge("1.1.0")
    assert "0 to 99" in catalog.steer("set", percent=percent, status=400)["error"]


def test_a_new_plan_applies_without_moving_a_session_or_losing_evidence(catalog, merge):
    merge("1.1.0")
    before = given(catalog)
    traffic(catalog, 20)
    status = merge(plan={"steps": [{"percent": 1}, {"percent": 2}, {"percent": 90}]})
    assert status["percent"] == 2
    assert sum(arm["sessions"] for arm in status["arms"].values()) == 20
    assert given(catalog) == before


def test_the_last_good_plan_stays_and_the_status_says_so(catalog, merge):
    merge("1.1.0", {"steps": [{"percent": 20}]})
    status = merge(plan="steps:\n  - percent: 150\n")
    assert status["percent"] == 20
    assert "last good plan" in status["reason"]
    assert status["notes"][0].startswith(f"{PLAN}:2: ")
    assert "last good plan" not in merge(plan={"steps": [{"percent": 30}]})["reason"]


def test_a_newer_version_supersedes_and_starts_from_nothing(catalog, merge):
    merge("1.1.0")
    given(catalog)
    traffic(catalog, 20)
    status = merge("1.2.0")
    assert brief(status) == ("running", "1.0.0", "1.2.0", 50)
    assert status["arms"]["canary"]["sessions"] == 0
    assert set(given(catalog)) == {"1.0.0"}


def test_a_pin_moves_everyone_and_blocks_rollouts_until_it_is_dropped(catalog, merge):
    merge("1.1.0")
    given(catalog)
    assert merge(plan={"active_version": "1.1.0"})["state"] == "superseded"
    assert merge("1.2.0")["state"] == "superseded"
    assert set(given(catalog)) == set(given(catalog, "new")) == {"1.1.0"}
    assert brief(merge(plan={})) == ("running", "1.0.0", "1.2.0", 50)


def test_a_pinned_version_can_be_rolled_back_without_a_pull_request(catalog, merge):
    merge("1.1.0", {"active_version": "1.1.0"})
    status = catalog.steer("rollback")
    assert set(given(catalog)) == {"1.0.0"}
    assert (status["state"], status["notes"]) == (
        "rolled_back",
        ["The pin to 1.1.0 is ignored: it was taken back."],
    )


def test_always_canary_teams_get_it_and_are_no_evidence(catalog, merge):
    merge("1.1.0", {"always_canary": ["commerce"]})
    assert set(given(catalog)) == {"1.1.0"}
    catalog.report(*(call(session, code="TIMEOUT") for session in IDS))
    assert catalog.status()["arms"]["canary"]["sessions"] == 0


@pytest.mark.parametrize(
    "steps", [[], ["start"], ["start", "pause"], ["start", "promote"], ["start", "rollback"]]
)
def test_rollback_works_from_every_state_and_twice_takes_back_one_version(catalog, merge, steps):
    merge("1.0.1")
    catalog.steer("promote")
    merge("1.1.0", {"start": "manual"})
    for step in steps:
        catalog.steer(step)
    given(catalog)

    status = catalog.steer("rollback")

    assert brief(status) == ("rolled_back", "1.0.1", "1.1.0", 0)
    assert set(given(catalog)) == set(given(catalog, "new")) == {"1.0.1"}
    assert f"git revert -m 1 {catalog.market.git('rev-parse', 'HEAD')[:12]}" in status["next"]


def test_the_printed_way_back_spares_other_skills_of_the_same_commit(catalog, merge):
    catalog.market.skill("cancel_order")
    merge("1.1.0")
    _, *command = shlex.split(catalog.steer("rollback")["next"].split("`")[1])
    catalog.market.git(*command)
    catalog.publish()
    assert "version: 1.0.0" in catalog.market.git("show", "HEAD:skills/shop/query_order/skill.yaml")
    assert catalog.resolve("new", "cancel_order")["active_version"] == "1.0.0"


def test_the_printed_way_back_leads_to_stable_past_another_bad_version(catalog, merge):
    merge("1.1.0")
    merge("1.1.1")
    _, *command = shlex.split(catalog.steer("rollback")["next"].split("`")[1])
    catalog.market.git(*command)
    catalog.publish()
    assert catalog.status()["state"] == "rolled_back"
    assert "version: 1.0.0" in catalog.market.git("show", "HEAD:skills/shop/query_order/skill.yaml")


def test_a_revert_of_a_revert_is_stable_with_nothing_superseded(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote")
    merge("1.0.0")
    assert brief(merge("1.1.0")) == ("none", "1.1.0", None, 0)


def test_the_only_version_cannot_be_rolled_back(catalog, merge):
    assert "no earlier stable" in catalog.steer("rollback", status=409)["error"]


def test_a_rolled_back_version_restarts_only_by_hand(catalog, merge):
    merge("1.1.0")
    catalog.steer("rollback")
    merge("1.0.0")
    merge(plan={"active_version": "1.0.0"})
    assert merge("1.1.0", {})["state"] == "rolled_back"
    assert brief(catalog.steer("start")) == ("running", "1.0.0", "1.1.0", 50)
    assert set(given(catalog)) == {"1.0.0", "1.1.0"}


def test_a_revert_is_at_once_to_the_previous_stable_and_a_canary_further_back(catalog, merge):
    for version in ("1.1.0", "1.2.0"):
        merge(version)
        catalog.steer("promote")
    assert set(given(catalog)) == {"1.2.0"}
    assert brief(merge("1.1.0")) == ("superseded", "1.1.0", "1.2.0", 0)
    assert set(given(catalog)) == {"1.1.0"}
    assert brief(merge("1.0.0")) == ("running", "1.1.0", "1.0.0", 50)
    assert brief(merge("1.1.0")) == ("superseded", "1.1.0", "1.0.0", 0)


def yank(catalog, version, **body):
    path = f"/api/v1/skills/query_order/{version}/yank"
    return catalog.post(path, "operator", reason="leaks", **body).json


def test_a_yank_falls_back_and_can_be_undone(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote")
    given(catalog)
    yank(catalog, "1.1.0")
    assert set(given(catalog)) == {"1.0.0"}
    assert "leaks" in catalog.get("/api/v1/skills/query_order/1.1.0").json["yanked"]
    yank(catalog, "1.0.0")
    assert set(given(catalog)) == {None}
    yank(catalog, "1.1.0", undo=True)
    assert set(given(catalog)) == {"1.1.0"}


def test_a_yanked_canary_is_rolled_back_and_stays_so(catalog, merge):
    merge("1.1.0")
    assert yank(catalog, "1.1.0")["state"] == "rolled_back"
    assert "undo the yank" in catalog.steer("start", status=409)["error"]
    assert brief(yank(catalog, "1.1.0", undo=True)) == ("rolled_back", "1.0.0", "1.1.0", 0)


def test_yanking_stable_restarts_the_comparison(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote")
    merge("1.2.0")
    traffic(catalog, 20)
    status = yank(catalog, "1.1.0")
    assert brief(status) == ("running", "1.0.0", "1.2.0", 50)
    assert status["arms"]["stable"]["sessions"] == 0


@pytest.mark.parametrize("change", [{"tier": "L1"}, {"status": "disabled"}])
def test_the_tip_takes_a_skill_from_running_sessions_at_once(catalog, merge, change):
    merge("1.1.0")
    given(catalog)
    assert merge("1.2.0", **change)["state"] == "superseded"
    assert set(given(catalog)) == {None}
    assert brief(merge("1.3.0")) == ("running", "1.0.0", "1.3.0", 50)


def test_promoting_needs_a_reason_and_the_log_says_who_and_why(catalog, merge):
    merge("1.1.0")
    catalog.steer("promote", reason=" ", status=400)
    catalog.steer("promote", reason="stable is broken")
    log = catalog.get("/api/v1/audit?skill=query_order", "operator").json["entries"]
    assert [(entry["actor"], entry["action"]) for entry in log[:3]] == [
        ("operator", "promote"),
        ("sync", "start"),
        ("sync", "release"),
    ]
    assert "stable is broken" in log[0]["text"]


@pytest.mark.both_databases
def test_operators_acting_at_once_get_one_order(catalog, merge):
    merge("1.1.0")
    headers = {"Authorization": f"Bearer {catalog.secrets['operator']}"}

    def steer(action, **body):
        path = f"/api/v1/rollouts/query_order/{action}"
        return catalog.app.test_client().post(path, json=body, headers=headers).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda percent: steer("set", percent=percent), range(16))) == {200}
        assert sorted(pool.map(steer, ["pause"] * 8)) == [200] + [409] * 7

    log = catalog.get("/api/v1/audit", "operator").json["entries"]
    sets = [entry["text"] for entry in log if entry["action"] == "set"]
    assert len(sets) == 16
    assert f"set to {catalog.status()['percent']:g}%" in sets[0]
