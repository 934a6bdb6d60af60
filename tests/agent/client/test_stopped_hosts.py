"""What a host leaves behind when it is killed, and what the next one does with it."""

import json
import os
import signal
import stat
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from werkzeug import Response

from skillramp.agent import journal, spool
from skillramp.core import limits
from tests.support import killed_hosts
from tests.support.catalog import QUICK_PLAN, call
from tests.support.server import eventually

BEGIN = """
import os, signal, sys, threading, time, skillramp
client = skillramp.Client(*sys.argv[1:3])
session = client.session("a")

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def start(name, session=session):
    "Returns once a call that hangs has reached its worker."
    drafts = client._core.source._spool._drafts
    threading.Thread(target=session.call, args=[name], daemon=True).start()
    while not any(b'"skill":"hang"' in line for line in list(drafts.values())):
        time.sleep(0.01)
"""
HANGS = {"code": "import time\ndef run(p): time.sleep(20)", "timeout_ms": 20_000}


def command(hub, program):
    return [sys.executable, "-c", BEGIN + textwrap.dedent(program), hub.url, hub.token()]


def run_host(hub, program, exit_code=-signal.SIGKILL):
    assert subprocess.run(command(hub, program), timeout=90).returncode == exit_code


def spool_folder(tmp_path):
    [folder] = tmp_path.glob("cache/catalogs/*")
    return folder / "events"


def test_kills_at_random_moments_lose_and_double_nothing(hub, tmp_path):
    hub.release()
    token = hub.token()
    with ThreadPoolExecutor(2) as pool:  # They share one spool.
        hosts = list(pool.map(lambda name: killed_hosts.kill_one(hub.url, token, name), "abcdef"))
    assert hub.client().flush()
    finished = [session for host in hosts for session in host]
    assert killed_hosts.check(finished, hub.events("session", "error_code")) <= 12


def test_the_next_host_sends_them_as_it_starts_and_they_hold_no_secret(hub, market, tmp_path):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    hub.release(parameters={"pin": {"sensitive": True}, "n": {}})
    program = """
        os.umask(0)
        session.route("query order with 4711-4711")
        session.call("query_order", {"pin": "4711-4711", "n": "会话"})
        session.feedback("query_order", good=False)
        session.measure(correct=False)
        os.kill(os.getpid(), signal.SIGTERM)
    """
    run_host(hub, program, -signal.SIGTERM)
    [file] = spool_folder(tmp_path).iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
    assert "会话" in file.read_text() and "4711-4711" not in file.read_text()
    hub.client()
    assert hub.events("type") == [("route",), ("call",), ("feedback",), ("measure",)]
    assert not file.exists()


def test_a_canary_that_kills_its_host_in_mid_call_is_rolled_back(hub, market):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    hub.release(name="hang")
    hub.release("1.1.0", name="hang", **HANGS)
    program = """
        sessions = [client.session(f"s{number}") for number in range(40)]
        for each in sessions:
            if each.active_version("hang") == "1.0.0":
                each.call("hang")
        canaries = [each for each in sessions if each.active_version("hang") == "1.1.0"]
        for each in canaries[:7]:
            start("hang", each)
        while len(client._core.source._spool._drafts) < 7:
            time.sleep(0.01)
        client.flush()  # The journal begins anew, with the calls that still run.
        die()
    """
    run_host(hub, program)
    hub.client()
    failed = [each for each in hub.events("version", "error_code") if each[1]]
    assert failed == [("1.1.0", "HOST_STOPPED")] * 7
    hub.catalog.tick()
    assert hub.catalog.status("hang")["state"] == "rolled_back"


def test_the_finished_steps_of_a_workflow_outlast_a_kill(hub):
    hub.release()
    hub.release(name="hang", **HANGS)
    steps = [{"id": "one", "skill": "query_order"}, {"id": "two", "skill": "hang"}]
    hub.release(name="do_both", code=None, type="workflow", steps=steps, timeout_ms=20_000)
    run_host(hub, "start('do_both'); die()")
    hub.client()
    assert dict(hub.events("skill", "error_code")) == {
        "query_order": None,
        "hang": "HOST_STOPPED",
        "do_both": "HOST_STOPPED",
    }


def test_a_call_that_close_or_an_exception_ended_is_no_failure(hub):
    hub.release(name="hang", **HANGS)
    program = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            session.call("hang")
        except KeyboardInterrupt:
            assert not client._core.source._spool._drafts
        first, client = client, skillramp.Client(*sys.argv[1:3])
        start("hang", client.session("b"))
        client.close()
        die()
    """
    run_host(hub, program)
    assert hub.client().flush()
    assert hub.events("error_code") == []


def test_a_running_hosts_journal_is_left_alone(hub):
    hub.release(code="import time\ndef run(p): time.sleep(0.5)")
    running, other = hub.client(), hub.client()
    with ThreadPoolExecutor() as pool:
        pool.submit(running.session("a").call, "query_order")
        eventually(lambda: running._core.source._spool._drafts)
        assert other.flush()
    assert running.flush()
    assert hub.events("outcome") == [("fine",)]


def test_a_forked_child_has_its_own_journal_and_does_not_hold_its_parents(hub):
    hub.release()
    program = """
        session.feedback("query_order", good=True)
        if not os.fork():
            print(flush=True)
            sys.stdin.read()
            session.feedback("query_order", good=False)
        die()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command(hub, program), **pipes) as host:
        host.stdout.readline()
        host.wait(30)
        assert hub.client().flush()
        assert hub.events("outcome") == [("good",)]
        host.communicate()
    eventually(lambda: hub.client().flush() and len(hub.events("id")) > 1)
    assert hub.events("outcome") == [("good",), ("bad",)]


def test_cut_lines_spoil_no_other_and_an_earlier_releases_batch_is_sent(hub, tmp_path):
    hub.release()
    client = hub.client()
    a, b, c = (json.dumps(call(each), ensure_ascii=False).encode() for each in ("a", "会话", "c"))
    cut = b[: b.index("会".encode()) + 1]
    (folder := spool_folder(tmp_path)).mkdir()
    (folder / "1-x-0000.json").write_text(json.dumps({"events": [call("old")]}))
    (folder / "2-x.jsonl").write_bytes(b"\n".join([b"", a, cut, b"\0" * 50, c, b[:-1]]))
    assert client.flush()
    assert hub.events("session") == [("old",), ("a",), ("c",)]
    assert list(folder.iterdir()) == []


def test_without_file_locks_a_journal_is_sent_after_an_hour(hub, tmp_path, monkeypatch):
    def no_locks(*_, **__):
        raise OSError("No locks available")

    monkeypatch.setattr(journal, "flock", no_locks)
    hub.release()
    hub.client().session("a").feedback("query_order", good=True)
    assert hub.client().flush() and hub.events("type") == []
    [file] = spool_folder(tmp_path).iterdir()
    os.utime(file, (0, time.time() - 3601))
    assert hub.client().flush() and hub.events("type") == [("feedback",)]


def test_a_disk_that_fills_up_and_recovers_fails_no_call_and_loses_nothing(hub):
    hub.release()
    program = """
        import resource
        assert session.call("query_order").status == "success"
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, most))
        assert [session.call("query_order").status for _ in range(9)] == ["success"] * 9
        assert client.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        session.call("query_order")
        die()
    """
    run_host(hub, program)
    hub.client()
    assert hub.events("outcome") == [("fine",)] * 11


@pytest.fixture
def waits(monkeypatch):
    """The spool's pauses, which take no time."""

    pauses = []
    clock = {"sleep": pauses.append, "monotonic": lambda: sum(pauses)}
    monkeypatch.setattr(spool, "time", SimpleNamespace(**vars(time) | clock))
    return pauses


@pytest.mark.parametrize(("header", "seconds"), [("2", 2), ("0", 1), ("Fri, 31 Dec 2027", 1)])
def test_a_client_that_is_told_to_wait_does_so_and_loses_nothing(hub, waits, header, seconds):
    def busy_twice(environ, start):
        busy = Response("<html>Slow down</html>", 429, {"Retry-After": header})
        return (busy if hub.requests.count("events") < 3 else hub.catalog.app)(environ, start)

    hub.release()
    client = hub.client()
    client.session("a").feedback("query_order", good=True)
    hub.app = busy_twice
    assert client.flush()
    assert (sum(waits), hub.events("type")) == (2 * seconds, [("feedback",)])


def test_a_long_wait_holds_up_no_flush_and_has_an_end(hub, waits):
    hub.release()
    client = hub.client()
    client.session("a").feedback("query_order", good=True)
    hub.app = Response("", 429, {"Retry-After": "999999"})
    assert not client.flush()
    hub.app = hub.catalog.app
    assert not client.flush()
    assert (sum(waits), hub.requests.count("events")) == (0, 1)
    waits.append(limits.RETRY_AFTER_S)
    assert client.flush()
    assert hub.events("type") == [("feedback",)]
