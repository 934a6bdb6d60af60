"""A client and a server of different releases, and what each stored or sent."""

import json
from contextlib import closing

import pytest
from werkzeug import Response

from skillramp.agent import cache
from skillramp.agent.folders.releases import download
from skillramp.agent.http import Api, Incompatible
from skillramp.core.protocol.version import HEADER, PROTOCOL


@pytest.fixture(params=["server without a number", "older server", "newer server"])
def mismatch(request, hub, monkeypatch):
    """Returns a function that makes the two incompatible, and returns the expected advice."""

    def without_the_header(environ, start):
        del environ["HTTP_SKILLRAMP_PROTOCOL"]
        response = Response.from_app(hub.catalog.app, environ)
        del response.headers[HEADER]
        return response(environ, start)

    def begin():
        if request.param == "server without a number":
            hub.app = without_the_header
            return "upgrade the server: it sends no Skillramp-Protocol header"
        is_older = request.param == "older server"
        ours = PROTOCOL + 1 if is_older else PROTOCOL - 1
        monkeypatch.setattr("skillramp.agent.http.PROTOCOL", ours)
        side = "the server" if is_older else "skillramp here"
        return f"upgrade {side}: the client speaks protocol {ours}, and the server {PROTOCOL}"

    return begin


def test_a_refused_client_keeps_its_skills_and_its_events(hub, mismatch, monkeypatch, caplog):
    hub.release()
    hub.client().session("a").call("query_order")
    advice = mismatch()
    client = hub.client()
    assert not client.refresh()
    assert caplog.text.count(advice) == 1
    assert client.session("b").call("query_order").status == "success"
    assert not client.flush()
    client.close()

    hub.app = hub.catalog.app
    monkeypatch.setattr("skillramp.agent.http.PROTOCOL", PROTOCOL)
    hub.requests.clear()
    assert hub.client().flush() and "events" in hub.requests
    assert hub.events("session") == [("b",)]


def test_without_a_cache_each_call_says_what_to_upgrade(hub, mismatch):
    hub.release()
    advice = mismatch()
    result = hub.client().session("a").call("query_order")
    assert result.error_code == "UNAVAILABLE" and advice in result.error_message


def test_the_advice_is_logged_after_an_outage_too(hub, mismatch, caplog):
    hub.release()
    advice = mismatch()
    hub.down()
    client = hub.client()
    hub.up()
    assert not client.refresh() and advice in caplog.text


@pytest.mark.parametrize(
    "command", ["rollout rollback query_order", "rollout status no_such_skill", "token revoke you"]
)
def test_a_command_says_it_in_one_line_and_changes_nothing(hub, mismatch, command):
    hub.release()
    hub.release("1.1.0")
    token = hub.catalog.secrets[hub.catalog.token("you", "operator")]
    advice, env = mismatch(), {"SKILLRAMP_URL": hub.url, "SKILLRAMP_TOKEN": token}
    [line] = hub.catalog.market.cli(*command.split(), env=env, exit_code=2).stderr.splitlines()
    assert advice in line
    assert hub.catalog.get("/api/v1/rollouts/query_order", "you").json["state"] == "running"


def test_a_download_says_it_too(hub, mismatch):
    hub.release()
    advice = mismatch()
    with closing(Api(hub.url, hub.token())) as api, pytest.raises(Incompatible, match=advice):
        download(api, "no_such_skill", "1.0.0", f"sha256:{'0' * 64}")


def test_a_revoked_token_is_still_refused_as_such(hub, mismatch):
    hub.release()
    env = {"SKILLRAMP_URL": hub.url, "SKILLRAMP_TOKEN": "unknown"}
    mismatch()
    assert "refused the token" in hub.catalog.market.cli("report", env=env, exit_code=2).stderr


@pytest.mark.parametrize(
    ("sent", "status"),
    [(None, 200), (str(PROTOCOL), 200), ("three", 426), ("²", 426), ("9" * 5000, 426)],
)
def test_the_server_names_its_protocol_and_serves_a_caller_without_one(hub, sent, status):
    hub.release()
    answer = hub.catalog.get("/api/v1/index", headers=sent and {HEADER: sent}, status=status)
    assert answer.headers[HEADER] == str(PROTOCOL)


def test_a_snapshot_cached_with_fewer_fields_opens_and_is_then_fetched_whole(hub, tmp_path):
    hub.release(tags=["orders"])
    hub.client().close()
    [file] = tmp_path.glob("cache/catalogs/*/snapshot")
    stored = json.loads(cache.read_with_digest(file))
    del stored["schema"], stored["skills"]["query_order"]["offers"]["1.0.0"]["listing"]["tags"]
    cache.write_with_digest(file, json.dumps(stored | {"added_later": 1}).encode())
    hub.down()
    client = hub.client()
    assert client.session("a").active_version("query_order") == "1.0.0"
    hub.up()
    assert client.refresh() and client.session("a").route("query order", tag="orders")


def test_an_event_that_cannot_be_encoded_costs_no_other(hub, caplog):
    class Name(str):
        pass

    hub.release()
    client = hub.client()
    session = client.session(Name("a"))
    session.measure("\ud800", correct=True)
    session.feedback("query_order", good=True)
    assert client.flush()
    assert hub.events("session", "type") == [("a", "feedback")]
    assert "an event could not be encoded" in caplog.text
