"""Hosts that call a skill as fast as they can, and are killed at random moments.

Run as a program, this is such a host. It prints the session of each call that has returned.
"""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import skillramp
from skillramp.agent.client import core


def run_host(url, token, name):
    core.INTERVAL_S = 0.02  # so that many kills meet it while it saves or sends a batch
    client = skillramp.Client(url, token)
    revision = client.session("first").revision

    def call(thread):
        for number in itertools.count():
            session = client.session(f"{name}-{thread}-{number}", revision=revision)
            assert session.call("query_order").status == "success"
            os.write(1, f"{session.id}\n".encode())
            time.sleep(0.001)

    threading.Thread(target=call, args=["b"], daemon=True).start()
    call("a")


def kill_one(url, token, name):
    """Returns the sessions of the host's finished calls."""
    rng = random.Random(name)
    command = [sys.executable, "-m", "tests.support.killed_hosts", url, token, name]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE) as host:
        first = host.stdout.readline()
        time.sleep(rng.uniform(0, 0.1))
        host.send_signal(how := rng.choice([signal.SIGKILL, signal.SIGTERM]))
        finished = (first + host.stdout.read()).decode().split()
    assert host.returncode == -how
    return finished


def check(finished, stored):
    """`stored` has the session and error code of each call. Returns how many were cut short."""
    assert max(Counter(session for session, _ in stored).values()) == 1, "an event was doubled"
    codes = dict(stored)
    assert [each for each in finished if codes.get(each, "lost") is not None] == []
    assert set(codes.values()) <= {None, "HOST_STOPPED"}
    return sum(code is not None for code in codes.values())


if __name__ == "__main__":
    run_host(*sys.argv[1:])
