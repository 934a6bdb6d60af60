"""Lets concurrent requests share one transaction, and so one wait for the disk."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from skillramp.store import write_queue

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass
class _Group(Generic[Request, Result]):
    requests: list[Request] = field(default_factory=list)
    results: Sequence[Result | None] = ()
    ended: threading.Event = field(default_factory=threading.Event)


class GroupCommit(Generic[Request, Result]):
    """While one group of requests is written, those that arrive form the next group."""

    def __init__(self, write: Callable[[Sequence[Request]], Sequence[Result | None]]) -> None:
        self._write = write
        self._joining = threading.Lock()
        self._writing = threading.Lock()
        self._open: _Group[Request, Result] = _Group()
        self._started_at = 0.0  # of the group that is being written

    def submit(self, request: Request) -> Result | None:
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
            group.ended.wait(write_queue.STALL_S)
        return group.results[position] if group.results else None

    def _lead(self, group: _Group[Request, Result]) -> None:
        patience_s = self._started_at + write_queue.STALL_S - time.monotonic()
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
