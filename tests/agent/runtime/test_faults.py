"""Whatever a skill does, it costs one call: in each sandbox, and without one."""

import fcntl
import signal
import subprocess
import sys
import tempfile

import pytest

from tests.support.sandbox import SANDBOXES, use_sandbox
from tests.support.server import eventually

# Every process of the skill shares this lock, so it is free only when all of them have ended.
SKILL = """
import ctypes, fcntl, os, signal, subprocess, sys, threading, time

def hold():
    held = os.open("lock", os.O_CREAT | os.O_RDWR)
    fcntl.flock(held, fcntl.LOCK_EX)
    return held

def leave(**options):
    subprocess.Popen(["sleep", "600"], pass_fds=[hold()], **options)

def daemon():
    hold()
    if os.fork() == 0:
        os.setsid()
        os._exit(0) if os.fork() else time.sleep(600)
    os.wait()

def nested(depth):
    return [nested(depth - 1)] if depth else []

def run(params):
    if params["bad"]:
        {fault}
    return {{"ok": True}}
"""
FAULTS = {
    "hangs": ("hold(); time.sleep(600)", "TIMEOUT"),
    "spins in C": ("hold(); signal.signal(15, signal.SIG_IGN); 9**9**9", "TIMEOUT"),
    "stops": ("hold(); os.kill(os.getpid(), signal.SIGSTOP)", "TIMEOUT"),
    "hangs with a child": ("leave(start_new_session=True); time.sleep(600)", "TIMEOUT"),
    "prints for ever": ("while True: os.write(1, b'x' * 99999)", "TIMEOUT"),
    "exits": ("sys.exit(0)", "INTERNAL_ERROR"),
    "exits at once": ("leave(); os._exit(0)", "INTERNAL_ERROR"),
    "is interrupted": ("raise KeyboardInterrupt", "INTERNAL_ERROR"),
    "segfaults": ("leave(); ctypes.string_at(0)", "INTERNAL_ERROR"),
    "recurses": ("nested(-1)", "INTERNAL_ERROR"),
    "eats memory": ("[b'x' * 2**24 for _ in range(40)]", "INTERNAL_ERROR"),
    "closes its pipes": ("os.closerange(3, 99)", "INTERNAL_ERROR"),
    "prints a flood": ("[print('x' * 999) for _ in range(50_000)]", None),
    "leaves a child": ("leave(start_new_session=True)", None),
    "leaves a daemon": ("daemon()", None),
    "forks": ("hold(); os.fork() and time.sleep(0.05)", None),
    "leaves a thread": ("threading.Thread(target=time.sleep, args=[600]).start()", None),
    "returns a set": ("return {'a': {1}}", "INVALID_OUTPUT"),
    "returns NaN": ("return {'a': float('nan')}", "INVALID_OUTPUT"),
    "returns half a character": ("return {'a': '\\ud800'}", "INVALID_OUTPUT"),
    "returns itself": ("params['a'] = params; return params", "INVALID_OUTPUT"),
    "returns too much": ("return {'a': 'x' * 2**23}", "INVALID_OUTPUT"),
    "returns too deep": ("return nested(100)", "INVALID_OUTPUT"),
}


@pytest.fixture(autouse=True, params=[*SANDBOXES[:2], "none"])
def kind(request, monkeypatch):
    use_sandbox(monkeypatch, request.param)
    return request.param


def is_free(lock):
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def write(agent, fault, **keys):
    keys |= {"parameters": {"bad": "boolean"}, "access": {"files": "write"}}
    agent.skill(SKILL.format(fault=fault), **keys)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_one_call(agent, name, tmp_path, monkeypatch):
    fault, code = FAULTS[name]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write(agent, fault, timeout_ms=400 if code == "TIMEOUT" else 30_000)
    client = agent.client(memory_mb=128)
    session = client.session("a")
    assert session.call("do_it", {"bad": True}).error_code == code
    if name != "forks":  # there the worker itself holds the lock, and stays
        eventually(lambda: is_free(agent.folder / "lock"), 10)
    assert session.call("do_it", {"bad": False}).data == {"ok": True}
    client.close()
    eventually(lambda: is_free(agent.folder / "lock"), 10)
    assert not list(tmp_path.glob("skillramp-*"))


def test_a_worker_that_died_while_idle_is_replaced(agent):
    write(agent, "hold(); signal.setitimer(signal.ITIMER_REAL, 0.3)")
    client = agent.client()
    assert client.session("a").call("do_it", {"bad": True}).status == "success"
    eventually(lambda: not client._core.runtime.pool._idle[0][1].is_usable())
    assert client.session("a").call("do_it", {"bad": False}).status == "success"


def test_a_killed_host_leaves_nothing_running(agent, kind, tmp_path, monkeypatch):
    write(agent, "leave(start_new_session=True); open('began', 'w'); time.sleep(600)")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = (
        "import sys, skillramp\n"
        "from skillramp.agent.runtime.sandbox import trial, walls\n"
        f"trial.candidates = lambda: [each for each in walls.candidates() if each[0] == {kind!r}]\n"
        "client = skillramp.Client.local(sys.argv[1], folders=sys.argv[2:])\n"
        "client.session('a').call('do_it', {'bad': True})"
    )
    with subprocess.Popen([sys.executable, "-c", program, agent.market.root, agent.folder]) as host:
        eventually((agent.folder / "began").exists)
        assert not is_free(agent.folder / "lock")
        host.send_signal(signal.SIGKILL)
    eventually(lambda: is_free(agent.folder / "lock"), 10)
