"""The queue whose thread makes shadow runs in the background, without crowding out callers."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from skillramp.core import limits

log = logging.getLogger("skillramp")

# A job competes with callers for the CPU and for Python's global lock. So after each one, the
# thread rests for nine times as long as the job took. A job that took long was mostly waiting.
REST_FACTOR = 9
MAX_REST_S = 1
IDLE_S = 5

Job = TypeVar("Job", bound=Callable[[], object])


class BoundedQueue(Generic[Job]):
    """The thread exists only while there is work, so a client that runs no shadow has none."""

    def __init__(self) -> None:
        self.closed = False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._jobs: deque[tuple[Job, int]] = deque()  # The first may be running.
        self._bytes = self._waiters = 0
        self._has_thread = False

    def has_room(self) -> bool:
        if self._pid != os.getpid():  # The parent runs what was waiting at a fork.
            self._reset()
        return len(self._jobs) < limits.SHADOW_QUEUE_CALLS and not self.closed

    def offer(self, job: Job, size: int) -> None:
        """Queues a job that holds `size` bytes, if it fits. Call `has_room` first."""
        with self._lock:
            if (
                len(self._jobs) >= limits.SHADOW_QUEUE_CALLS
                or self._bytes + size > limits.SHADOW_QUEUE_BYTES
            ):
                return
            if not self._has_thread:
                try:
                    threading.Thread(
                        target=self._work, name="skillramp-shadow", daemon=True
                    ).start()
                except RuntimeError:  # The host has no thread to spare, or is shutting down.
                    return
                self._has_thread = True
            self._jobs.append((job, size))
            self._bytes += size
            if len(self._jobs) == 1:
                self._changed.notify_all()

    def drain(self, timeout_s: float) -> None:
        """Waits until the queue is empty or the time is up. Meanwhile the thread does not rest."""
        if self._pid == os.getpid():
            with self._changed:
                self._waiters += 1
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._jobs or self.closed, timeout_s)
                self._waiters -= 1

    def close(self) -> list[Job]:
        """Returns the jobs that have not finished."""
        self.closed = True
        return [job for job, _ in self._jobs.copy()] if self._pid == os.getpid() else []

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._jobs, IDLE_S):
                    self._has_thread = False
                    return
            started = time.monotonic()
            try:
                if not self.closed:
                    self._jobs[0][0]()
            except Exception:
                log.exception("a shadow run failed")
            rest_s = min(REST_FACTOR * (time.monotonic() - started), MAX_REST_S)
            with self._changed:
                self._bytes -= self._jobs.popleft()[1]
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiters or self.closed, rest_s)
