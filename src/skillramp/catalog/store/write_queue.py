"""How writers wait: in a bounded queue that spares threads for reads, or in one transaction."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from skillramp.core import limits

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


In = TypeVar("In")
Out = TypeVar("Out")


@dataclass
class _Group(Generic[In, Out]):
    requests: list[In] = field(default_factory=list)
    results: Sequence[Out | None] = ()
    ended: threading.Event = field(default_factory=threading.Event)


class GroupCommit(Generic[In, Out]):
    """While one group of requests is written, those that arrive form the next group."""

    def __init__(self, write: Callable[[Sequence[In]], Sequence[Out | None]]) -> None:
        self._write = write
        self._joining = threading.Lock()
        self._writing = threading.Lock()
        self._open: _Group[In, Out] = _Group()
        self._started_at = 0.0  # of the group that is being written

    def submit(self, request: In) -> Out | None:
        """Returns the request's result once it is committed.

        None means that the group failed or is blocked, and that the caller should try alone. The
        request may still be written, so it must be safe to repeat.
        """
        with self._joining:
            group, position = self._open, len(self._open.requests)
            group.requests.append(request)
        if position == 0:
            self._lead(group)
        else:
            group.ended.wait(STALL_S)
        return group.results[position] if group.results else None

    def _lead(self, group: _Group[In, Out]) -> None:
        patience_s = self._started_at + STALL_S - time.monotonic()
        if has_turn := self._writing.acquire(timeout=max(0, patience_s)):
            self._started_at = time.monotonic()
        with self._joining:
            self._open = _Group()
        try:
            if has_turn:
                group.results = self._write(group.requests)
        finally:
            if has_turn:
                self._writing.release()
            group.ended.set()
