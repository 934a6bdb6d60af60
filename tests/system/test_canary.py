"""Rollouts through a real server, a real client and real workers, with nobody acting."""

import itertools
import signal

import pytest

from skillramp import Client
from skillramp.core.assign import bucket
from tests.support.catalog import QUICK_PLAN
from tests.support.market import FAILS, WORKS
from tests.support.server import eventually

SLEEPS = "import time\ndef run(params):\n    time.sleep(%s)\n    return {}\n"


class Scene:
    def __init__(self, market, server):
        self.market, self.server = market, server
        self._numbers = itertools.count()

    def begin(self, code=WORKS, **keys):
        self.market.write("rollout/defaults.yaml", QUICK_PLAN)
        self.market.skill(code=code, **keys)
        self.market.commit()
        self.token = self.server.token()
        self.client = Client(self.server.start().url, self.token)

    def release(self, code=WORKS, **keys):
        self.market.skill(version="1.1.0", code=code, **keys)
        self.server.publish()
        self.client.refresh()

    def talk(self, count, **params):
        sessions = [self.client.session(f"s{next(self._numbers)}") for _ in range(count)]
        results = [session.call("query_order", params) for session in sessions]
        self.client.flush()
        return list(zip(sessions, results, strict=True))

    def until_decided(self, traffic):
        def decided():
            traffic()
            status = self.status()
            return status["state"] != "running" and status

        return eventually(decided, 90)

    def status(self):
        return self.server.get("/api/v1/rollouts/query_order", self.token).json()


@pytest.fixture
def scene(market, server):
    scene = Scene(market, server)
    yield scene
    scene.client.close()


def test_a_failing_version_is_rolled_back_and_its_sessions_succeed_on_stable(scene):
    scene.begin()
    scene.release(FAILS)
    assert scene.status()["reason"].endswith("no session has reported yet")
    talks = []
    status = scene.until_decided(lambda: talks.extend(scene.talk(4)))
    assert (status["state"], status["arms"]["stable"]["failed"]) == ("rolled_back", 0)

    # After five errors, the canary's circuit breaker turns its sessions away.
    harmed = [s for s, result in talks if result.error_code in ("INTERNAL_ERROR", "UNAVAILABLE")]
    assert len(harmed) >= 6
    eventually(lambda: harmed[0].active_version("query_order") == "1.0.0")  # with no `refresh`
    again = [session.call("query_order") for session in harmed]
    assert {(result.status, result.version) for result in again} == {("success", "1.0.0")}


def test_a_slower_fix_for_a_version_that_fails_fast_is_promoted(scene):
    parameters = {"hard": {"type": "boolean"}}
    broken = "def run(params):\n    assert not params['hard']\n    return {}\n"
    fixed = SLEEPS % "0.05 * params['hard']"

    def traffic():
        scene.talk(2, hard=True)
        scene.talk(2, hard=False)

    scene.begin(broken, parameters=parameters)
    for _ in range(26):
        traffic()
    scene.release(fixed, parameters=parameters)
    status = scene.until_decided(traffic)
    assert status["state"] == "promoted"
    assert status["arms"]["canary"]["call_ms"] > status["arms"]["stable"]["call_ms"] + 5


def test_no_session_changes_version_across_a_kill(scene):
    scene.begin()
    scene.release()
    ids = [f"kept-{number}" for number in range(40)]
    before = [scene.client.session(id).active_version("query_order") for id in ids]
    assert before == ["1.1.0" if bucket("query_order", "1.1.0", i) < 5000 else "1.0.0" for i in ids]
    scene.market.cli("rollout", "set", "query_order", "1")

    scene.server.stop(signal.SIGKILL)
    with Client(scene.server.start().url, scene.token) as other:
        assert [other.session(id).active_version("query_order") for id in ids] == before
    assert scene.status()["percent"] == 1
