"""A shadow on the server: its states, its counts, and where they show."""

import random
from itertools import count

import pytest

from tests.support.catalog import QUICK_PLAN

PLAN = QUICK_PLAN | {"shadow": {"sessions": 10}, "always_canary": ["commerce"]}
_ids = count()


def run(session, *paths, version="1.1.0", **fields):
    about = {"type": "shadow", "skill": "query_order", "version": version, "paths": paths}
    return {"id": f"r{next(_ids)}", "session": f"s{session}"} | about | fields


def release(catalog, plan=PLAN, stable=True, canary=True):
    catalog.market.write("rollout/query_order.yaml", plan)
    for version, read_only in (("1.0.0", stable), ("1.1.0", canary)):
        catalog.market.skill(version=version, read_only=read_only, code=f"# {version}")
        catalog.publish()


def judge(catalog, *events, after_s=0):
    assert catalog.report(*events)["rejected"] == []
    catalog.tick(after_s)
    return catalog.status()


def published(catalog):
    """Returns the version that hosts are to shadow, and the one that an eager team gets."""
    [skill] = catalog.get("/api/v1/snapshot", "agent").json["skills"].values()
    shadow = skill["shadow"]
    return shadow and shadow["version"], catalog.resolve(f"new{next(_ids)}")["active_version"]


def test_with_no_difference_the_first_step_starts(catalog):
    release(catalog)
    status = judge(catalog, *map(run, range(9)), run(9, failed=True, stable_failed=True))
    assert (status["state"], status["percent"]) == ("shadowing", 0)
    assert status["reason"].endswith(
        "in 0 of 9 shadow sessions; nothing was compared in 1 of the sessions, since both "
        "versions failed; it needs 1 more"
    )
    assert published(catalog) == ("1.1.0", "1.0.0")
    status = judge(catalog, run(9))
    assert (status["state"], status["percent"], status["shadow"]["sessions"]) == ("running", 50, 10)
    assert published(catalog) == (None, "1.1.0")


@pytest.mark.both_databases
def test_a_difference_waits_for_a_person_and_shows_everywhere(catalog):
    release(catalog)
    events = [
        *map(run, range(10)),
        run(1, "total", "<b>[].price"),
        run(1, "total"),
        run(2, "total"),
    ]
    events *= 2
    random.Random(0).shuffle(events)
    catalog.report(*events[:9])
    status = judge(catalog, *events[9:])
    assert status["reason"] == (
        "query_order 1.1.0 awaits approval before any user gets it: its answers differed from "
        "1.0.0 in 2 of 10 shadow sessions, at total (2), <b>[].price (1)"
    )
    assert (status["state"], status["percent"]) == ("awaiting_approval", 0)
    assert (status["shadow"]["differing"], status["shadow"]["paths"][0]) == (2, "total")
    assert published(catalog) == (None, "1.0.0")
    assert judge(catalog, run(11, "late"), after_s=30 * 86400)["shadow"] == status["shadow"]
    assert '{found="differing",skill="query_order",version="1.1.0"} 2.0' in (
        catalog.get("/metrics", "operator").text
    )
    assert "<code>&lt;b&gt;[].price</code>" in catalog.get("/rollouts/query_order").text
    assert catalog.steer("approve")["percent"] == 50


@pytest.mark.parametrize(
    ("failed", "stable_failed", "state"),
    [(6, 0, "rolled_back"), (4, 0, "awaiting_approval"), (4, 4, "running"), (0, 10, "running")],
)
def test_failures_are_weighed_against_stables(catalog, failed, stable_failed, state):
    release(catalog)
    events = [run(n, failed=n < failed, stable_failed=9 - n < stable_failed) for n in range(10)]
    status = judge(catalog, *events)
    assert status["state"] == state
    assert state == "running" or f"it alone failed in {failed} of 10 shadow" in status["reason"]


@pytest.mark.parametrize(("lacking", "version"), [("stable", "1.0.0"), ("canary", "1.1.0")])
def test_where_there_can_be_no_shadow_it_says_so_and_starts(catalog, lacking, version):
    release(catalog, **{lacking: False})
    status = catalog.status()
    assert (status["state"], status["percent"]) == ("running", 50)
    assert f"there can be none: {version} is not `read_only`" in status["notes"][0]


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"shadow": {"sessions": 10, "ignore": ["items"]}}, "running"),
        ({"shadow": {"sessions": 10, "ignore": ["items[].*"]}}, "running"),
        ({"shadow": {"sessions": 10, "ignore": ["item", "price"]}}, "awaiting_approval"),
        ({"shadow": {"sessions": 11}}, "shadowing"),
        ({"shadow": {"sessions": 0}}, "running"),
        ({"steps": []}, "awaiting_approval"),
    ],
)
def test_a_new_plan_judges_the_same_reports_again(catalog, change, state):
    release(catalog)
    judge(catalog, *(run(n, "items[].price") for n in range(10)))
    catalog.market.write("rollout/query_order.yaml", PLAN | change)
    catalog.publish()
    assert judge(catalog, run(0, version="1.0.0"))["state"] == state


def test_differences_that_no_host_lived_to_confirm_wait_for_a_person(catalog):
    release(catalog)
    cut_off = [run(n, not_compared="unconfirmed") for n in range(9, 12)]
    status = judge(catalog, *cut_off, *map(run, range(10)))
    assert status["state"] == "awaiting_approval"
    assert "in 2 of the sessions, since the new version failed or differed" in status["reason"]


def test_a_withheld_key_is_explained(catalog):
    release(catalog)
    assert judge(catalog, run(0, "total"))["notes"] == []
    [note] = judge(catalog, run(1, "*[].price"))["notes"]
    assert "`returns` declares it" in note


def test_with_no_steps_the_shadow_is_the_whole_rollout(catalog):
    release(catalog, PLAN | {"steps": []})
    assert catalog.status()["stable"] == "1.0.0"
    assert judge(catalog, *map(run, range(10)))["stable"] == "1.1.0"


def test_an_operator_stops_resumes_and_skips_a_shadow(catalog):
    release(catalog)
    assert catalog.steer("set", percent=0)["state"] == "paused"
    assert published(catalog) == (None, "1.0.0")
    catalog.tick(30 * 86400)
    assert catalog.steer("resume")["state"] == "shadowing"
    assert catalog.tick() == []
    assert "is inconclusive in its shadow" in catalog.tick(15 * 86400)[0]
    assert published(catalog) == (None, "1.0.0")
    assert catalog.steer("set", percent=7)["reason"].startswith("query_order 1.1.0 runs at 7%")


def test_only_trusted_reports_count(catalog):
    release(catalog, PLAN | {"reporters": ["commerce"]})
    catalog.report(run(1, "total"), by=catalog.token("outsider", teams=["other"]))
    catalog.report(run(2, "total"), by=catalog.token("faulty", teams=["commerce"]))
    assert judge(catalog, run(3))["shadow"]["sessions"] == 2
    catalog.request("DELETE", "/api/v1/tokens/faulty?discard_evidence=true", "operator")
    assert catalog.status()["shadow"] | {"sessions": 1, "paths": []} == catalog.status()["shadow"]
