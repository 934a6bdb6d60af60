import json
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from skillramp import Client
from skillramp.agent.credentials import credentials_for, find_credentials, login_file, saved_logins
from skillramp.agent.http import Api, TokenRefused, Unreachable
from skillramp.core import distribution
from skillramp.core.protocol.coding_agents import CheckIn, CheckInResult
from tests.support.engineer import write_instructions


@pytest.fixture
def logged_in(catalog, engineer, monkeypatch):
    write_instructions(catalog.market, "team-only", tier="L2")
    catalog.publish()
    url, token = engineer.env.pop("SKILLRAMP_URL"), engineer.env.pop("SKILLRAMP_TOKEN")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(engineer.home / ".config"))
    assert token not in engineer.cli("login", f"{url}/", stdin=f"\ufeff{token}\r\n").output
    return engineer


@pytest.mark.lowest_versions
def test_three_commands_lead_to_a_followed_skill(logged_in):
    assert login_file().stat().st_mode & 0o777 == 0o600
    logged_in.connect("team-only")
    assert logged_in.start() == ""
    assert logged_in.version("team-only") == "1.0.0"
    with Client() as client:
        assert client.session("a").call("team-only").status == "success"
    logged_in.cli("logout")
    assert "skillramp login" in logged_in.cli("install", "team-only", exit_code=2).stderr
    assert "not logged in" in logged_in.cli("logout").stdout


def test_the_variables_win_and_the_token_goes_to_its_own_address_only(
    logged_in, url, token, monkeypatch
):
    cases = [
        ({"URL": f"{url}/"}, (f"{url}/", token)),
        ({"URL": f"{url}/other"}, (f"{url}/other", None)),
        ({"TOKEN": "given"}, (url, "given")),
    ]
    for variables, expected in cases:
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"SKILLRAMP_{name}", value)
            assert find_credentials() == expected


def test_a_marketplaces_own_database_wins_over_the_login(logged_in, catalog):
    assert "operator" in logged_in.cli("token", "list", exit_code=1).stderr
    assert "agent" in logged_in.cli("token", "list", SKILLRAMP_DB=catalog.url).stdout
    logged_in.repository.write(".skillramp/catalog.db", b"")
    assert json.loads(logged_in.cli("token", "list", "--json").stdout) == []


def test_where_either_catalog_could_be_meant_a_note_says_which(logged_in, url, monkeypatch):
    assert logged_in.cli("rollout", "status").stderr == ""
    write_instructions(logged_in.repository)
    assert f"note: using {url}," in logged_in.cli("rollout", "status").stderr
    logged_in.repository.write(".skillramp/catalog.db", b"")
    said = logged_in.cli("rollout", "status", exit_code=2).stderr
    assert "note: using this folder's database" in said and "nothing is published yet" in said
    monkeypatch.setattr(distribution, "installed", lambda: SimpleNamespace(name=distribution.SLIM))
    assert "team-only 1.0.0" in logged_in.cli("install", "team-only").stdout


def test_a_failed_login_keeps_the_last_one(logged_in, url, token):
    assert "does not accept" in logged_in.cli("login", url, stdin="wrong", exit_code=1).stderr
    assert "on stdin" in logged_in.cli("login", url, stdin="", exit_code=2).stderr
    assert "http://" in logged_in.cli("login", "example", stdin=token, exit_code=2).stderr
    assert find_credentials() == (url, token)
    login_file().write_text("{")
    assert "is damaged" in logged_in.cli("install", "team-only", exit_code=2).stderr


def test_each_catalog_keeps_its_own_login(logged_in, catalog, listen, url, token, monkeypatch):
    login_file().write_text(json.dumps({"url": url, "token": token}))  # as 0.2.0 wrote it
    second, other = listen(catalog.app), catalog.secrets[catalog.token("other")]
    logged_in.cli("login", second, stdin=other)
    assert find_credentials() == (second, other)
    assert credentials_for(f"{url.upper()}/").token == token
    with monkeypatch.context() as patch:
        patch.setenv("SKILLRAMP_TOKEN", "given")
        found = [credentials_for(each) for each in (second, url, f"{url}/other")]
        assert found == [(second, "given"), (url, token), None]
    assert f"now use {url}" in logged_in.cli("logout", f"{second}/").stdout
    assert saved_logins() == [(url, token)]
    assert "not logged in" in logged_in.cli("logout", second).stdout


def test_only_the_catalogs_own_refusal_of_this_token_counts(catalog, listen, url):
    catalog.publish()
    brief = catalog.secrets[catalog.token("brief", life_s=60)]

    def check_in(address, secret=brief):
        with closing(Api(address, secret)) as api:
            return api.call("POST", "check-in", send=CheckIn([]), expect=CheckInResult)

    def replacing_proxy(environ, respond):
        return catalog.app(environ | {"HTTP_AUTHORIZATION": "Bearer the-proxys"}, respond)

    def refusing_proxy(environ, respond):
        respond("401 Unauthorized", [("Content-Type", "application/json")])
        return [b'{"error": "this token is revoked"}']

    assert check_in(url).token_expires_at == catalog.clock.now + 60
    for proxy in (replacing_proxy, refusing_proxy):
        with pytest.raises(Unreachable):
            check_in(listen(proxy))
    revoked = catalog.secrets[catalog.token("revoked")]
    catalog.request("DELETE", "/api/v1/tokens/revoked", "operator")
    catalog.clock.now += 60
    for why, secret in {"expired": brief, "revoked": revoked, "unknown": "wrong"}.items():
        with pytest.raises(TokenRefused) as refused:
            check_in(url, secret)
        assert refused.value.why == why


@pytest.mark.parametrize(("days", "warnings"), [(7.1, 0), (6.9, 1)])
def test_commands_and_the_client_warn_in_a_tokens_last_week(
    catalog, engineer, url, caplog, days, warnings
):
    life_s = time.time() + days * 86400 - catalog.clock.now
    secret = catalog.secrets[catalog.token("brief", life_s=life_s)]
    catalog.clock.now = time.time()
    said = engineer.cli("install", "write-notes", SKILLRAMP_TOKEN=secret).stderr
    assert said.count(f"your token for {url} expires in 7 days") == warnings
    with Client(url, secret) as client:
        client.refresh()
    assert caplog.text.count("expires in 7 days") == warnings
