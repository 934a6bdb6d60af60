"""Measures and the other signals, from reported events to the controller's decision."""

import json
import random

import pytest

from skillramp.catalog.controller import tick
from skillramp.core.assign import bucket
from skillramp.rollout import signals
from skillramp.rollout.signals import BAD, GOOD, VERY_BAD, Cutoffs
from tests.support.catalog import QUICK_PLAN, call, feedback, measure

MEASURES = {"correct": {"better": "higher"}, "cost": {"better": "lower"}}
PLAN = "rollout/query_order.yaml"


@pytest.fixture
def start(catalog, market):
    """Returns a function that starts a canary and returns the ids of some sessions on each arm."""
    market.skill(version="1.0.0")
    catalog.publish()

    def start(count=200, **plan):
        market.write(PLAN, QUICK_PLAN | plan)
        market.skill(version="1.1.0")
        catalog.publish()
        return arms(catalog, count)

    return start


def arms(catalog, count, prefix="s"):
    limit, found = 100 * catalog.status()["percent"], ([], [])
    for session in (f"{prefix}{n}" for n in range(count)):
        found[bucket("query_order", "1.1.0", session) < limit].append(session)
    return found


def report(catalog, events, **options):
    for at in range(0, len(events), 1000):
        receipt = catalog.report(*events[at : at + 1000], **options)
        assert receipt["rejected"] == []


@pytest.mark.both_databases
def test_a_wrong_version_is_rolled_back_by_measures_that_come_days_later(catalog, start):
    stable, canary = start(measures=MEASURES)
    report(catalog, [call(each) for each in stable + canary])
    catalog.tick(60)
    assert "no canary session has reported correct" in catalog.status()["reason"]
    catalog.steer("set", percent=5)
    catalog.tick(2 * 86400)  # the sessions have expired, and would now be placed otherwise
    report(catalog, [measure(each, correct=each in stable, steps=3) for each in stable + canary])
    (sentence,) = catalog.tick(1)
    assert (
        f"rolled back at 5%: correct was false in {len(canary)} of {len(canary)} canary sessions "
        f"(100.0%), against 0 of {len(stable)} on 1.0.0"
    ) in sentence
    found = catalog.status()["measures"]
    assert found["correct"]["canary"] == {"sessions": len(canary), "mean": 0}
    assert found["steps"]["stable"] == {"sessions": len(stable), "mean": 3}
    assert found["cost"]["stable"] == {"sessions": 0, "mean": None}


@pytest.mark.parametrize(
    ("better", "of_stable", "of_canary", "state"),
    [
        ("lower", [0.01, 0.02, 0.03], [0.03, 0.06, 0.09], "rolled_back"),
        ("lower", range(10, 30), range(11, 33), "promoted"),
        ("lower", [0], [0, 1], "rolled_back"),
        ("lower", [0], [0], "promoted"),
        ("lower", [-10], [-5], "rolled_back"),
        ("higher", [-10], [-11], "promoted"),
        ("higher", [5, 5, 4], [5, 2, 3], "rolled_back"),
        ("higher", [0, 0, 1], [0], "rolled_back"),
        ("higher", [0, 1], [1], "promoted"),
    ],
)
def test_numbers_of_every_scale_are_judged(catalog, start, better, of_stable, of_canary, state):
    both = start(500, measures={"分数": {"better": better}})
    events = [
        event
        for sessions, values in zip(both, (of_stable, of_canary), strict=True)
        for n, each in enumerate(sessions)
        for event in (call(each), measure(each, 分数=values[n % len(values)]))
    ]
    report(catalog, events)
    catalog.tick(1)
    assert catalog.status()["state"] == state


def test_the_cuts_come_from_before_the_rollout_where_they_can(catalog, start):
    report(catalog, [measure(f"old{n}", cost=1 + n % 3) for n in range(40)])
    stable, canary = start(40, measures={"cost": {"better": "lower"}})
    report(catalog, [e for s in stable for e in (call(s), measure(s, cost=1))])
    report(catalog, [e for s in canary for e in (call(s), measure(s, cost=9))])
    (sentence,) = catalog.tick(1)
    assert f"cost averaged 9 over {len(canary)} canary sessions, against 1 over" in sentence


def test_a_measure_that_the_plan_names_later_judges_the_sessions_so_far(catalog, market, start):
    stable, canary = start(60)
    report(
        catalog, [e for s in stable + canary for e in (call(s), measure(s, correct=s in stable))]
    )
    assert catalog.tick(1) == []
    market.write(PLAN, QUICK_PLAN | {"measures": MEASURES})
    catalog.publish()
    assert "rolled back at 50%: correct was false" in catalog.tick(1)[0]


def test_a_measure_needs_a_call_and_may_come_from_a_judges_own_token(catalog, start):
    _, canary = start(measures=MEASURES)
    judge = catalog.token("judge", teams=["commerce"])
    catalog.report(call(canary[0]), call(canary[1], forced=True))
    catalog.report(*(measure(each, correct=False) for each in canary[:3]), by=judge)
    status = catalog.status()
    assert status["measures"]["correct"]["canary"]["sessions"] == 1
    assert status["arms"]["canary"]["sessions"] == 1


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_a_number_that_json_lacks_is_named(catalog, start, value):
    start(measures=MEASURES)
    body = json.dumps({"events": [measure("a", score=float(value))]})
    refused = catalog.request("POST", "/api/v1/events", "agent", status=400, data=body)
    assert "JSON has no NaN or Infinity" in refused.json["error"]


def test_bad_measures_are_rejected_by_name_and_unknown_fields_are_listed(catalog, start):
    start(measures=MEASURES)
    receipt = catalog.report(
        measure("a", score="high"),
        measure("a", score=1e300),
        measure("a", **{"two words": 1}),
        measure("a"),
        measure("a", **{f"m{n}": n for n in range(20)}),
        measure("a", extra=1),
        measure("a", correct=True),
        call("a", cost_usd=0.1, tokens=5),
    )
    assert (receipt["accepted"], receipt["ignored"]) == (3, ["cost_usd", "tokens"])
    assert [each["reason"][:44] for each in receipt["rejected"]] == [
        "the measure score must be true, false or a n",
        "the measure score must be a finite number wi",
        "'two words' cannot name a measure: start wit",
        "give 1 to 20 measures, not 0",
        "a skill has at most 20 measures, and extra i",
    ]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"status": "needs_confirmation", "assertion_failed": True}, "failed an assertion"),
        ({"code": "UNAVAILABLE"}, "canary sessions failed ("),
    ],
)
def test_failed_assertions_and_a_release_that_cannot_run_roll_back(catalog, start, fields, words):
    stable, canary = start(60)
    report(catalog, [call(s) for s in stable] + [call(s, **fields) for s in canary])
    assert words in catalog.tick(1)[0]


def test_long_sessions_do_not_switch_the_latency_guard_off(catalog, start):
    report(catalog, [call("busy", duration_ms=10) for _ in range(1000)])
    stable, canary = start()
    assert "The latency guard is off until 30 sessions" in catalog.status()["notes"][0]
    report(catalog, [call(s, duration_ms=10 if s in stable else 1700) for s in stable + canary])
    assert "canary sessions were slow (100.0%)" in catalog.tick(1)[0]


@pytest.mark.both_databases
def test_any_order_batching_and_duplication_gives_the_same_counts(catalog, market, start):
    earlier = [(call(f"old{n}", duration_ms=n), measure(f"old{n}", cost=n)) for n in range(40)]
    report(catalog, [event for pair in earlier for event in pair])
    start(measures=MEASURES)
    seeded = random.Random(0)

    def event():
        session = f"s{seeded.randrange(25)}"
        return seeded.choice(
            [
                call(session, duration_ms=seeded.choice([1, 30, 200])),
                call(session, duration_ms=seeded.uniform(0, 60)),
                call(session, code=seeded.choice([None] * 6 + ["TIMEOUT", "BIZ_ERROR"])),
                feedback(session, seeded.random() < 0.7),
                measure(session, correct=seeded.random() < 0.7, cost=seeded.uniform(0, 60)),
                measure(session, other=seeded.random()),
            ]
        )

    events, found = [event() for _ in range(150)], []
    for attempt in range(6):
        token = catalog.token(f"agent{attempt}", teams=["commerce"])
        left = events + seeded.sample(events, 30)
        seeded.shuffle(left)
        while left:
            size = seeded.choice([1, 3, 40, 200])
            catalog.report(*left[:size], by=token)
            del left[:size]
        status = catalog.status()
        found.append([status[part] for part in ("arms", "measures", "tests")])
        catalog.request("DELETE", f"/api/v1/tokens/{token}?discard_evidence=true", "operator")
        assert catalog.status()["arms"]["stable"]["sessions"] == 0
    assert found[0][0]["stable"]["bad"]["latency"] > 0
    for arms_, measures, tests in found[1:]:
        assert (arms_, measures) == (found[0][0], found[0][1])
        assert all(tests[name] == pytest.approx(found[0][2][name]) for name in tests)


def test_a_session_stops_being_slow_when_its_median_falls():
    rule, state, levels = Cutoffs(cuts=(10, 100)), None, []
    for duration in (500, 50, 50, 1, 1, 1):
        state = signals.LATENCY.fold.add(state, duration)
        levels.append(signals.LATENCY.level(signals.LATENCY.fold.value(state, rule), rule, True))
    assert levels == [VERY_BAD, BAD, BAD, BAD, BAD, GOOD]


def test_an_outage_is_no_hold_and_spooled_events_come_first(catalog, start):
    stable, canary = start(600, steps=[{"percent": 50, "hold": "10m"}])
    report(catalog, [call(each) for each in stable + canary])
    catalog.tick(590)
    last_tick = catalog.clock.now
    catalog.clock.now += 3600
    tick.discount_outage(catalog.store, last_tick)
    assert catalog.tick(30) == []
    assert "agents get 1m30s more to send their events" in catalog.status()["reason"]
    report(catalog, [call(each, code="TIMEOUT") for each in canary[:30]])
    assert "rolled back" in catalog.tick(1)[0]


def test_an_outage_does_not_use_up_a_shadows_deadline(catalog, market):
    market.write(PLAN, {"shadow": {"sessions": 5}, "deadline": "1h"})
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version, read_only=True)
        catalog.publish()
    catalog.clock.now += 7200
    tick.discount_outage(catalog.store, catalog.clock.now - 7000)
    assert catalog.tick(3399) == []
    assert "inconclusive" in catalog.tick(1)[0]


def test_a_canary_whose_share_is_wrong_gets_no_new_session(catalog, market, start):
    _, canary = start()
    report(catalog, [call(each, code="TIMEOUT") for each in canary])
    assert "is inconclusive at 0%" in catalog.tick(1)[0]
    market.write(PLAN, QUICK_PLAN | {"steps": [{"percent": 40}]})
    catalog.publish()
    assert {catalog.resolve(f"new{n}")["arm"] for n in range(20)} == {"stable"}


@pytest.mark.parametrize(
    "changes",
    [
        [{"window": "5m"}],
        [{"steps": [{"percent": 10}, {"percent": 50}]}],
        [{"steps": []}],
        [{"active_version": "1.0.0"}, {}],
    ],
)
@pytest.mark.parametrize("paused", [True, False])
def test_an_emergency_stop_outlasts_every_change_of_plan(catalog, market, start, changes, paused):
    start()
    catalog.steer("set", percent=0)
    if paused:
        catalog.steer("pause")
    for change in changes:
        market.write(PLAN, QUICK_PLAN | change)
        catalog.publish()
        catalog.tick(60)
    status = catalog.status()
    assert (status["percent"], status["stable"]) == (0, "1.0.0")


def test_a_first_step_of_zero_gives_the_version_to_chosen_teams_only(catalog, start):
    start(steps=[{"percent": 0, "hold": "1h"}, {"percent": 50}], always_canary=["commerce"])
    other = catalog.token("other", teams=["support"])
    assert catalog.resolve("a")["arm"] == "canary"
    assert {catalog.resolve(f"s{n}", by=other)["arm"] for n in range(20)} == {"stable"}
    assert catalog.tick(3599) == []
    assert "went on to 50%" in catalog.tick(1)[0]


def test_without_steps_a_version_is_stable_at_once_and_can_be_rolled_back(catalog, market, start):
    start()
    market.write(PLAN, {"steps": []})
    catalog.publish()
    assert catalog.status()["stable"] == "1.1.0"
    market.skill(version="1.2.0")
    catalog.publish()
    assert catalog.resolve("a")["active_version"] == "1.2.0"
    assert catalog.get("/rollouts/query_order").status_code == 200
    assert catalog.steer("rollback")["stable"] == "1.1.0"


def test_the_status_says_when_only_use_is_seen(catalog, start):
    start()
    catalog.report(call("a", observed="use"))
    assert "promoted on use alone" in catalog.status()["notes"][-1]
    catalog.report(call("b"))
    assert "promoted on use alone" not in catalog.status()["notes"][-1]
