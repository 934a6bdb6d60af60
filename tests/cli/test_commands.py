"""The operator's commands, on local state and against a server."""

import json
import subprocess
import sys

import pytest

from tests.support.server import eventually, free_port


@pytest.fixture
def rolling(market):
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        market.commit()
        market.cli("sync")
    return market


@pytest.mark.lowest_versions
def test_local_commands(rolling):
    assert "runs at 5%: no session has reported yet" in rolling.cli("rollout", "status").output
    assert "Next: It goes on to 25%" in rolling.cli("rollout", "status", "query_order").output
    assert rolling.json("rollout", "set", "query-order", "12.5%")["percent"] == 12.5
    for percent in ("100", "-5", "nan", "many"):
        rolling.cli("rollout", "set", "query_order", percent, exit_code=2)
    assert "needs a reason" in rolling.cli("rollout", "promote", "query_order", exit_code=2).output
    assert "it is running" in rolling.cli("rollout", "approve", "query_order", exit_code=1).output
    assert "no skill named" in rolling.cli("rollout", "status", "nope", exit_code=1).output
    rolling.cli("rollout", "promote", "query_order", "--reason", "紧急 \x1b[2J")
    rolling.cli("rollout", "status", "query_order", "--watch")
    assert "紧急 \\x1b[2J" in rolling.cli("rollout", "log").output
    assert "Stable is 1.0.0" in rolling.cli("yank", "query_order", "1.1.0", "--reason=x").output
    assert "Stable is 1.1.0" in rolling.cli("yank", "query_order", "1.1.0", "--undo").output


@pytest.mark.lowest_versions
def test_tokens(rolling):
    made = rolling.cli("token", "create", "bot", "--role=agent", "--team=comerce", "--expires=90d")
    assert made.stdout.startswith("skr_") and made.stdout.count("\n") == 1
    assert "no team named 'comerce'" in made.stderr
    rolling.cli("token", "create", "bot", "--role=agent", exit_code=1)
    rolling.cli("token", "revoke", "bot")
    rolling.cli("token", "create", "bot", "--role=reader")
    assert [token["state"] for token in rolling.json("token", "list")] == ["revoked", "active"]
    assert made.stdout.strip() not in rolling.cli("token", "list").output


def test_remote_commands_and_a_watch_that_ends_badly(rolling, server, tmp_path):
    operator, agent = server.start().token("boss", "operator"), server.token()
    rolling.root = tmp_path / "laptop"
    rolling.root.mkdir()

    def remote(*args, token=operator, exit_code=0):
        env = {"SKILLRAMP_URL": server.url, "SKILLRAMP_TOKEN": token}
        return rolling.cli(*args, env=env, exit_code=exit_code).output

    assert "for operators" in remote("rollout", "pause", "query_order", token=agent, exit_code=1)
    assert "not known here" in remote("rollout", "status", token="typo", exit_code=2)
    assert "0 released" in remote("sync")
    assert "boss" in remote("token", "list")
    log = tmp_path / "watch.log"
    with log.open("w") as output:
        watch = subprocess.Popen(
            [sys.executable, "-m", "skillramp", "rollout", "status", "query_order", "--watch"],
            env={"SKILLRAMP_URL": server.url},
            stdout=output,
        )
    eventually(log.read_text)
    status = json.loads(remote("rollout", "rollback", "query_order", "--reason=alarm", "--json"))

    assert watch.wait(30) == 1
    assert log.read_text().splitlines()[-1] == status["reason"]
    assert status["reason"] == "query_order 1.1.0 rolled back at 5%: alarm (by boss)"
    assert list(rolling.root.iterdir()) == []


@pytest.mark.parametrize(
    ("env", "says"),
    [
        ({"SKILLRAMP_URL": "http://me:hunter2@127.0.0.1:{port}"}, "cannot reach"),
        ({"SKILLRAMP_DB": "postgresql://me:hunter2@127.0.0.1:{port}/x"}, "database is unavailable"),
        ({"SKILLRAMP_DB": "hunter2"}, "must be sqlite:///FILE or postgresql://"),
    ],
)
def test_what_cannot_be_reached_is_one_line_without_its_password(market, env, says):
    env = {name: value.format(port=free_port()) for name, value in env.items()}
    output = market.cli("rollout", "status", env=env, exit_code=2).output
    assert says in output
    assert "hunter2" not in output and output.count("\n") == 1


@pytest.mark.parametrize("name", ["查询订单", "Café_menu"])
def test_a_name_that_is_not_ascii_works_on_local_state(market, name):
    for version in ("1.0.0", "1.1.0"):
        market.skill(name, version)
        market.commit()
        market.cli("sync")
    assert market.json("rollout", "rollback", name)["state"] == "rolled_back"
    assert market.json("install", name)["skills"][0]["version"] == "1.0.0"
    market.cli("token", "create", name, "--role=reader")
    market.cli("token", "revoke", name)


def test_before_the_first_sync_the_way_out_is_named(market):
    assert "`skillramp sync`" in market.cli("rollout", "status", exit_code=2).stderr


def test_the_status_looks_ahead_from_what_it_has_seen(rolling):
    high = rolling.json("rollout", "set", "query_order", "99")
    assert "takes 391 failed canary sessions" in high["notes"][0]
    assert high["next"].startswith("It stays at 99% on the next step.")
    rolling.cli("rollout", "promote", "query_order", "--reason=x")
    rolling.cli("yank", "query_order", "1.1.0", "--reason=x")
    assert rolling.json("rollout", "status", "query_order")["percent"] == 0
