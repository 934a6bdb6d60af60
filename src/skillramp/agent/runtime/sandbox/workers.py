"""Starts worker processes, and keeps them between calls. Nothing that comes from one is trusted."""

import atexit
import errno
import json
import logging
import os
import select
import signal
import subprocess
import threading
import time
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import msgspec

from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.runtime.sandbox.isolation import Host, Sandbox
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.names import key
from skillramp.core.skill.package import PROMPT_FILE, Package
from skillramp.core.skill.result import SkillError

log = logging.getLogger("skillramp")

_MAX_REPLY_BYTES = limits.CALL_DATA_BYTES + 2 * limits.RESULT_FILES_BYTES

# How often a call looks up from its worker, and one that has none yet from its place in the line.
_WORKER_TICK_S = 0.02
_LINE_TICK_S = 0.25

_Tick = Callable[[], None]

# A service manager that stops a host sends this signal to all of its processes.
TERMINATED = "The skill's process ended by SIGTERM."

# A release can cause other errors too, as with a file name that this system does not allow.
_HOSTS_ERRORS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN),
}

_encode = json.JSONEncoder(separators=(",", ":")).encode

# A host that forks while a worker starts would give its child the worker's ends of the pipes.
# Then neither the start nor the worker's death could be seen.
_starting = threading.Lock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)

_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


@atexit.register
def _end_workers() -> None:
    """Runs after each client has closed itself, since exit handlers run latest first.

    `weakref` would end the workers before that, and the shadow runs in them would seem to crash.
    """
    for worker in list(_workers):
        worker.end()


class Worker:
    """A worker must be discarded once `request` has raised.

    While it has not answered, `tick` is called again and again, and may raise to give up.
    """

    def __init__(self, package: Package, host: Host) -> None:
        modules = ["jinja2", "markupsafe"] if package.manifest.type == "prompt" else []
        modules += ["coverage"] if host.coverage else []
        sandbox = Sandbox(package, package.content, host, modules)
        self._settings = _settings(package, sandbox, host)
        self._environ = host.environ
        self._variables = {name: host.environ.get(name) for name in package.manifest.access.env}
        self.printed = bytearray()
        self.loaded = False
        self._next_id = 0
        self._process = _start(sandbox)
        self._end = weakref.finalize(self, _end, self._process, sandbox, os.getpid())
        self._end.atexit = False
        _workers.add(self)
        pipes = (self._process.stdin, self._process.stdout, self._process.stderr)
        self._requests, self._replies, self._prints = (pipe.fileno() for pipe in pipes if pipe)
        os.set_blocking(self._requests, False)
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)
        self._poll.register(self._prints, select.POLLIN)

    def load(self, tick: _Tick) -> dict[str, Any]:
        """Loads the skill. None of its own code runs before the first reply."""
        try:
            self.request(self._settings, limits.WORKER_START_S, tick)
        except (SkillError, TimeoutError) as error:
            log.error("a worker did not start: %s", self.printed.decode(errors="replace"))
            message = "its worker process did not start"
            if self._settings["libraries"] and isinstance(error, SkillError):
                # A dependency can take the place of a module that the worker itself imports.
                raise SkillrampError(message) from None
            raise HostError("no_worker", message) from None
        try:
            reply = self.request({}, limits.WORKER_START_S, tick)
        except TimeoutError:
            raise SkillError(
                f"The skill took over {limits.WORKER_START_S} s to load.", "TIMEOUT"
            ) from None
        self.loaded = "error" not in reply
        return reply

    def end(self) -> None:
        # Calling the finalizer would do nothing once the interpreter has begun to exit.
        if pending := self._end.detach():
            _end(*pending[2])

    def is_usable(self) -> bool:
        """Returns False if it died or replied while idle, or if its variables are out of date."""
        for name, value in self._variables.items():
            if self._environ.get(name) != value:
                return False
        return self._replies not in dict(self._poll.poll(0))

    def is_asleep(self) -> bool:
        """Returns whether all its threads and processes wait. Without /proc, they are taken to."""
        processes = [str(self._process.pid)]
        while processes:
            with suppress(OSError, IndexError):
                for thread in Path("/proc", processes.pop(), "task").iterdir():
                    if (thread / "stat").read_bytes().rpartition(b")")[2].split()[0] in b"RD":
                        return False
                    processes += (thread / "children").read_text().split()
        return True

    def request(self, request: dict[str, Any], timeout_s: float, tick: _Tick) -> dict[str, Any]:
        request["id"] = self._next_id
        self._next_id += 1
        line = self._exchange(_encode(request).encode() + b"\n", timeout_s, tick)
        with suppress(ValueError, RecursionError):
            reply = _decode(line)
            if isinstance(reply, dict) and reply.get("id") == request["id"]:
                return reply
        raise SkillError("The skill's process gave an unreadable answer.", "INVALID_OUTPUT")

    def _exchange(self, request: bytes, timeout_s: float, tick: _Tick) -> bytearray:
        now = time.monotonic()
        deadline, next_tick = now + timeout_s, now + _WORKER_TICK_S
        unsent = self._write(memoryview(request))
        if unsent:
            self._poll.register(self._requests, select.POLLOUT)
        line = bytearray()
        while not line.endswith(b"\n") and len(line) <= _MAX_REPLY_BYTES:
            left = deadline - time.monotonic()
            # Poll once more after the deadline, in case it was the host that was held up.
            ready = dict(self._poll.poll(min(max(left, 0), _WORKER_TICK_S) * 1000))
            if self._prints in ready:
                self._read_prints()
            if self._replies in ready:
                line += os.read(self._replies, 1 << 16) or self._raise_exit_error()
            elif left <= 0:
                raise TimeoutError
            elif (now := time.monotonic()) >= next_tick:
                tick()
                next_tick = now + _WORKER_TICK_S
            if self._requests in ready and not (unsent := self._write(unsent)):
                self._poll.unregister(self._requests)
        return line

    def _write(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._requests, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            return data[:0]

    def _read_prints(self) -> None:
        chunk = os.read(self._prints, 1 << 16)
        self.printed += chunk[: limits.PRINTED_BYTES - len(self.printed)]
        if not chunk:
            self._poll.unregister(self._prints)

    def _raise_exit_error(self) -> bytes:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code = self._process.returncode or 0
        if code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            raise SkillError(TERMINATED, "INTERNAL_ERROR")
        how = f"with exit code {code}"
        if code - 128 in signal.valid_signals():
            how = f"by signal {code - 128} ({signal.strsignal(code - 128)})"
        raise SkillError(f"The skill's process ended {how}.", "INTERNAL_ERROR")


class Pool:
    """Follow each `take` with `give_back`. Callers that must wait are served in order.

    A release has only a few slots, since more calls that compute would push each other past their
    timeout, and a burst of quick calls is over sooner than new workers start. A call that sleeps
    or waits for a reply gives up its slot.
    """

    def __init__(self, host: Host, clock: Callable[[], float] = time.monotonic) -> None:
        self._host, self._clock = host, clock
        self.closed = False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._idle: list[tuple[str, Worker, float]] = []  # oldest first
        self._in_use: Counter[str] = Counter()
        self._asleep: dict[str, set[Worker]] = defaultdict(set)  # in a call, and without a slot
        self._waiting: dict[str, deque[threading.Event]] = defaultdict(deque)

    def take(self, package: Package, tick: _Tick) -> Worker:
        """While it waits for a slot, it calls `tick`, which may raise to give up."""
        if self._pid != os.getpid():  # after a fork the workers are still the parent's
            self._reset()
        self._acquire_slot(package.digest, tick)
        try:
            tick()
            worker = self._idle_worker(package.digest)
            if worker and not worker.is_usable():
                worker.end()
                worker = None
            return worker or Worker(package, self._host)
        except BaseException as error:
            with self._lock:
                self._release_slot(package.digest)
            if isinstance(error, OSError) and error.errno in _HOSTS_ERRORS:
                raise HostError("no_worker", f"its worker did not start: {error}") from None
            raise

    def make_room_if_asleep(self, package: Package, worker: Worker) -> None:
        """Passes the slot of a call that only waits to the next caller in the line."""
        digest = package.digest
        if self._waiting.get(digest) and worker not in self._asleep[digest] and worker.is_asleep():
            with self._lock:
                if len(self._asleep[digest]) + _slots() < limits.WORKERS_PER_RELEASE:
                    self._asleep[digest].add(worker)
                    self._release_slot(digest)

    def give_back(self, package: Package, worker: Worker, *, discard: bool) -> None:
        if discard := discard or self.closed:
            worker.end()
        with self._lock:
            if not discard:
                self._idle.append((package.digest, worker, self._clock()))
            if worker in self._asleep.get(package.digest, ()):
                self._asleep[package.digest].remove(worker)
            else:
                self._release_slot(package.digest)
        if len(self._idle) > limits.IDLE_WORKERS or self.closed:
            self.end_idle()

    def end_idle(self) -> None:
        """Ends the workers that have been idle too long, and the oldest ones past the limit."""
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            stale = sum(
                self.closed or self._clock() - since >= limits.WORKER_IDLE_S
                for *_, since in self._idle
            )
            count = max(stale, len(self._idle) - limits.IDLE_WORKERS)
            ended, self._idle = self._idle[:count], self._idle[count:]
        for _, worker, _ in ended:
            worker.end()

    def close(self) -> None:
        """Ends the idle workers now, and each busy one when its call finishes."""
        self.closed = True
        self.end_idle()

    def _idle_worker(self, digest: str) -> Worker | None:
        with self._lock:
            for index in range(len(self._idle) - 1, -1, -1):
                if self._idle[index][0] == digest:
                    return self._idle.pop(index)[1]
        return None

    def _acquire_slot(self, digest: str, tick: _Tick) -> None:
        with self._lock:
            if self.closed:
                raise SkillrampError("the client is closed")
            if self._in_use[digest] < _slots():
                self._in_use[digest] += 1
                return
            self._waiting[digest].append(turn := threading.Event())
        deadline = time.monotonic() + limits.WORKER_WAIT_S
        try:
            while not turn.wait(min(deadline - time.monotonic(), _LINE_TICK_S)):
                tick()
                if time.monotonic() >= deadline:
                    raise SkillrampError(f"all its workers were busy for {limits.WORKER_WAIT_S} s")
        except BaseException:
            with self._lock:
                if turn.is_set():
                    self._release_slot(digest)
                else:
                    self._waiting[digest].remove(turn)
            raise

    def _release_slot(self, digest: str) -> None:
        """The caller holds the lock."""
        if waiting := self._waiting.get(digest):
            waiting.popleft().set()
        else:
            self._in_use[digest] -= 1


def _decode(line: bytearray) -> Any:
    """msgspec is faster, but refuses what only Python writes: NaN, and half a surrogate pair."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return json.loads(line.decode())


def _slots() -> int:
    return min(limits.COMPUTING_WORKERS, limits.WORKERS_PER_RELEASE)


def _settings(package: Package, sandbox: Sandbox, host: Host) -> dict[str, Any]:
    manifest = package.manifest
    file = package.find(PROMPT_FILE) if manifest.type == "prompt" else package.entry
    return {
        "type": manifest.type,
        "file": str(sandbox.code / (file or "")),
        "service": manifest.service,
        "env": manifest.access.env,
        "parameters": list(manifest.parameter_fields),
        "context": {"skill": manifest.name, "version": manifest.version},
        "scratch": str(sandbox.scratch),
        "folders": list(map(str, sandbox.folders)),
        "cwd": str(next(iter(sandbox.folders), sandbox.scratch)),
        "libraries": list(map(str, sandbox.libraries)),
        "memory_mb": host.memory_mb,
        "coverage": host.coverage and str(host.coverage / key(manifest.name)),
    }


def _start(sandbox: Sandbox) -> "subprocess.Popen[bytes]":
    arguments = ["-m", "skillramp.agent.runtime.sandbox.worker_process.main"]
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {
        "args": sandbox.command(arguments),
        "env": sandbox.environment(),
        "cwd": sandbox.code,
        "start_new_session": True,  # Ctrl-C is the host's to handle
        "bufsize": 0,
    }
    started: Future[subprocess.Popen[bytes]] = Future()
    try:
        _starter(os.getpid()).put((options, started))
        return started.result()
    except BaseException:
        sandbox.remove()
        raise


@cache
def _starter(pid: int) -> "SimpleQueue[Any]":
    """Returns the queue of a permanent thread, as a sandbox dies with the thread starting it."""
    jobs: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        for options, started in iter(jobs.get, None):
            try:
                with _starting:
                    process = subprocess.Popen(**options)
                started.set_result(process)
            except Exception as error:
                started.set_exception(error)

    threading.Thread(target=serve, name="skillramp-starter", daemon=True).start()
    return jobs


def _end(process: "subprocess.Popen[bytes]", sandbox: Sandbox, owner: int) -> None:
    if os.getpid() != owner:  # a forked copy of the host must leave the worker to its parent
        return
    with process:
        sandbox.walls.end(process)
    sandbox.remove()
