"""Runs one command, and makes sure that nothing which it started outlives it or the host.

The first argument is JSON, and the rest are the command. With `landlock` among its settings, the
command is confined, while this process stays outside, where the command cannot stop it.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from skillramp.agent.runtime.sandbox.worker_process import process_limits

if TYPE_CHECKING:
    from skillramp.agent.runtime.sandbox.supervisor.broker import Broker

_CHECK_HOST_EVERY_MS = 250
_CANNOT_START = 127


def main() -> None:
    settings, command = json.loads(sys.argv[1]), sys.argv[2:]
    signals = _pipe_of_signals()
    process_limits.adopt_orphans()
    broker = None
    if settings["landlock"]:
        child, broker = _start_confined(command, settings["landlock"])
    elif (child := _fork()) == 0:
        _become(command)
    code = None
    try:
        code = _wait(child, settings["host"], signals, broker)
    finally:
        if broker:
            broker.close()
        if code is None:
            os.kill(child, signal.SIGKILL)
        _end_descendants(child)
    os._exit(128 + signal.SIGTERM if code is None else code)


def _pipe_of_signals() -> int:
    """Returns a pipe that gets the number of each signal, so that one `poll` waits for all."""
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    signal.set_wakeup_fd(theirs)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return ours


def _start_confined(command: list[str], grants: dict[str, Any]) -> "tuple[int, Broker | None]":
    import socket

    from skillramp.agent.runtime.sandbox.supervisor import landlock, seccomp
    from skillramp.agent.runtime.sandbox.supervisor.broker import Broker

    # The broker acts for the child, and must not lend it the powers of root.
    landlock.drop_privileges()
    ours, theirs = socket.socketpair()
    if (child := _fork()) == 0:
        try:
            landlock.restrict(grants["abi"], grants["readable"], grants["writable"])
            listener = seccomp.restrict(grants["abi"], grants["network"])
            socket.send_fds(theirs, [b"."], [listener])
        except OSError as error:
            _fail(error)
        _become(command)
    theirs.close()
    with ours:
        listeners = socket.recv_fds(ours, 1, 1)[1]
    return child, Broker(listeners[0], grants["writable"]) if listeners else None


def _fork() -> int:
    if (child := os.fork()) == 0:
        os.setsid()
        process_limits.die_with_parent()
    return child


def _become(command: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and `exec` keeps that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        _fail(error)


def _fail(error: OSError) -> NoReturn:
    print(error, file=sys.stderr, flush=True)
    os._exit(_CANNOT_START)


def _wait(child: int, host: int, signals: int, broker: "Broker | None") -> int | None:
    """Returns the child's exit code, or None if the host has ended or has asked for the end."""
    poll = select.poll()
    for descriptor in (signals, *([broker.listener] if broker else [])):
        poll.register(descriptor, select.POLLIN)
    while os.getppid() == host:
        ready = dict(poll.poll(_CHECK_HOST_EVERY_MS))
        if signals in ready:
            if signal.SIGTERM in os.read(signals, 4096):
                break
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
        elif broker and ready.get(broker.listener, 0) & select.POLLIN:
            broker.answer()
    return None


def _end_descendants(child: int) -> None:
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    time.sleep(0.001)
    while process_limits.has_children():
        for orphan in process_limits.children():
            with suppress(OSError):
                os.kill(orphan, signal.SIGKILL)
        time.sleep(0.001)
