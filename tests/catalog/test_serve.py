"""`skillramp serve` as a process."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.catalog import QUICK_PLAN, call
from tests.support.server import eventually


def run_serve(market, *args):
    command = [sys.executable, "-m", "skillramp", "-C", market.root, "serve", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def versions(server, token, ids):
    answers = (server.post("/api/v1/resolve", token, session=s, skill="query_order") for s in ids)
    return [answer.json()["active_version"] for answer in answers]


@pytest.mark.lowest_versions
def test_it_publishes_commits_decides_by_itself_and_stops_cleanly(market, server):
    market.skill()
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    market.commit()
    token = server.start().token()
    market.skill(version="1.1.0")
    market.commit()
    eventually(lambda: server.get("/api/v1/rollouts/query_order").json()["state"] == "running")

    ids = [f"s{n}" for n in range(40)]
    given = dict(zip(ids, versions(server, token, ids), strict=True))
    events = [call(s, code="TIMEOUT" if v == "1.1.0" else None) for s, v in given.items()]
    assert server.post("/api/v1/events", token, events=events).json()["accepted"] == 40

    eventually(lambda: set(versions(server, token, ids)) == {"1.0.0"})
    assert server.status()["state"] == "rolled_back"
    server.stop()
    assert server.process.returncode == 0
    said = [json.loads(line)["event"] for line in server.log.read_text().splitlines()]
    assert (said[0], said[-1]) == ("serving", "stopped")
    assert any("1.1.0 rolled back at 50%" in line for line in said)


def test_no_session_changes_version_across_kill_9(market, server):
    market.skill()
    market.commit()
    token = server.start().token()
    market.skill(version="1.1.0")
    server.publish()
    ids = [f"s{n}" for n in range(60)]
    market.cli("rollout", "set", "query_order", 30)
    eventually(lambda: server.get("/api/v1/skills/query_order").json()["percent"] == 30)
    before = versions(server, token, ids)
    market.cli("rollout", "set", "query_order", 90)

    server.stop(signal.SIGKILL)
    server.start()

    assert set(before) == {"1.0.0", "1.1.0"}
    assert versions(server, token, ids) == before
    assert server.status()["percent"] == 90


def test_checking_out_another_branch_does_not_publish_it(market, server):
    market.skill()
    main = market.commit()
    operator = server.start().token("boss", "operator")
    market.git("checkout", "-qb", "draft")
    market.skill("send_draft")
    market.commit()

    assert server.post("/api/v1/sync", operator).json()["commit"] == main


def test_a_port_in_use_is_one_message(market):
    market.commit()
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        done = run_serve(market, "--port", taken.getsockname()[1])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "already in use" in done.stderr


def test_no_commits_is_one_message(market):
    done = run_serve(market, "--port", 0)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no commits" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals one thread by its id")
def test_sigterm_ends_it_whichever_thread_receives_the_signal(market, server):
    """After SIGSTOP and SIGCONT, that need not be the main thread."""
    market.skill()
    market.commit()
    pid = server.start().process.pid
    other = max(int(each.name) for each in Path(f"/proc/{pid}/task").iterdir())
    os.kill(other, signal.SIGTERM)
    assert server.process.wait(15) == 0
