"""Keeps worker processes running between calls, separately for each release."""

import os
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from queue import Empty, SimpleQueue

from skillramp import limits
from skillramp.errors import SkillrampError
from skillramp.package.package import Package
from skillramp.runtime.sandbox.isolation import Host
from skillramp.runtime.sandbox.worker import Worker


class Pool:
    """Follow each `take` with `give_back`. Callers that must wait are served in order."""

    def __init__(self, host: Host, clock: Callable[[], float] = time.monotonic) -> None:
        self._host, self._clock = host, clock
        self._closed = False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._idle: list[tuple[str, Worker, float]] = []  # oldest first
        self._in_use: Counter[str] = Counter()
        self._waiting: dict[str, deque[SimpleQueue[Worker | None]]] = defaultdict(deque)

    def take(self, package: Package) -> Worker:
        if self._pid != os.getpid():  # after a fork the workers are still the parent's
            self._reset()
        worker = self._acquire_slot(package.digest)
        try:
            if worker and not worker.is_usable():
                worker.end()
                worker = None
            return worker or Worker(package, self._host)
        except BaseException:
            self._release_slot(package.digest, None)
            raise

    def give_back(self, package: Package, worker: Worker, *, discard: bool) -> None:
        if discard or self._closed:
            worker.end()
            self._release_slot(package.digest, None)
        else:
            self._release_slot(package.digest, worker)
        if len(self._idle) > limits.IDLE_WORKERS or self._closed:
            self.end_idle()

    def end_idle(self) -> None:
        """Ends the workers that have been idle too long, and the oldest ones past the limit."""
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            stale = sum(
                self._closed or self._clock() - since >= limits.WORKER_IDLE_S
                for *_, since in self._idle
            )
            count = max(stale, len(self._idle) - limits.IDLE_WORKERS)
            ended, self._idle = self._idle[:count], self._idle[count:]
        for _, worker, _ in ended:
            worker.end()

    def close(self) -> None:
        """Ends the idle workers now, and each busy one when its call finishes."""
        self._closed = True
        self.end_idle()

    def _acquire_slot(self, digest: str) -> Worker | None:
        with self._lock:
            if self._closed:
                raise SkillrampError("the client is closed")
            if self._in_use[digest] < limits.WORKERS_PER_RELEASE:
                self._in_use[digest] += 1
                for index in range(len(self._idle) - 1, -1, -1):
                    if self._idle[index][0] == digest:
                        return self._idle.pop(index)[1]
                return None
            turn: SimpleQueue[Worker | None] = SimpleQueue()
            self._waiting[digest].append(turn)
        try:
            return turn.get(timeout=limits.WORKER_WAIT_S)
        except BaseException as error:
            with self._lock:
                if turn.empty():
                    self._waiting[digest].remove(turn)
            if not turn.empty():
                self._release_slot(digest, turn.get())
            if isinstance(error, Empty):
                raise SkillrampError(
                    f"all its workers were busy for {limits.WORKER_WAIT_S} s"
                ) from None
            raise

    def _release_slot(self, digest: str, worker: Worker | None) -> None:
        with self._lock:
            if waiting := self._waiting.get(digest):
                waiting.popleft().put(worker)
                return
            self._in_use[digest] -= 1
            if worker:
                self._idle.append((digest, worker, self._clock()))
