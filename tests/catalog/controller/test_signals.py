"""Measures and the other signals, from reported events to the controller's decision."""

import json
import random

import pytest

from skillramp.catalog.controller import tick
from skillramp.core.assign import bucket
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
        ("higher", [-10], [-11], "rolled_back"),
        ("higher", [0.9, 0.91], [0.75, 0.76], "rolled_back"),
        ("lower", [100], [120], "promoted"),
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


def test_a_measure_that_the_plan_names_later_judges_the_sessions_so_far(catalog, market, start):
    stable, canary = start(60)
    report(catalog, [e for s in stable + canary for e in (call(s), measure(s, right=s in stable))])
    assert catalog.tick(1) == []
    market.write(PLAN, QUICK_PLAN | {"measures": {"right": {"better": "higher"}}})
    catalog.publish()
    assert "rolled back at 50%: right was false" in catalog.tick(1)[0]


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


def test_sound_sessions_that_call_again_after_they_were_judged_are_not_rolled_back(catalog, start):
    both, seeded = start(600, steps=[{"percent": 50, "hold": "1d"}]), random.Random(0)
    for _ in range(3):
        for sessions in both:
            report(catalog, [call(s, duration_ms=seeded.lognormvariate(5, 1)) for s in sessions])
            assert catalog.tick(1) == []
    assert catalog.status()["tests"]["latency"]["evidence"] < 3


def sent(stable, canary, old, new, turns=(1, 1)):
    """Returns each session's calls and measures. `old` and `new` give the nth session's."""
    return [
        event
        for sessions, values, times in zip((stable, canary), (old, new), turns, strict=True)
        for n, each in enumerate(sessions)
        for event in [call(each), *(measure(each, **values(n)) for _ in range(times) if values(n))]
    ]


@pytest.mark.parametrize(
    ("old", "new", "turns", "words"),
    [
        ({"tokens": 100}, {"tokens": 300}, 1, "tokens averaged 300 over"),
        ({"cost_usd": 0.02}, {"cost_usd": 0.02}, 3, "cost_usd averaged 0.06 over"),
        ({"tool_errors": 0}, {"tool_errors": 4}, 1, "tool_errors averaged 4 over"),
        ({"score": 0.9}, {"score": 0.75}, 1, "score averaged 0.75 over"),
        ({"correct": 1}, {"correct": 0}, 1, "correct was false in"),
        ({}, {"correct": False}, 1, "correct reported a failure in"),
        ({}, {"tool_errors": 2}, 1, "tool_errors reported a failure in"),
    ],
)
def test_a_known_measure_guards_unless_the_plan_ignores_it(
    catalog, market, start, old, new, turns, words
):
    (name,) = new
    arms_ = start(100, measures={name: "ignore"})
    report(catalog, sent(*arms_, lambda n: old, lambda n: new, (1, turns)))
    assert catalog.tick(1) == []
    assert f"measure:{name}" not in catalog.status()["tests"]
    market.write(PLAN, QUICK_PLAN)
    catalog.publish()
    assert f"rolled back at 50%: {words}" in catalog.tick(1)[0]


def test_a_sessions_turns_are_summed_until_they_go_quiet_and_then_only_shown(catalog, start):
    _, (session, *_) = start(window="10m")
    for _ in range(3):
        catalog.report(call(session), measure(session, tokens=10))
        catalog.tick(599)
    assert catalog.status()["tests"]["safety"]["evidence"] == 1
    catalog.tick(1)
    catalog.report(measure(session, tokens=10))
    status = catalog.status()
    assert status["tests"]["safety"]["evidence"] > 1
    assert (status["measures"]["tokens"]["canary"]["mean"], status["left_out"]) == (40, {"late": 1})


@pytest.mark.both_databases
@pytest.mark.parametrize("judge_first", [True, False])
@pytest.mark.parametrize("skill", ["query_order", None])
def test_a_judges_own_token_counts_once_in_any_order(catalog, start, judge_first, skill):
    stable, canary = start(40)
    judges = [catalog.token(name, teams=["commerce"]) for name in ("judge", "second")]
    batches = [([call(s) for s in stable + canary], "agent")]
    batches += [
        ([measure(s, skill, correct=s in stable) for s in stable + canary], j) for j in judges
    ]
    for events, token in reversed(batches) if judge_first else batches:
        report(catalog, events, by=token)
    assert f"correct was false in {len(canary)} of {len(canary)} canary" in catalog.tick(1)[0]
    assert catalog.status()["left_out"] == {}


def test_a_measure_without_a_skill_is_about_each_skill_that_its_own_session_used(catalog, market):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    names = ("query_order", "find_order", "cancel_order")
    for version in ("1.0.0", "1.1.0"):
        for name in names:
            market.skill(name, version)
        catalog.publish()
    other = catalog.token("other", teams=["support"])
    catalog.report(call("a", "cancel_order"), by=other)
    catalog.report(call("a"), measure("a", None, tokens=1))
    catalog.report(measure("a", None, tokens=2))
    catalog.report(call("a", "find_order"), call("a"), measure("a", None, tokens=4))
    means = [
        [arm["mean"] for arm in each["tokens"].values() if arm["sessions"]] if each else []
        for each in (catalog.status(name)["measures"] for name in names)
    ]
    assert means == [[7], [7], []]
    for path in ("/api/v1/report", "/api/v1/records", "/insight", "/metrics"):
        assert "@agent" not in catalog.get(path, "operator").text


def test_the_status_says_how_many_reports_are_left_out_and_why(catalog, start):
    catalog.resolve("early")
    stable, _ = start(reporters=["commerce", "support"], always_canary=["support"])
    catalog.report(*(call(f"x{n}") for n in range(40)), by=catalog.token("outsider"))
    assert "reports have come, but none counts so far" in catalog.status()["reason"]
    catalog.report(call("a"), by=catalog.token("tester", teams=["support"]))
    catalog.report(
        call("early"),
        call(stable[0], forced=True),
        call(stable[1], version="1.1.0"),
        call(stable[2], code="RATE_LIMITED"),
        measure("unknown", correct=False),
    )
    status = catalog.status()
    ones = ("always_canary", "earlier_session", "chosen_version", "other_version", "not_run")
    assert status["left_out"] == {"not_a_reporter": 40, "no_call": 1} | dict.fromkeys(ones, 1)
    assert sum("no evidence, since" in note for note in status["notes"]) == 7
    assert any(note.endswith("plan's `reporters`: 40.") for note in status["notes"])


def test_a_token_that_supplied_most_bad_sessions_is_named_to_insiders(catalog, start):
    stable, canary = start(60)
    for name, sessions in zip("abc", (stable[:9], stable[9:], canary[9:]), strict=True):
        catalog.report(*map(call, sessions), by=catalog.token(name))
    catalog.report(*(call(s, code="TIMEOUT") for s in canary[:9]), by=catalog.token("laptop"))
    assert "rolled back" in catalog.tick(1)[0]
    assert "The token laptop supplied 9 of the canary's 9 bad" in catalog.status()["notes"][-1]
    seen = catalog.get("/api/v1/rollouts/query_order").text
    assert "One token supplied 9" in seen and "laptop" not in seen


def test_a_hosts_own_problem_holds_the_rollout_until_a_session_runs_there(catalog, start):
    stable, canary = start(400)
    blocked = {"code": "UNAVAILABLE", "host_problem": "index_refused"}
    host = catalog.token("host", teams=["commerce"])
    report(catalog, [call(s, **blocked) for s in canary[1:20]], by=host)
    report(catalog, [call(s) for s in stable + canary[20:]])
    assert catalog.tick(1) == []
    status = catalog.status()
    assert "package index refused its credentials" in status["reason"]
    assert (status["arms"]["canary"]["failed"], "tokens: host." in status["notes"][-1]) == (0, True)
    spare = arms(catalog, 60, "later")[1]
    catalog.report(*map(call, spare[:19]), by=host)
    assert catalog.tick(1) == []
    catalog.report(call(spare[19]), by=host)
    assert "promoted" in catalog.tick(1)[0]


def test_promotion_waits_for_measures_that_are_still_in_their_window(catalog, start):
    stable, canary = start(400, window="1m")
    report(catalog, [call(each) for each in stable + canary])
    catalog.tick(30)
    report(catalog, [measure(s, tokens=1 if s in stable else 3) for s in stable + canary])
    assert catalog.tick(30) == []
    assert "rolled back" in catalog.tick(30)[0]


@pytest.mark.parametrize(("each_turn", "state"), [(30, "rolled_back"), (10, "running")])
def test_turns_after_a_long_pause_count_where_they_make_a_sum_dearer(
    catalog, start, each_turn, state
):
    stable, canary = start(100)
    report(catalog, sent(stable, canary, lambda n: {"tokens": 30}, lambda n: {"tokens": each_turn}))
    for _ in range(2):
        catalog.tick(900)
        report(catalog, [measure(s, tokens=each_turn) for s in canary])
    catalog.tick(900)
    assert catalog.status()["state"] == state


@pytest.mark.parametrize("first", [0, 1])
def test_one_arms_reports_may_all_come_before_the_others(catalog, start, first):
    both, revision = start(600, window="10m"), catalog.resolve("first")["revision"]
    for sessions in (both[first], both[1 - first]):
        report(
            catalog,
            [
                call(s, code=None if n % 10 else "TIMEOUT", revision=revision)
                for n, s in enumerate(sessions)
            ],
        )
        catalog.tick(60)
    catalog.tick(600)
    assert catalog.status()["state"] == "promoted"


def test_a_measure_may_be_named_latency(catalog, start):
    arms_ = start(60, measures={"latency": {"better": "lower"}})
    report(catalog, sent(*arms_, lambda n: {"latency": 0.5}, lambda n: {"latency": 4}))
    assert "rolled back" in catalog.tick(1)[0]


@pytest.mark.both_databases
def test_any_order_batching_and_duplication_gives_the_same_evidence(catalog, market, start):
    start(measures=MEASURES, window="10m", steps=[{"percent": 50, "hold": "9d"}])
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
                measure(session, None, tokens=seeded.randrange(900)),
            ]
        )

    events, found = [event() for _ in range(150)], []
    for attempt in range(5):
        token = catalog.token(f"agent{attempt}", teams=["commerce"])
        left = events + seeded.sample(events, 30)
        seeded.shuffle(left)
        while left:
            size = seeded.choice([1, 3, 40, 200])
            catalog.report(*left[:size], by=token)
            assert catalog.tick(seeded.uniform(0, 20)) == []
            del left[:size]
        for _ in range(4):
            catalog.tick(150)
        status = catalog.status()
        found.append([status[part] for part in ("arms", "measures", "tests")])
        catalog.request("DELETE", f"/api/v1/tokens/{token}?discard_evidence=true", "operator")
        assert catalog.status()["arms"]["stable"]["sessions"] == 0
    assert 1 not in {
        found[0][2][n]["evidence"] for n in ("latency", "measure:tokens", "safety:cost")
    }
    for arms_, measures, tests in found[1:]:
        assert (arms_, measures) == (found[0][0], found[0][1])
        assert all(tests[name] == pytest.approx(found[0][2][name]) for name in tests)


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
    market.write(PLAN, QUICK_PLAN | {"steps": [{"percent": 40}], "always_canary": ["commerce"]})
    catalog.publish()
    assert {catalog.resolve(f"new{n}")["arm"] for n in range(20)} == {"stable"}
    assert "cannot be compared" in catalog.steer("set", percent=50, status=409)["error"]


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
    assert not any("promoted on use alone" in note for note in catalog.status()["notes"])
