"""What a session tells the catalog about a version, beyond how each call ended."""

from decimal import Decimal
from itertools import count, islice

import numpy as np
import pytest
from werkzeug import Request

from skillramp import Client, SkillrampError
from skillramp.core.formats import validation
from tests.support.market import FAILS

FAILS_IF_TOLD = "def run(params): return {'n': 1 / (params.get('n') != 0)}"


@pytest.fixture
def sent(hub):
    """Returns a function that has the one client send its events, and gives those that arrive."""
    events = []

    @Request.application
    def spy(request):
        if not request.path.endswith("/events"):
            return hub.catalog.app
        events.extend(request.json["events"])
        answer = hub.catalog.http.post(request.path, data=request.data, headers=[*request.headers])
        assert answer.json["rejected"] == []
        return answer

    def sent():
        events.clear()
        assert [client.flush() for client in hub.clients] == [True]
        return events.copy()

    hub.app = spy
    return sent


def on_version(client, version, how_many):
    sessions = (client.session(f"s{n}") for n in count())
    return list(
        islice((s for s in sessions if s.active_version("query_order") == version), how_many)
    )


def test_measures_may_be_any_kind_of_number(hub, sent):
    hub.release()
    session = hub.client().session("a")
    session.measure("query_order", name=np.bool_(True), cost=Decimal("0.25"), steps=np.int64(3))
    [event] = sent()
    assert event["values"] == {"name": True, "cost": 0.25, "steps": 3}
    assert list(map(type, event["values"].values())) == [bool, float, int]


def test_a_measure_may_name_no_skill_and_have_any_name(hub, sent, market):
    hub.release()
    with Client.local(market.root) as local:
        for client in (hub.client(), local):
            client.session("a").measure(skill=3, name=False, self=1)
            for keyword in ("skill", "name"):
                with pytest.raises(SkillrampError, match=r"as in measure\('query_order', "):
                    client.session("a").measure(**{keyword: "query_order"}, correct=True)
    [event] = sent()
    assert (event.get("skill"), event["values"]) == (None, {"skill": 3, "name": False, "self": 1})


@pytest.mark.parametrize("value", [float("nan"), float("-inf"), Decimal("NaN"), "0.3", None, [1]])
def test_a_measure_that_is_no_finite_number_is_refused(hub, sent, value):
    hub.release()
    with pytest.raises(SkillrampError, match="the measure cost must be"):
        hub.client().session("a").measure("query_order", correct=True, cost=value)
    assert sent() == []


def test_a_measure_waits_for_a_catalog_that_has_never_answered(hub, sent):
    hub.release()
    hub.down()
    hub.client().session("a").measure("query_order", correct=True)
    hub.up()
    assert [(each["session"], each["skill"]) for each in sent()] == [("a", "query_order")]


def test_only_a_failed_assertion_is_reported_as_one(hub, sent):
    asks = "{'status': 'needs_confirmation', 'error_message': 'Sure?'}"
    code = f"def run(params): return {{'n': params['n']}} if params['n'] else {asks}"
    hub.release(code=code, assertions=[{"field": "n", "must": {"minimum": 0}}])
    session = hub.client().session("a")
    for n in (1, -1, 0):
        session.call("query_order", {"n": n})
    assert [each.get("assertion_failed") for each in sent()] == [None, True, False]


def test_a_release_that_does_not_load_here_is_reported_with_its_version(hub, sent, monkeypatch):
    hub.release(priority=1)
    known = validation.check  # as on a host whose client is older than the manifest's keys

    def check(document, name):
        document.data["from_the_future"] = True
        return known(document, name)

    monkeypatch.setattr(validation, "check", check)
    result = hub.client().session("a").call("query_order")
    assert "from_the_future" in result.error_message
    assert [(each["version"], each.get("error_code")) for each in sent()] == [
        ("1.0.0", "UNAVAILABLE")
    ]


def test_a_failed_download_is_not_held_against_a_release(hub, sent):
    hub.release()
    session = hub.client().session("a")
    hub.down()
    assert session.call("query_order").error_code == "UNAVAILABLE"
    hub.up()
    assert sent() == []


def test_a_call_that_the_clients_closing_ends_is_not_held_against_a_release(hub):
    hub.release()
    session = hub.client().session("a")
    assert session.call("query_order").status == "success"
    hub.clients[0].close()
    assert session.call("query_order").error_code == "UNAVAILABLE"
    assert hub.client().flush()
    assert hub.events("outcome") == [("fine",)]


def test_a_broken_canary_opens_only_its_own_breaker(hub, sent):
    hub.release(name="spare")
    hub.release()
    hub.release("1.1.0", code=FAILS, fallback="spare")
    client = hub.client()
    canaries = on_version(client, "1.1.0", 6)
    for session in canaries[:5]:
        session.call("query_order")
    [stable] = on_version(client, "1.0.0", 1)
    assert stable.route("query order")[0].name == stable.call("query_order").skill == "query_order"
    sent()
    assert canaries[5].call("query_order").skill == "spare"
    assert [(each["version"], each.get("error_code")) for each in sent()] == [
        ("1.1.0", "UNAVAILABLE"),
        ("1.0.0", None),
    ]


def test_a_session_that_retries_a_bad_input_does_not_fail_its_arm(hub):
    hub.release(code=FAILS_IF_TOLD)
    hub.release("1.1.0", code=FAILS_IF_TOLD + "\n")
    retrying, other = on_version(hub.client(), "1.1.0", 2)
    codes = [retrying.call("query_order", {"n": 0}).error_code for _ in range(6)]
    assert codes == ["INTERNAL_ERROR"] * 5 + ["UNAVAILABLE"]
    assert other.call("query_order").status == "success"


def test_in_a_shared_outage_both_arms_are_routed_alike_and_recover_together(hub):
    hub.release(code=FAILS_IF_TOLD)
    hub.release("1.1.0", code=FAILS_IF_TOLD + "\n")
    client = hub.client()
    stable, canary = on_version(client, "1.0.0", 5), on_version(client, "1.1.0", 5)
    arms = stable[0], canary[0]
    now = [0]
    client._core.runtime.breaker._clock = lambda: now[0]
    for sessions, routed in ((stable, True), (canary, False)):
        now[0] += 10
        for session in sessions:
            session.call("query_order", {"n": 0})
        assert [bool(each.route("query order")) for each in arms] == [routed, routed]
    now[0] = 40  # the canary's breaker has ten more seconds to go
    assert [each.call("query_order").status for each in arms] == ["success"] * 2


@pytest.mark.parametrize(
    ("second", "keys", "ended", "fault"),
    [
        ("return {'n': 1}", {}, None, None),
        ("return {'renamed': 1}", {}, None, "error"),
        ("import time; time.sleep(60)", {"timeout_ms": 300}, "TIMEOUT", "error"),
        ("return {'status': 'error'}", {}, "BIZ_ERROR", "refusal"),
        ("return {'n': 1}", {"assertions": [{"must": {"type": "null"}}]}, None, "assertion"),
    ],
)
def test_a_workflows_fault_is_reported_with_each_step(hub, sent, second, keys, ended, fault):
    market = hub.catalog.market
    market.skill("first")
    market.skill("second", code=f"def run(params): {second}")
    steps = [{"id": name, "skill": name} for name in ("first", "second")]
    output = {"n": "{{ steps.second.n }}"}
    hub.release(name="run_all", code=None, type="workflow", steps=steps, output=output, **keys)
    hub.client().session("a").call("run_all")
    events = sent()
    assert [(e["skill"], e.get("error_code"), e.get("workflow")) for e in events[:2]] == [
        ("first", None, fault),
        ("second", ended, fault),
    ]
    assert not any("forced" in each for each in events)


def test_a_token_that_cannot_report_is_warned_of_once(hub, market, caplog):
    hub.release()
    hub.catalog.token("ann", "reader")
    with Client(hub.url, hub.catalog.secrets["ann"]) as reader, Client.local(market.root) as local:
        for client in (reader, reader, local, hub.client()):
            assert client.session("a").call("query_order").status == "success"
    assert caplog.text.count("are not reported") == 1
    assert "this token has the role reader" in caplog.text
