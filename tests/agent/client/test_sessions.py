from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp import Client, SkillrampError
from tests.support.market import FAILS
from tests.support.server import eventually

# At 50% of query_order@1.3.0, their buckets are 6087 and 1530.
STABLE, CANARY = "会话-7", "a"


@pytest.fixture
def two(hub):
    hub.release("1.2.0", keywords=["parcel"])
    hub.release("1.3.0", keywords=["shipment"], parameters={"n": {"default": 3}})
    return hub


def test_card_schema_and_code_come_from_the_sessions_version(two):
    client = two.client()
    for id, version, word in ((STABLE, "1.2.0", "parcel"), (CANARY, "1.3.0", "shipment")):
        session = client.session(id)
        (card,) = session.route(word)
        result = session.call("query-order")
        assert card.version == result.version == result.data["by"] == version
        assert session.active_version("query_order") == version
        assert two.catalog.resolve(id, by="commerce")["active_version"] == version
        (tool,) = session.tools([card], "anthropic")
        assert tool["input_schema"]["properties"]["n"].get("default") == result.data.get("n")


def test_32_threads_on_both_versions_get_no_crossed_results(two):
    client = two.client()

    def converse(number):
        session = client.session(f"s{number}")
        own = session.active_version("query_order")
        for turn in range(30):
            chosen, n = (None, "1.2.0", "1.3.0")[turn % 3], [number, turn]
            result = session.call("query_order", {"n": n}, version=chosen)
            assert (result.data, result.version) == ({"by": chosen or own, "n": n}, chosen or own)
        return own

    with ThreadPoolExecutor(32) as threads:
        assert set(threads.map(converse, range(32))) == {"1.2.0", "1.3.0"}
    assert client.flush()
    assert len(two.events("id")) == 32 * 30


def test_a_session_resumes_in_another_client_and_by_revision_without_a_request(hub):
    hub.release("1.2.0")
    revision = hub.client().session(CANARY).revision
    hub.release("1.3.0")
    hub.catalog.steer("promote")
    assert hub.client().session(CANARY).active_version("query_order") == "1.2.0"
    client = hub.client()
    hub.requests.clear()
    assert client.session(CANARY, revision=revision).active_version("query_order") == "1.2.0"
    assert hub.requests == []
    assert client.session("new", revision="unknown").active_version("query_order") == "1.3.0"


def test_a_new_session_does_not_wait_for_the_next_refresh(hub):
    hub.release("1.2.0")
    client = hub.client()
    hub.release("1.3.0")
    assert client.session(CANARY).call("query_order").version == "1.3.0"


def test_a_rollback_moves_the_session_away_from_the_open_breaker(hub):
    hub.release("1.2.0")
    hub.release("1.3.0", code=FAILS)
    client = hub.client()
    session = client.session(CANARY)
    codes = [session.call("query_order").error_code for _ in range(6)]
    assert codes == ["INTERNAL_ERROR"] * 5 + ["UNAVAILABLE"]
    assert client.session(CANARY).call("query_order").error_code == "UNAVAILABLE"
    assert client.session(STABLE).call("query_order").status == "success"
    hub.catalog.steer("rollback")
    assert client.refresh()
    session.feedback("query_order", good=False)
    assert session.call("query_order").data == {"by": "1.2.0"}
    client.flush()
    assert hub.events("type", "version")[-2:] == [("feedback", "1.3.0"), ("call", "1.2.0")]


def test_a_chosen_version_runs_outside_the_statistics(two):
    client = two.client()
    session = client.session(CANARY)
    assert session.call("query_order", version="1.3.0").status == "success"
    client.flush()
    assert two.catalog.status()["arms"]["canary"]["sessions"] == 0
    session.call("query_order")
    client.flush()
    assert two.catalog.status()["arms"]["canary"]["sessions"] == 1
    for version in ("9.9.9", "", "..", "1.2.0/archive", 1.2):
        assert session.call("query_order", version=version).status == "failed"


def test_an_old_release_can_be_chosen_until_it_is_yanked(two):
    two.catalog.steer("promote")
    client = two.client()
    session = client.session(CANARY)
    for _ in range(2):
        assert session.call("query_order", version="1.2.0").data == {"by": "1.2.0"}
    assert two.requests.count("skills/query_order/1.2.0") == 1
    two.catalog.post("/api/v1/skills/query_order/1.2.0/yank", "operator", reason="It leaks.")
    client.refresh()
    assert "yanked: It leaks." in session.call("query_order", version="1.2.0").error_message


@pytest.mark.parametrize("keys", [{"tier": "L1"}, {"tier": "L2"}, {"status": "disabled"}])
def test_what_the_caller_may_not_have_is_not_found(hub, keys):
    hub.release(**keys)
    session = hub.client("other").session("a")
    assert session.active_version("query_order") is None
    assert session.route("query order", min_score=0) == []
    for name, version in (("query_order", None), ("query_order", "1.0.0"), ("query_ordr", None)):
        result = session.call(name, version=version)
        assert (result.error_code, result.version) == ("NOT_FOUND", None)
        assert result.error_message == f"There is no skill named {name!r}."


def test_code_is_fetched_only_when_needed_and_once(hub):
    hub.release()
    hub.release(name="cancel_order")
    hub.client().session("a").route("query order")
    assert hub.requests == ["snapshot", "sessions", "terms"]
    for _ in range(2):
        hub.client().session("a").call("query_order")
    assert [path for path in hub.requests if "archive" in path] == [
        "skills/query_order/1.0.0/archive"
    ]


def test_a_wrong_or_revoked_token_is_refused(hub):
    hub.release()
    for token in ("wrong", "令牌"):
        with pytest.raises(SkillrampError, match="token"):
            Client(hub.url, token)
    client = hub.client()
    hub.catalog.request("DELETE", "/api/v1/tokens/commerce", "operator", status=None)
    with pytest.raises(SkillrampError, match="401"):
        client.refresh()
    hub.down()
    for each in (client, hub.client()):
        assert each.session("a").call("query_order").error_code == "UNAVAILABLE"


@pytest.mark.parametrize("id", ["", "x" * 257, 42, "a\0b", "\ud800"], ids=range(5))
def test_an_id_that_the_catalog_would_not_record_is_refused(market, id):
    market.skill()
    with Client.local(market.root) as client, pytest.raises(SkillrampError, match="session's id"):
        client.session(id)


@pytest.mark.parametrize("url", [None, "localhost:8700", "http://", "http://127.0.0.1:port"])
def test_an_address_that_is_no_url_is_refused(url):
    with pytest.raises(SkillrampError, match=r"URL|address"):
        Client(url)


def test_refresh_and_flush_happen_in_the_background(hub, monkeypatch):
    monkeypatch.setattr("skillramp.agent.client.core.INTERVAL_S", 0.05)
    hub.release()
    session = hub.client().session("a")
    session.call("query_order")
    eventually(lambda: hub.events("type") == [("call",)])
    hub.release(name="cancel_order")
    eventually(lambda: session.active_version("cancel_order"))
