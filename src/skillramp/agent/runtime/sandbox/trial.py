"""Chooses the sandbox for this machine, by seeing which one stops a trial worker."""

import json
import logging
import math
import os
import select
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.runtime.sandbox.dependencies import PYTHON
from skillramp.agent.runtime.sandbox.walls import Grants, Walls, candidates
from skillramp.core.errors import SkillrampError

log = logging.getLogger("skillramp")

_WORKER = Path(__file__).resolve().with_name("worker_process") / "attempts.py"
_TRIAL_S = 15
# A trial can fail for a passing cause, such as a machine that is out of processes.
_RETRY_S = 60
_WAY_OUT = (
    "Allow Landlock (Linux 5.13 or later) or install bubblewrap. To run skills with this user's "
    "files and network, set SKILLRAMP_SANDBOX=off"
)

_trying = ForkSafeLock()
_tried: dict[Walls, tuple[str | None, float]] = {}  # why each failed, and until when that stands


def is_required(chosen: bool | None = None, *, default: bool) -> bool:
    """Returns whether skills may run only in a sandbox. A program's choice wins over the user's."""
    if chosen is not None:
        return chosen
    setting = os.environ.get("SKILLRAMP_SANDBOX", "").strip().lower()
    if setting not in ("", "on", "off"):
        raise SkillrampError(f"SKILLRAMP_SANDBOX must be on or off, not {setting!r:.40}")
    return setting == "on" if setting else default


def find_walls(*, required: bool) -> Walls:
    """Returns the best sandbox that holds here. If none does, it raises, or warns once."""
    reasons: list[str] = []
    failed: dict[Walls, tuple[str, float]] = {}
    for name, find in candidates():
        try:
            walls = find()
        except OSError as error:
            reasons.append(f"{name}: {error}")
            continue
        if (reason := _verdict(name, walls)) is None:
            _tried.update(failed)  # With one that holds, the others are not worth another wait.
            return walls
        reasons.append(f"{name}: {reason}")
        failed[walls] = reason, math.inf
    why = f"no sandbox holds here ({'; '.join(reasons)})"
    if required:
        raise HostError("no_sandbox", f"{why}. {_WAY_OUT}")
    _warn_once(why)
    return Walls()


def _verdict(name: str, walls: Walls) -> str | None:
    with _trying:
        reason, until = _tried.get(walls, (None, -math.inf))
        if time.monotonic() > until:
            reason = _why_it_fails(walls)
            _tried[walls] = reason, time.monotonic() + (_RETRY_S if reason else math.inf)
            log.info("the sandbox %s %s", name, f"failed: {reason}" if reason else "holds")
        return reason


def warn_if_none_holds() -> None:
    """Tells whoever starts a host now, and not only the model at the first call."""
    try:
        find_walls(required=True)
    except (HostError, OSError) as error:
        log.warning("skills that have code cannot run: %s", error)


@cache
def _warn_once(why: str) -> None:
    log.warning("skills run without a sandbox, with this user's files and network: %s", why)


def _why_it_fails(walls: Walls) -> str | None:
    """Lets a worker try for a file, this process and sockets that are made for the purpose."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trial-"))).resolve()
        (folder / "scratch").mkdir()
        for name in ("private", "readable"):
            (folder / name).touch()
        listeners = _listen(stack, folder)
        targets = {
            "folder": str(folder),
            "host": os.getpid(),
            "namespace": os.path.realpath("/proc/self/ns/pid").rpartition("/")[2],
            "sockets": [(each.family, each.type, each.getsockname()) for each in listeners],
        }
        grants = Grants([_WORKER, folder / "readable"], [folder / "scratch"], network=False)
        command = [*walls.command(grants), PYTHON, "-I", "-S", str(_WORKER), json.dumps(targets)]
        try:
            done = subprocess.run(
                command,
                cwd=folder / "scratch",
                env={},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TRIAL_S,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return f"a trial worker took over {_TRIAL_S} s"
        if done.returncode or not (folder / "scratch/done").exists():
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return said[:150] or "a trial worker did not start"
        escapes = done.stdout.decode(errors="replace").splitlines()
        escapes += ["reach the network"] if _was_reached(listeners) else []
        return f"a trial worker could {', '.join(escapes)}" if escapes else None


def _listen(stack: ExitStack, folder: Path) -> list[socket.socket]:
    """Returns those of a TCP, a UDP and a Unix socket that this process itself is allowed."""
    listeners = []
    wanted: list[tuple[int, int, Any]] = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "socket")),
    ]
    for family, kind, address in wanted:
        with suppress(OSError):
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            listeners.append(listener)
    return listeners


def _was_reached(listeners: list[socket.socket]) -> bool:
    poll = select.poll()
    for listener in listeners:
        poll.register(listener, select.POLLIN)
    return bool(poll.poll(0))
