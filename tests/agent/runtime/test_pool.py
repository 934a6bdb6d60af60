import asyncio
import contextvars
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skillramp import Client
from skillramp.core import limits
from tests.support.server import eventually

# A process id says nothing, since each sandbox counts its own.
WHO = """
    import os, time, uuid
    WORKER = uuid.uuid4().hex
    def run(params):
        if "meet" in params:
            open(WORKER, "w").close()
            while len(os.listdir()) < params["meet"]:
                time.sleep(0.01)
        return {"worker": WORKER, "n": params.get("n")}
    """


@pytest.fixture
def client(agent):
    keys = {"access": {"files": "write"}, "timeout_ms": 60_000}
    agent.skill(WHO, parameters={"n": "integer", "meet": "integer"}, **keys)
    return agent.client()


def worker(client, **params):
    return client.session("a").call("do_it", params).data["worker"]


def test_a_worker_stays_warm_until_it_has_been_idle(agent, client):
    first = worker(client)
    for idle_s, same in ((limits.WORKER_IDLE_S - 1, True), (limits.WORKER_IDLE_S, False)):
        agent.clock.now += idle_s
        client._core.runtime.pool.end_idle()
        assert (worker(client) == first) is same


def test_a_worker_outlives_the_thread_that_first_needed_it(client):
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(worker, client).result()
    assert [worker(client) for _ in range(50)] == [first] * 50


def test_calls_run_side_by_side_up_to_a_bound(client, monkeypatch):
    monkeypatch.setattr(limits, "WORKERS_PER_RELEASE", 3)
    with ThreadPoolExecutor(12) as threads:
        assert len(set(threads.map(lambda _: worker(client, meet=3), range(36)))) == 3


def test_calls_that_wait_make_room_and_calls_that_compute_do_not(agent, client, monkeypatch):
    monkeypatch.setattr(limits, "COMPUTING_WORKERS", 2)
    computes = WHO.replace("        return", "        sum(range(3_000_000))\n        return")
    agent.skill(computes, "compute", timeout_ms=60_000)
    session = agent.session()
    with ThreadPoolExecutor(6) as threads:
        assert len(set(threads.map(lambda _: worker(client, meet=6), range(6)))) == 6
        results = threads.map(lambda _: session.call("compute"), range(6))
        # A worker that the system held up while it started may be taken to wait.
        assert len({each.data["worker"] for each in results}) < 6


def test_a_full_pool_is_unavailable_and_a_call_outlives_close(agent, client, monkeypatch):
    monkeypatch.setattr(limits, "WORKERS_PER_RELEASE", 1)
    monkeypatch.setattr(limits, "WORKER_WAIT_S", 0.01)
    session = client.session("a")
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(session.call, "do_it", {"meet": 2})
        eventually(lambda: any(agent.folder.iterdir()))
        assert "busy" in session.call("do_it").error_message
        client.close()
        (agent.folder / "go").touch()
        assert waiting.result().status == "success"
    assert session.call("do_it").error_code == "UNAVAILABLE"
    assert asyncio.run(session.acall("do_it")).error_code == "UNAVAILABLE"


def test_acall_leaves_the_loop_free_and_survives_a_cancel(agent, client):
    async def converse(session):
        cancelled = asyncio.create_task(session.acall("do_it", {"meet": 3, "n": -1}))
        while not any(agent.folder.iterdir()):
            await asyncio.sleep(0.01)
        cancelled.cancel()
        calls = (session.acall("do_it", {"meet": 3, "n": n}) for n in range(100))
        return [result.data["n"] for result in await asyncio.gather(*calls)]

    assert asyncio.run(converse(client.session("a"))) == list(range(100))


def test_confirm_sees_the_context_of_acall(agent):
    agent.skill()
    user = contextvars.ContextVar("user")
    user.set("ann")
    session = agent.session(confirm=lambda *_: user.get() == "ann")
    assert asyncio.run(session.acall("do_it")).status == "success"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.usefixtures("sandbox")
def test_a_forked_host_has_its_own_workers_and_leaves_its_parents(client):
    session = client.session("a")
    first = asyncio.run(session.acall("do_it")).data["worker"]
    with client._core.sessions._lock, client._core.runtime.breaker._lock:  # as another thread might
        if (child := os.fork()) == 0:
            threading.Timer(30, os._exit, [2]).start()
            try:
                own = {worker(client), asyncio.run(session.acall("do_it")).data["worker"]}
                client.close()
                os._exit(first in own)
            finally:
                os._exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert worker(client) == first


def test_a_dropped_client_ends_its_workers(agent):
    agent.skill("def run(params): return __file__")
    file = Path(Client.local(agent.market.root).session("a").call("do_it").data)
    gc.collect()
    eventually(lambda: not file.exists())


def test_faults_leave_no_open_file_behind(agent):
    agent.skill("import os\ndef run(p): return p['exit'] and os._exit(1)", parameters={"exit": {}})
    session = agent.session()
    session.call("do_it", {"exit": False})
    gc.collect()
    before = len(list(Path("/dev/fd").iterdir()))
    for _ in range(4):
        assert session.call("do_it", {"exit": True}).error_code == "INTERNAL_ERROR"
        assert session.call("do_it", {"exit": False}).status == "success"
    assert len(list(Path("/dev/fd").iterdir())) <= before
