"""`skillramp login` with an approval in the browser."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from skillramp.agent.credentials import saved_logins
from skillramp.catalog.store.tables import metadata
from skillramp.cli import login as login_command
from skillramp.core import limits
from tests.catalog.site.test_single_sign_on import new_token, post, shown
from tests.support.catalog import Catalog


@pytest.fixture
def ada(catalog, provider):
    """The browser of someone who is signed in, and is an operator too."""
    catalog.market.write("catalog/catalog.yaml", provider.settings() | {"anonymous": "none"})
    catalog.publish()
    return provider.sign_in(catalog, provider.user("ada", "eng-commerce", "platform"))


def start(catalog, machine="laptop.example.com", **options):
    return catalog.post("/api/v1/logins", machine=machine, **options).json


def poll(catalog, started):
    return catalog.post("/api/v1/logins/poll", device_code=started["device_code"]).json


def decide(browser, started, decision="approve"):
    return post(browser, "/device", code=started["user_code"], decision=decision)


@pytest.mark.both_databases
def test_one_approval_gives_one_token_at_any_node(catalog, ada):
    other = Catalog(catalog.market, catalog.url)
    with closing(other.store):
        started = start(other)
        typed = started["user_code"].lower().replace("-", " ")
        about = shown(ada.get("/device", query_string={"code": typed}), ".request")
        assert all(word in about for word in ("laptop", "127.0.0.1", "commerce", "90 days"))
        assert poll(other, started)["state"] == "waiting"
        assert [decide(ada, started).status_code for _ in range(2)] == [200, 404]
        with catalog.store.read() as connection:
            stored = str([connection.execute(sa.select(t)).all() for t in metadata.sorted_tables])
        assert started["device_code"] not in stored and started["user_code"] not in stored
        assert poll(other, {"device_code": started["user_code"]})["state"] == "expired"
        token = poll(other, started)["token"]
    assert poll(catalog, started) == {"state": "expired", "token": None, "name": None}
    assert catalog.post("/api/v1/check-in", token, follow=[]).json["may_report"]

    decide(ada, again := start(catalog))
    assert poll(catalog, again)["name"] == "ada@example.com:laptop-2"
    tokens = ada.get("/api/v1/tokens").json["tokens"]
    assert [(t["role"], t["teams"], t["state"]) for t in tokens] == [
        ("agent", ["commerce"], "active")
    ] * 2


def test_nothing_but_a_persons_own_timely_approval_gives_a_token(catalog, ada):
    started, denied, late = (start(catalog, "<b>\0") for _ in range(3))
    form = {"code": started["user_code"], "decision": "approve"}
    assert ada.post("/device", data=form).status_code == 400
    assert ada.get("/device", query_string=form).status_code == 200
    catalog.request("POST", "/device", "operator", data=form, status=403)
    catalog.request("POST", "/device", data=form, status=401)
    assert "/sign-in/provider" in catalog.get("/device", query_string=form, status=303).location
    assert poll(catalog, started)["state"] == "waiting"

    decide(ada, denied, "deny")
    assert (decide(ada, denied).status_code, poll(catalog, denied)["state"]) == (404, "denied")
    decide(ada, late)
    catalog.clock.now += limits.LOGIN_S
    assert (decide(ada, started).status_code, poll(catalog, late)["state"]) == (404, "expired")
    assert [each["name"] for each in ada.get("/api/v1/tokens").json["tokens"]] == ["operator"]


def test_logins_guesses_and_tokens_are_limited(catalog, ada, monkeypatch):
    waiting = [start(catalog) for _ in range(limits.WAITING_LOGINS)]
    start(catalog, status=429)
    guesses = [ada.get("/device?code=x").status_code for _ in range(limits.LOGIN_CODES_A_MINUTE)]
    assert (set(guesses), decide(ada, waiting[0]).status_code) == ({404}, 429)
    catalog.clock.now += limits.LOGIN_S
    monkeypatch.setattr(limits, "PERSONAL_TOKENS", 1)
    new_token(ada)
    assert "revoke one first" in shown(decide(ada, start(catalog)), "[role=alert]")


def test_an_operator_who_logged_in_is_told_how_to_act_as_one(catalog, ada, url):
    decide(ada, started := start(catalog))
    env = {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": poll(catalog, started)["token"]}
    for command in (("rollout", "freeze", "--reason", "holiday"), ("token", "list")):
        assert "under Your tokens" in catalog.market.cli(*command, env=env, exit_code=1).stderr


def test_a_caller_without_a_token_is_not_told_that_it_was_refused(catalog, ada, url):
    said = catalog.market.cli("rollout", "status", env={"SKILLRAMP_URL": url}, exit_code=2).stderr
    assert f"{url} needs a token for this: run `skillramp login {url}`" in said


def test_the_command_says_why_it_saved_nothing(catalog, ada, url, monkeypatch, tmp_path):
    def login():
        return catalog.market.cli("login", url, "--browser", exit_code=1).stderr

    def deny(page):
        decide(ada, {"user_code": page.partition("=")[2]}, "deny")

    def wait(page):
        catalog.clock.now += limits.LOGIN_S

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr("skillramp.catalog.api.logins._POLL_S", 0)
    monkeypatch.setattr(login_command, "_open_in_browser", deny)
    assert "denied" in login()
    monkeypatch.setattr(login_command, "_open_in_browser", wait)
    assert "expired" in login()
    catalog.market.write("catalog/catalog.yaml", {})
    catalog.publish()
    assert "Ask an operator for a token" in login()
    assert saved_logins() == []
