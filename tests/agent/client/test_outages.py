import httpx
import pytest
from werkzeug import Response

from skillramp.core import limits

STABLE, CANARY = "会话-7", "a"


def test_a_running_client_and_a_new_one_work_from_the_cache(hub):
    hub.release()
    running = hub.client()
    running.session("a").call("query_order")
    hub.down()
    assert not running.refresh()
    for client in (running, hub.client()):
        session = client.session(f"new-{id(client)}")
        assert session.route("query order")[0].name == "query_order"
        assert session.call("query_order").status == "success"
        assert not client.flush()
        client.close()
    hub.up()
    assert hub.client().flush()
    assert sorted(hub.events("type")) == [("call",)] * 3 + [("route",)] * 2


def test_the_other_arm_of_a_skill_in_use_is_fetched_ahead(hub):
    hub.release("1.2.0")
    hub.release("1.3.0")
    hub.release(name="cancel_order")
    client = hub.client()
    client.session(STABLE).call("query_order")
    client._core.skills.prefetch()
    hub.down()
    assert client.session(CANARY).call("query_order").data == {"by": "1.3.0"}
    assert client.session(CANARY).call("cancel_order").error_code == "UNAVAILABLE"


def test_a_session_that_began_offline_keeps_its_version(hub):
    hub.release("1.2.0")
    client = hub.client()
    hub.down()
    session = client.session(CANARY)
    hub.release("1.3.0")
    hub.up()
    assert client.refresh() and client.flush()
    for each in (session, hub.client().session(CANARY)):
        assert each.active_version("query_order") == "1.2.0"


def test_with_no_catalog_and_no_cache_it_waits_for_one(hub):
    hub.release()
    hub.down()
    client = hub.client()
    session = client.session("a")
    assert session.route("query order") == []
    result = session.call("query_order")
    assert result.error_code == "UNAVAILABLE"
    assert "did not answer" in result.error_message
    hub.up()
    client.refresh()
    assert session.call("query_order").status == "success"


def test_a_catalog_that_hangs_holds_up_only_one_new_session(hub, monkeypatch):
    monkeypatch.setattr(limits, "SESSION_WAIT_S", 0.05)
    hub.release()
    client = hub.client()
    with hub.hang() as listener:
        versions = {client.session(str(n)).active_version("query_order") for n in range(20)}
        assert versions == {"1.0.0"}
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("status", "text"), [(200, "<html>Sign in</html>"), (200, "{}"), (404, "nginx"), (502, "")]
)
def test_another_program_at_the_address_is_an_outage(hub, status, text):
    hub.release()
    client = hub.client()
    client.session("a").call("query_order")
    hub.app = Response(text, status)
    assert not client.refresh()
    assert hub.client().session("b").call("query_order").status == "success"
    assert not client.flush()
    hub.app = hub.catalog.app
    assert client.flush()
    assert hub.events("session") == [("a",)]


def test_the_cache_is_apart_for_each_token(hub):
    hub.release(tier="L2")
    hub.client().session("a").call("query_order")
    hub.down()
    assert hub.client("other").session("a").call("query_order").status == "failed"


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"",
        lambda raw: raw[: len(raw) // 2],
        lambda raw: raw.replace(b"1.0.0", b"1.0.7"),
    ],
    ids=["empty", "cut", "changed"],
)
def test_a_corrupt_cache_is_never_used_and_is_fetched_again(hub, tmp_path, damage):
    hub.release()
    first = hub.client()
    first.session("a").call("query_order")
    hub.down()
    first.close()
    for file in filter(lambda path: path.is_file(), (tmp_path / "cache").rglob("*")):
        file.write_bytes(damage(file.read_bytes()))
    assert hub.client().session("b").active_version("query_order") is None
    hub.up()
    client = hub.client()
    assert client.session("b").call("query_order").data == {"by": "1.0.0"}
    assert client.flush()
    assert hub.events("session") == [("b",)]
    hub.down()
    assert hub.client().session("c").call("query_order").data == {"by": "1.0.0"}


def test_an_archive_that_does_not_match_its_digest_never_runs(hub):
    hub.release()
    session = hub.client().session("a")
    archive = hub.catalog.get("/api/v1/skills/query_order/1.0.0/archive").data
    hub.app = Response(archive + b"more")
    result = session.call("query_order")
    assert result.error_code == "UNAVAILABLE"
    assert "does not match its digest" in result.error_message


def test_it_works_where_nothing_can_be_cached(hub, market, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_CACHE", str(market.root / ".gitignore"))
    hub.release()
    client = hub.client()
    assert client.session("a").call("query_order").status == "success"
    assert client.flush()
    assert hub.events("type") == [("call",)]


def test_an_event_whose_receipt_was_lost_counts_once(hub):
    def loses_the_answer(environ, start):
        hub.catalog.app(environ, lambda *_: None)
        return Response(status=504)(environ, start)

    hub.release()
    client = hub.client()
    client.session("a").feedback("query_order", good=True)
    hub.app = loses_the_answer
    assert not client.flush()
    hub.app = hub.catalog.app
    assert client.flush()
    assert (hub.requests.count("events"), hub.events("type")) == (2, [("feedback",)])


@pytest.mark.parametrize("limit", [("SPOOL_FILES", 2), ("SPOOL_BYTES", 450)])
def test_a_full_spool_drops_its_oldest_events(hub, monkeypatch, caplog, limit):
    monkeypatch.setattr(limits, *limit)
    hub.release()
    client = hub.client()
    hub.down()
    for id in "abcd":
        client.session(id).feedback("query_order", good=True)
        client.flush()
    hub.up()
    assert client.flush()
    assert hub.events("session") == [("c",), ("d",)]
    assert "the spool is full" in caplog.text


def test_after_an_outage_events_go_first_and_sessions_follow_in_batches(hub):
    hub.release("1.2.0")
    client = hub.client()
    earlier = client.session("earlier").revision
    hub.release("1.3.0")
    client = hub.client()
    hub.down()
    sessions = [client.session(f"s{number}") for number in range(1500)]
    sessions[0].feedback("query_order", good=False)
    resumed = client.session("earlier")
    hub.release("1.4.0")
    hub.up()
    hub.requests.clear()
    assert client.refresh() and client.flush() and client.flush()
    assert hub.requests == ["snapshot", "events", "sessions/batch", "sessions/batch"]
    assert hub.client().session("s1499").revision == sessions[-1].revision != earlier
    assert resumed.revision == earlier


@pytest.fixture
def unwritable_cache(market, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_CACHE", str(market.root / ".gitignore"))


@pytest.mark.usefixtures("unwritable_cache")
def test_events_that_cannot_be_saved_outlast_an_outage_in_memory(hub, caplog):
    hub.release()
    client = hub.client()
    hub.down()
    for number in range(40):
        client.session(f"s{number}").feedback("query_order", good=True)
        assert not client.flush()
    hub.up()
    assert client.flush()
    assert hub.events("session") == [(f"s{number}",) for number in range(40)]
    assert caplog.text.count("events wait in memory") == 1


@pytest.mark.usefixtures("unwritable_cache")
def test_no_event_is_lost_from_memory_without_a_word(hub, monkeypatch, caplog):
    monkeypatch.setattr(limits, "SPOOL_BYTES", 300)
    hub.release()
    client = hub.client()
    hub.down()
    client.session("a").feedback("query_order", good=True)
    client.flush()
    hub.up()
    client.session("b").feedback("query_order", good=True)
    assert (client.flush(), client.flush()) == (False, True)
    assert hub.events("session") == [("b",)]
    assert "the spool is full" in caplog.text
    hub.down()
    client.session("c").feedback("query_order", good=True)
    client.close()
    assert "1 events are lost" in caplog.text


def test_a_spool_file_that_cannot_be_read_holds_up_no_other(hub, tmp_path, caplog):
    hub.release()
    client = hub.client()
    [folder] = (tmp_path / "cache/catalogs").iterdir()
    (folder / "events/0.json").mkdir(parents=True)
    client.session("a").feedback("query_order", good=True)
    assert client.flush() and client.flush()
    assert hub.events("session") == [("a",)]
    assert caplog.text.count("cannot be read or deleted") == 1


def test_only_one_call_waits_for_a_frozen_catalog(hub, monkeypatch):
    hub.release()
    hub.release(name="cancel_order")
    client = hub.client()
    session = client.session("a")
    session.call("cancel_order")
    cards, waits = session.route("query order", min_score=0), []

    def time_out(transport, request):
        waits.append(request.url.path)
        raise httpx.ReadTimeout("timed out")

    with monkeypatch.context() as frozen:
        frozen.setattr(httpx.HTTPTransport, "handle_request", time_out)
        assert "did not answer" in session.call("query_order").error_message
        assert "did not answer" in session.call("query_order").error_message
        assert session.call("query_order", version="0.9.0").error_code == "UNAVAILABLE"
        assert [tool["name"] for tool in session.tools(cards, "anthropic")] == ["cancel_order"]
        for other in (client.session("b"), client.session("c", revision="unknown")):
            assert other.call("cancel_order").status == "success"
    assert waits == ["/api/v1/skills/query_order/1.0.0/archive"]
    assert client.refresh()
    assert session.call("query_order").status == "success"
