"""A lock that is released in a forked child, where the thread that held it does not exist."""

import os
import threading
from weakref import WeakSet

_all: "WeakSet[ForkSafeLock]" = WeakSet()


class ForkSafeLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        _all.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # False in a child that was forked inside the `with` block
            self._lock.release()


def _reset_all() -> None:
    for each in _all:
        each._lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_all)
