"""A write's idempotency key holds among all the hosts of a team."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import pytest
from werkzeug import Response

from skillramp import Client
from skillramp.agent.runtime.async_caller import AsyncCaller
from skillramp.catalog.store import expiry
from skillramp.core import limits
from skillramp.core.skill.result import CANCELLED
from tests.support.server import eventually

REFUND = """
import time
def run(params):
    with open("refunds", "a") as marks:
        marks.write("x")
    time.sleep(params.get("seconds", 0))
    return {"receipt": "R-77", "share": 100 / params.get("n", 1)}
"""
PARAMETERS = {"n": {}, "seconds": {}, "pin": {"sensitive": True}}
HOST = """
import json, sys, skillramp
url, token, folder, seconds = sys.argv[1:]
with skillramp.Client(url, token, folders=[folder]) as client:
    session = client.session("a")
    print(flush=True)
    sys.stdin.read()
    result = session.call("refund", {"seconds": float(seconds)}, idempotency_key="k")
    print(json.dumps([result.error_code, result.error_message]))
"""


class Shop:
    def __init__(self, hub, folder):
        self.hub, self.folder = hub, folder
        folder.mkdir()
        hub.release(name="refund", code=REFUND, parameters=PARAMETERS, access={"files": "write"})

    def replica(self, token=None, **options):
        """Returns the function with which a new client calls a skill."""
        token = self.hub.catalog.secrets[token] if token else self.hub.token()
        client = Client(self.hub.url, token, folders=[self.folder], **options)
        self.hub.clients.append(client)
        session = client.session("a")
        session.describe("refund")
        return lambda name="refund", key="k", **given: session.call(
            name, given, idempotency_key=key
        )

    def process(self, url, seconds):
        command = [sys.executable, "-c", HOST, url, self.hub.token(), self.folder, str(seconds)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def runs(self):
        return sum(file.stat().st_size for file in self.folder.iterdir())

    def rows(self):
        with self.hub.catalog.store.read() as connection:
            return connection.exec_driver_sql("SELECT * FROM idempotency_keys").all()


@pytest.fixture
def shop(hub, tmp_path):
    return Shop(hub, tmp_path / "granted")


@pytest.mark.both_databases
def test_of_eight_racing_processes_one_runs_the_write(shop, url):
    with ExitStack() as running:
        hosts = [running.enter_context(shop.process(url, 0.2)) for _ in range(8)]
        for host in hosts:
            host.stdout.readline()
        for host in hosts:
            host.stdin.close()
        results = [json.loads(host.stdout.read()) for host in hosts]
    assert (shop.runs(), results.count([None, None])) == (1, 1)
    assert sum("already ran, and ended in success" in str(each) for each in results) == 7


@pytest.mark.both_databases
def test_racing_tokens_whose_teams_overlap_get_one_grant_and_leave_no_other_row(shop):
    catalog, together = shop.hub.catalog, Barrier(4)
    tokens = [catalog.token(each, teams=each) for each in ("ab", "ba", "bc", "b")]

    def claim(token, key):
        together.wait()
        bearer = {"Authorization": f"Bearer {catalog.secrets[token]}"}
        body = {"key": key, "holder": token, "checksum": "1"}
        return catalog.app.test_client().post("/api/v1/keys/claim", json=body, headers=bearer).json

    with ThreadPoolExecutor(4) as pool:
        for key in "0123456789":
            states = [each["state"] for each in pool.map(claim, tokens, key * 4)]
            assert sorted(states) == ["granted", "running", "running", "running"]
            holders = {row.holder for row in shop.rows() if row.key == key}
            assert holders == {tokens[states.index("granted")]}


def test_a_key_binds_its_team_and_no_other(shop):
    teams = {"a": ["x", "y"], "b": ["y", "z"], "c": ["z"], "d": [], "e": []}
    for name, each in teams.items():
        shop.hub.catalog.token(name, teams=each)
    codes = [shop.replica(name)().error_code for name in "abcdde"]
    assert (codes, shop.runs()) == ([None, "BIZ_ERROR", None, None, "BIZ_ERROR", None], 4)


def test_a_repeat_is_told_of_a_failure_or_of_other_parameters(shop):
    first, second = shop.replica(), shop.replica()
    assert first(n=0).error_code == "INTERNAL_ERROR"
    assert "ended in INTERNAL_ERROR. Its outcome is unknown" in second(n=0).error_message
    assert (second(n=2).error_code, shop.runs()) == ("INVALID_INPUT", 1)


def test_the_catalog_learns_no_key_parameter_or_result(shop):
    shop.hub.catalog.token("other", teams=["other"])
    shop.replica()(key="order-A1001", n=123456789, pin="4711")
    shop.replica("other")(key="order-A1001", n=123456789, pin="0815")
    shop.replica()(key="order-A1002", n=123456789, pin="4711")
    stored = [(row.key, row.checksum, row.ended) for row in shop.rows()]
    assert stored[0] == stored[1], "the checksum depends on a sensitive value"
    assert stored[0][1] != stored[2][1], "the checksum can be tested without the key"
    assert not any(text in str(shop.rows()) for text in ("A1001", "123456789", "R-77"))


def test_the_write_of_a_killed_host_is_not_run_again_until_its_key_expires(shop):
    with shop.process(shop.hub.url, 2) as host:
        host.stdin.close()
        eventually(shop.runs)
        host.send_signal(signal.SIGKILL)
    catalog, other = shop.hub.catalog, shop.replica()
    catalog.clock.now += limits.CLAIMED_KEY_S
    expiry.sweep(catalog.store)
    result = other(seconds=2.0)
    assert (result.error_code, shop.runs()) == ("TIMEOUT", 1)
    assert "outcome is unknown" in result.error_message
    catalog.clock.now += 1
    expiry.sweep(catalog.store)
    assert (other().status, shop.runs()) == ("success", 2)


def test_a_cancelled_call_stops_waiting_for_another_host(shop):
    shop.replica()(seconds=0)
    with shop.hub.catalog.store.write() as connection:
        connection.exec_driver_sql("UPDATE idempotency_keys SET ended = NULL")
    shop.replica()
    session, caller = shop.hub.clients[-1].session("a"), AsyncCaller(None)
    caller.cancel()
    assert session._call("refund", {"seconds": 0}, "k", None, caller).error_code == CANCELLED


def test_a_write_that_never_ran_frees_its_key(shop):
    def fail(name, params):
        raise KeyboardInterrupt

    assert shop.replica(confirm=lambda *_: False)().error_code == "PERMISSION_DENIED"
    with pytest.raises(KeyboardInterrupt):
        shop.replica(confirm=fail)()
    assert (shop.replica()().status, shop.runs()) == ("success", 1)


def test_a_write_that_an_exception_interrupted_keeps_its_key(shop, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    first = shop.replica()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("skillramp.agent.runtime.execute._read_reply", interrupt)
        first()
    assert "outcome is unknown" in first().error_message
    assert (shop.replica()().error_code, shop.runs()) == ("BIZ_ERROR", 1)


def test_while_the_catalog_is_down_only_a_keyed_write_fails(shop):
    shop.hub.release(idempotent=True)
    call, alone = shop.replica(), shop.replica(local_keys=True)
    call("query_order", key="warm")
    shop.hub.down()
    result = call()
    assert (result.error_code, shop.runs()) == ("UNAVAILABLE", 0)
    assert "did not run" in result.error_message and "local_keys" in result.error_message
    others = [call("query_order"), call(key=None), alone(), alone()]
    assert ([each.status for each in others], shop.runs()) == (["success"] * 4, 2)
    shop.hub.up()
    assert call().status == "success"


def test_a_steps_key_is_claimed_and_an_outage_blames_no_release(shop):
    steps = [{"id": "pay", "skill": "refund"}]
    shop.hub.release(name="settle", code=None, type="workflow", steps=steps, idempotent=True)
    first, second = shop.replica(), shop.replica()
    assert [each("settle").error_code for each in (first, second)] == [None, "BIZ_ERROR"]
    shop.hub.down()
    assert (second("settle", key="new").error_code, shop.runs()) == ("UNAVAILABLE", 1)
    shop.hub.up()
    assert shop.hub.clients[-1].flush()
    assert "catalog_unreachable" in shop.hub.events("detail")[-1][0]


@pytest.mark.parametrize(("route", "told"), [("claim", None), ("end", "BIZ_ERROR")])
def test_what_the_network_lost_is_mended_by_the_next_flush(shop, route, told):
    def lossy(environ, start):
        if not environ["PATH_INFO"].endswith(route):
            return app(environ, start)
        if route == "claim":  # It arrives, and its answer does not.
            app(environ, lambda *_: None)
        return Response(status=504)(environ, start)

    first, app = shop.replica(), shop.hub.app
    shop.hub.app = lossy
    assert first().error_code == ("UNAVAILABLE" if route == "claim" else None)
    shop.hub.app = app
    assert shop.hub.clients[0].flush()
    assert (shop.replica()().error_code, shop.runs()) == (told, 1)


def test_a_claim_that_is_told_to_wait_is_sent_again(shop):
    def busy_once(environ, start):
        shop.hub.app = shop.hub.catalog.app
        return Response("", 429, {"Retry-After": "1"})(environ, start)

    call = shop.replica()
    shop.hub.app = busy_once
    assert (call().status, shop.runs()) == ("success", 1)


def test_a_reader_can_claim_no_key_and_a_stranger_can_free_none(shop):
    catalog = shop.hub.catalog
    assert shop.replica(catalog.token("reader", "reader"))().error_code == "UNAVAILABLE"
    catalog.post("/api/v1/keys/claim", "agent", key="k", holder="mine", checksum="0")
    freed = catalog.post("/api/v1/keys/end", "agent", key="k", holder="yours", ended=None).json
    assert (freed, len(shop.rows()), shop.runs()) == ({"recorded": False}, 1, 0)
