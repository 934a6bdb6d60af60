"""From reported events to a canary's counts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp.core.assign import bucket
from tests.support.catalog import QUICK_PLAN, call, feedback

pytestmark = pytest.mark.both_databases

IDS = [f"s{n}" for n in range(60)]
CANARY = [session for session in IDS if bucket("query_order", "1.1.0", session) < 5000]
STABLE = [session for session in IDS if session not in CANARY]


@pytest.fixture
def live(catalog, market):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    market.skill()
    market.skill("secret_thing", tier="L2", owner="support")
    catalog.publish()
    catalog.report(*(call(f"old{n}", duration_ms=100) for n in range(50)))
    market.skill(version="1.1.0")
    catalog.publish()
    return catalog


def arms(catalog, column="sessions"):
    found = catalog.status()["arms"]
    return found["stable"][column], found["canary"][column]


def test_sessions_count_and_not_calls(live):
    live.report(*(call(CANARY[0], code="TIMEOUT") for _ in range(200)), call(STABLE[0]))
    assert (arms(live), arms(live, "failed"), live.tick()) == ((1, 1), (0, 1), [])


def test_an_event_sent_twice_counts_once(live):
    event = call(CANARY[0])
    assert live.report(event, event) == {
        "accepted": 1,
        "duplicates": 1,
        "rejected": [],
        "ignored": [],
    }
    assert live.report(event | {"status": "failed"})["duplicates"] == 1
    assert (arms(live), arms(live, "failed")) == ((0, 1), (0, 0))


def test_the_same_batches_at_once_count_once(live):
    batches = [[call(s, code="TIMEOUT" if n else None) for s in IDS] for n in range(2)]
    headers = {"Authorization": f"Bearer {live.secrets['agent']}"}

    def send(events):
        answer = live.app.test_client().post(
            "/api/v1/events", json={"events": events}, headers=headers
        )
        live.tick()
        return answer.json["accepted"]

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(send, [*batches, batches[0][::-1]] * 2)) == 2 * len(IDS)
    assert arms(live) == arms(live, "failed") == (len(STABLE), len(CANARY))


def test_a_late_event_still_turns_a_session_bad_and_none_turns_it_back(live):
    live.report(call(CANARY[0]))
    live.tick(3600)
    live.report(call(CANARY[0], code="INTERNAL_ERROR"), feedback(CANARY[0], False))
    live.report(call(CANARY[0]), feedback(CANARY[0], True))
    assert arms(live) == arms(live, "failed") == (0, 1)
    assert [each["feedback"] for each in arms(live, "bad")] == [0, 1]


def test_what_is_no_evidence(live):
    receipt = live.report(
        call(STABLE[0], version="1.1.0", code="TIMEOUT"),  # not this session's version
        call(CANARY[0], forced=True, code="TIMEOUT"),
        call(CANARY[1], code="RATE_LIMITED"),
        call("old1", code="TIMEOUT"),  # began before the rollout
    )
    assert (receipt["accepted"], arms(live)) == (4, (0, 0))


def test_an_event_is_placed_by_its_own_revision(live):
    revision = live.resolve("any")["revision"]
    live.steer("set", percent=0)
    live.report(call(CANARY[0], version="1.1.0", revision=revision))
    live.report(call(CANARY[1], version="1.1.0", revision="unknown"))
    assert arms(live) == (0, 1)
    assert live.resolve(CANARY[0])["active_version"] == "1.1.0"


def test_a_malformed_event_is_rejected_and_the_rest_count(live):
    good = call(CANARY[0])
    changes = [
        {"status": "great"},
        {"duration_ms": -1},
        {"duration_ms": "3"},
        {"session": ""},
        {"session": "a\0b"},
        {"session": 7},
        {"version": "9.9.9"},
        {"version": "\0"},
        {"type": "other"},
        {"skill": "secret_thing"},
    ]
    receipt = live.report(*(good | change for change in changes), None, [], good)

    assert [each["index"] for each in receipt["rejected"]] == list(range(len(changes) + 2))
    assert (receipt["accepted"], arms(live)) == (1, (0, 1))


def test_only_the_plans_reporters_count_and_a_revoked_one_can_be_discarded(live, market):
    market.write("rollout/query_order.yaml", {"reporters": ["commerce"]})
    live.publish()
    live.report(call(CANARY[0]), by=live.token("stranger", teams=["other"]))
    live.report(call(CANARY[0], code="TIMEOUT"), by=live.token("rogue", teams=["commerce"]))
    live.report(call(CANARY[0]))
    assert (arms(live), arms(live, "failed")) == ((0, 2), (0, 1))

    live.request("DELETE", "/api/v1/tokens/rogue?discard_evidence=true", "operator")

    assert (arms(live), arms(live, "failed")) == ((0, 1), (0, 0))


@pytest.mark.parametrize(("canary_ms", "slow"), [(130, False), (132, True)])
def test_latency_allows_a_fifth_more_and_a_few_milliseconds(live, canary_ms, slow):
    live.report(
        *(call(session, duration_ms=104) for session in STABLE),
        *(call(session, duration_ms=ms) for session in CANARY for ms in (9999, canary_ms, 1)),
    )
    live.tick()
    assert arms(live, "call_ms") == (104, canary_ms)
    assert live.status()["state"] == ("rolled_back" if slow else "running")


@pytest.mark.parametrize(("caller", "status"), [(None, 401), ("operator", 403)])
def test_only_agents_report(live, caller, status):
    live.post("/api/v1/events", caller, events=[call(CANARY[0])], status=status)
    assert arms(live) == (0, 0)
