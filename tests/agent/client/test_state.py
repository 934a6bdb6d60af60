"""`session.state` takes a conversation from one replica to another."""

import json

import pytest

from skillramp import Client, SkillrampError
from skillramp.core import limits
from tests.support.engineer import yank

CANARY = "a"  # at 50% of query_order@1.3.0
ORDER = {"order_id": {"type": "string", "required": True, "remember": True}}
PIN = {"pin": {"type": "string", "required": True, "remember": True, "sensitive": True}}

# As the first release with this format wrote it. Every later release must read it.
FORMAT_1 = (
    '{"answered": {"query_order": "1.0.0"}, "format": 1, "revision": "local", '
    '"sensitive_stamp": "5f2b9c0d1e3a4b67", "session": "a", "succeeded": ["query_order"], '
    '"taken_back": {"number": 1, "versions": {"draw_chart": ["1.1.0"]}}, '
    '"values": {"order_id": "\\u8ba2\\u5355-1"}}'
)


@pytest.fixture
def replicas(market):
    """Two processes' clients for a shop, whose `refund` requires `query_order`."""
    echo = "def run(params): return params"
    market.skill(code=echo, parameters=ORDER | {"note": {"remember": True}})
    market.skill("refund", code=echo, parameters=ORDER, requires=["query_order"])
    market.skill("pay", code=echo, parameters=PIN)
    with Client.local(market.root) as one, Client.local(market.root) as other:
        yield one, other


def test_another_replica_has_the_prerequisites_and_the_values(replicas):
    one, other = replicas
    one.session("a").call("query_order", {"order_id": "订单-1"})
    assert other.session("a", state=None).call("refund").error_code == "PREREQUISITE_MISSING"
    state = one.session("a").state
    for stored in (state.encode(), FORMAT_1, json.dumps(json.loads(state) | {"new": 1}, indent=2)):
        session = other.session("a", state=stored)
        assert session.call("refund").data == {"order_id": "订单-1"}
        session.call("query_order", {"order_id": "B2"})
    assert one.session("a", state=session.state).call("refund").data == {"order_id": "B2"}


@pytest.mark.parametrize("note", ["my PIN is s3cret-é", ["S3CRET-É"], {"s3cret-é": 1}], ids=str)
def test_it_holds_no_sensitive_value_even_inside_another(replicas, note):
    session = replicas[0].session("a")
    session.call("query_order", {"order_id": "A1", "note": note})
    session.call("pay", {"pin": "s3cret-é"})
    assert "s3cret" not in session.state.lower()
    assert json.loads(session.state)["values"] == {"order_id": "A1"}


def test_a_sensitive_value_stays_in_its_process_until_another_is_given_elsewhere(replicas):
    one, other = replicas
    one.session("a").call("pay", {"pin": "1111"})
    there = other.session("a", state=one.session("a").state)
    assert there.call("pay").status == "needs_input"
    here = one.session("a", state=there.state)
    assert here.call("pay").data == {"pin": "1111"}
    other.session("a", state=here.state).call("pay", {"pin": "2222"})
    assert one.session("a", state=there.state).call("pay").status == "needs_input"


def test_the_longest_values_are_left_out_past_the_limit(replicas, monkeypatch):
    monkeypatch.setattr(limits, "SESSION_STATE_BYTES", 1000)
    session = replicas[0].session("a")
    session.call("query_order", {"order_id": "A1", "note": "x" * 2000})
    resumed = replicas[1].session("a", state=session.state)
    assert resumed.call("query_order").data == {"order_id": "A1"}


def changed(**keys):
    return json.dumps(json.loads(FORMAT_1) | keys)


BAD = {
    "not JSON": [FORMAT_1[:-9], b"\xff", "[" * 100_000],
    "no known format": ["[]", "null", "{}", changed(format="1")],
    "newer skillramp": [changed(format=2)],
    "another session": [changed(session="b")],
    "type dict": [{"format": 1}],
    "over 1 MiB": [" " * (1 << 20) + FORMAT_1],
    "succeeded": [changed(succeeded="query_order"), changed(succeeded=[1])],
    "revision": [changed(revision="a\0b"), changed(revision=None)],
    "no skill could": [
        changed(values={"n": json.loads("[" * 200 + "]" * 200)}),
        changed(values={"n": float("nan")}),
        changed(answered={"query_order": "\ud800"}),
    ],
    "not the text": [changed(revision="\ud800")],
}


def test_other_text_is_refused_and_changes_nothing(replicas):
    before = replicas[0].session("a").state
    for cause, texts in BAD.items():
        for text in texts:
            with pytest.raises(SkillrampError, match=cause):
                replicas[0].session("a", state=text)
    assert replicas[0].session("a").state == before


@pytest.fixture
def on_canary(hub):
    hub.release("1.2.0")
    hub.release("1.3.0")
    session = (client := hub.client()).session(CANARY)
    assert session.call("query_order").version == "1.3.0"
    return client, session


def test_it_resumes_a_revision_without_a_request(hub, on_canary):
    hub.catalog.steer("promote")
    hub.release("2.0.0")
    hub.catalog.steer("promote")
    other = hub.client()
    hub.requests.clear()
    assert other.session(CANARY, state=on_canary[1].state).active_version("query_order") == "1.3.0"
    assert hub.requests == []


def test_an_old_state_does_not_bring_back_a_version_but_its_feedback_finds_it(hub, on_canary):
    state = on_canary[1].state
    hub.catalog.steer("rollback")
    session = (other := hub.client()).session(CANARY, state=state)
    session.feedback("query_order", good=False)
    assert session.call("query_order").version == "1.2.0"
    other.flush()
    assert ("feedback", "1.3.0") in hub.events("type", "version")


@pytest.mark.parametrize("is_down", [False, True])
def test_a_replica_that_missed_a_rollback_learns_of_it(hub, on_canary, is_down):
    client, session = on_canary
    behind, further_behind = hub.client(), hub.client()
    hub.catalog.steer("rollback")
    client.refresh()
    session.call("query_order")
    if is_down:
        hub.down()
    for replica in (behind, further_behind):
        session = replica.session(CANARY, state=session.state)
        assert [card.version for card in session.route("query order")] == ["1.2.0"]
        assert session.call("query_order").version == "1.2.0"


def test_a_replica_that_missed_a_yank_runs_nothing_rather_than_that_version(hub):
    hub.release("1.2.0")
    client, behind = hub.client(), hub.client()
    assert behind.session("a").call("query_order").status == "success"
    yank(hub.catalog, "1.2.0", "query_order")
    client.refresh()
    state = client.session("a").state
    hub.down()
    assert behind.session("a", state=state).call("query_order").error_code == "UNAVAILABLE"
