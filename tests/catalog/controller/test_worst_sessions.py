"""The list of a version's worst sessions, while its rollout runs and after it has ended."""

import json

import pytest

from skillramp.catalog.store import expiry
from skillramp.core import limits
from skillramp.core.assign import bucket
from tests.catalog.site.shop import read, text
from tests.support import watch
from tests.support.catalog import QUICK_PLAN, call, feedback, measure

IDS = [f"s{n}" for n in range(200)]
CANARY = [session for session in IDS if bucket("query_order", "1.1.0", session) < 5000]
STABLE = [session for session in IDS if session not in CANARY]


def start(catalog, **plan):
    teams = {"commerce": {}, "other": {}}
    settings = {"teams": teams, "trace_url": "https://traces.example.com/{trace_id}"}
    catalog.market.write("catalog/catalog.yaml", settings)
    catalog.market.write("rollout/defaults.yaml", QUICK_PLAN | plan)
    for version in ("1.0.0", "1.1.0"):
        catalog.market.skill(version=version, idempotent=True, read_only=True)
        catalog.publish()


def worst(catalog, query=""):
    return catalog.get(f"/api/v1/rollouts/query_order/sessions?{query}", "agent").json["sessions"]


def ids(catalog, query=""):
    return [each["session"] for each in worst(catalog, query)]


@pytest.mark.both_databases
def test_the_worst_come_first_with_what_went_wrong_and_outlast_the_rollback(catalog, market):
    start(catalog)
    both, wrong, refused, dear, fine = CANARY[:5]
    catalog.report(
        *(call(each, duration_ms=10) for each in CANARY[:5]),
        call(STABLE[0], code="TIMEOUT"),
        call(both, code="TIMEOUT", trace_id="bad1"),
        call(both, trace_id="later"),
        feedback(both, False) | {"reason": "<b>太慢</b>"},
        call(refused, code="BIZ_ERROR"),
        measure(dear, tokens=9000, correct=True),
        measure(fine, tokens=100, correct=True),
    )
    catalog.report(measure(wrong, None, correct=False, errors=1), by=catalog.token("grader"))
    catalog.steer("rollback")
    catalog.tick(86400)
    expiry.sweep(catalog.store)

    shown = market.cli(
        "rollout", "sessions", "Query-Order", "--json", env={"SKILLRAMP_DB": catalog.url}
    )
    found = json.loads(shown.stdout)["sessions"]
    assert [(e["session"], e["version"], e["signals"], e["trace_id"]) for e in found] == [
        (both, "1.1.0", {"errors": True, "feedback": True, "latency": 10}, "bad1"),
        (wrong, "1.1.0", {"correct": False, "measure:errors": 1, "latency": 10}, None),
        (refused, "1.1.0", {"refusals": True, "latency": 10}, None),
        (dear, "1.1.0", {"tokens": 9000, "correct": True, "latency": 10}, None),
        (fine, "1.1.0", {"tokens": 100, "correct": True, "latency": 10}, None),
    ]
    assert (found[0]["error_codes"], found[0]["reasons"]) == (["TIMEOUT"], ["<b>太慢</b>"])
    assert len(catalog.get(found[0]["records"], "agent").json["records"]) == 3
    table = market.cli("rollout", "sessions", "query_order", env={"SKILLRAMP_DB": catalog.url})
    assert "https://traces.example.com/bad1" in table.stdout.splitlines()[1]
    page = read(catalog, "/rollouts/query_order", "agent")
    assert "<b>太慢</b>" in text(page, "#sessions")
    assert page.select_one("#sessions a[href='https://traces.example.com/bad1']")
    for caller in (None, catalog.token("outsider", "agent", ["other"])):
        assert not read(catalog, "/rollouts/query_order", caller).select("#sessions")

    market.skill(version="1.1.1")
    catalog.publish()
    assert (ids(catalog), ids(catalog, "version=1.1.0&limit=2")) == ([], [both, wrong])
    catalog.get("/api/v1/rollouts/query_order/sessions?version=9", "agent", status=404)
    catalog.clock.now += limits.DEFAULT_KEEP_RECORDS_S
    expiry.sweep(catalog.store)
    assert ids(catalog, "version=1.1.0") == []


def test_the_sessions_that_show_why_it_was_rolled_back_come_before_other_failures(catalog):
    start(catalog)
    catalog.report(*(call(each) for each in IDS), call(CANARY[0], code="TIMEOUT"))
    catalog.report(*(measure(each, tokens=100 + n) for n, each in enumerate(STABLE)))
    catalog.report(*(measure(each, tokens=1000 + n) for n, each in enumerate(CANARY)))
    assert ids(catalog)[0] == CANARY[0]
    assert "rolled back" in catalog.tick(1)[0]
    assert ids(catalog)[:3] == CANARY[:-4:-1]


def test_a_rare_failure_is_found_among_more_sessions_than_are_ranked(catalog, monkeypatch):
    monkeypatch.setattr(limits, "RANKED_SESSIONS", 3)
    start(catalog)
    catalog.report(call(CANARY[20]), measure(CANARY[20], correct=False))
    for session in CANARY[:6]:
        catalog.clock.now += 1
        catalog.report(call(session))
    assert ids(catalog) == [CANARY[20], *CANARY[5:2:-1]]


def test_a_shadows_sessions_are_listed_until_the_records_expire(catalog):
    start(catalog, shadow={"sessions": 10, "ignore": ["at"]})
    assert catalog.status()["state"] == "shadowing"
    about = {"type": "shadow", "skill": "query_order", "version": "1.1.0"}
    seen = {
        "same": {},
        "ignored": {"paths": ["at"]},
        "differs": {"paths": ["total", "at"]},
        "fails": {"failed": True, "error_code": "TIMEOUT"},
    }
    events = (about | {"id": name, "session": name} | each for name, each in seen.items())
    catalog.report(*events, call("fails", trace_id="abc"))
    catalog.steer("rollback")
    expiry.sweep(catalog.store)
    assert [(each["session"], each["signals"], each["trace_id"]) for each in worst(catalog)] == [
        ("fails", {"shadow_error": "TIMEOUT"}, "abc"),
        ("differs", {"shadow_differs": "total"}, None),
    ]
    assert "Differs at total" in text(read(catalog, "/rollouts/query_order", "agent"))

    catalog.clock.now += limits.DEFAULT_KEEP_RECORDS_S + 1
    expiry.sweep(catalog.store)
    assert (worst(catalog), catalog.status()["shadow"]["differing"]) == ([], 1)


def test_a_recheck_lists_the_sessions_that_raised_its_alarm(catalog):
    for version in ("1.0.0", "1.1.0"):
        watch.merge(catalog, version)
    watch.sessions(catalog, 70, tokens={"1.0.0": 100, "1.1.0": 100})
    assert "promoted" in catalog.tick(3 * watch.DAY)[0]
    catalog.report(call("unlucky", code="TIMEOUT"))
    assert "re-checked" in watch.until_a_step(catalog, tokens={"1.0.0": 100, "1.1.0": 300})
    before = worst(catalog)
    assert before[0]["signals"]["tokens"] == 300
    assert "unlucky" in ids(catalog, "limit=500")
    catalog.steer("rollback")
    expiry.sweep(catalog.store)
    assert worst(catalog) == before


def test_a_watch_starts_although_an_earlier_call_had_a_sensitive_value(catalog, market):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    parameters = {"pin": {"type": "string", "sensitive": True}}
    market.skill(parameters=parameters)
    catalog.publish()
    catalog.report(call("old", params={"pin": "123456"}))
    market.skill(version="1.1.0", parameters=parameters)
    catalog.publish()
    catalog.steer("promote")
    catalog.report(call("new"))
    catalog.tick(1)
    assert catalog.status()["watched"]["sessions"] == 1
