"""Remembers the result of each call that had an idempotency key, within one process."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from skillramp.package.result import Result
from skillramp.runtime.fork_safe_lock import Lock

MAX_KEYS = 10_000


@dataclass
class KeyedCall:
    lock: Lock = field(default_factory=Lock)
    params: Any = None
    result: Result | None = None


class IdempotencyKeys:
    def __init__(self) -> None:
        self._lock = Lock()
        self._calls: OrderedDict[tuple[str, str], KeyedCall] = OrderedDict()

    @contextmanager
    def hold(self, name: str, key: str) -> Iterator[KeyedCall]:
        """Locks the key's entry, so that a second caller with the same key waits for the first."""
        with self._lock:
            call = self._calls.setdefault((name, key), KeyedCall())
            self._calls.move_to_end((name, key))
            if len(self._calls) > MAX_KEYS:
                self._calls.popitem(last=False)
        with call.lock:
            yield call
