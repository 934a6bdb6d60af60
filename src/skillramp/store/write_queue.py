"""Limits the threads that wait to write, so that a blocked database leaves threads for reads."""

import contextlib
import threading
import time
from collections.abc import Iterator

from skillramp import limits

STALL_S = 1.5  # when no writer has had a turn for this long, the database is taken to be blocked


class Blocked(Exception):
    def __init__(self) -> None:
        super().__init__("earlier writes are still waiting for it")


class WriteQueue:
    def __init__(self, *, one_at_a_time: bool) -> None:
        self._failed_at = self._admitted_at = -float("inf")
        self._places = threading.Semaphore(limits.DATABASE_WRITERS)
        # SQLite's own wait for a writer sleeps in long steps, so threads queue here instead.
        self._writer = threading.Lock() if one_at_a_time else None

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Waits until this thread may write, or raises `Blocked`."""
        arrived_at = time.monotonic()
        while not self._places.acquire(timeout=self._patience_s()):
            if not self._patience_s():
                raise Blocked
        self._admitted_at = time.monotonic()
        try:
            with self._alone(arrived_at):
                yield
        finally:
            self._places.release()

    def record_failure(self) -> None:
        """Tells the waiting writers that the database refused this one. Call it in the turn."""
        self._failed_at = time.monotonic()

    def _patience_s(self) -> float:
        now = time.monotonic()
        return 0 if now - self._failed_at < STALL_S else max(0, self._admitted_at + STALL_S - now)

    @contextlib.contextmanager
    def _alone(self, arrived_at: float) -> Iterator[None]:
        if self._writer is None:
            yield
            return
        if not self._writer.acquire(timeout=limits.DATABASE_LOCK_S):
            raise Blocked
        try:
            # If the writer ahead gave up on another program's lock, its wait counts for this one.
            if self._failed_at - arrived_at > STALL_S:
                raise Blocked
            yield
        finally:
            self._writer.release()
