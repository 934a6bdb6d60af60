"""A lock that a forked process finds open. The thread that held it was left in the parent."""

import os
import threading
from weakref import WeakSet

_all: "WeakSet[Lock]" = WeakSet()


class Lock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        _all.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # it is not, in a child that was forked from within the block
            self._lock.release()


def _open_all() -> None:
    for each in _all:
        each._lock = threading.Lock()


os.register_at_fork(after_in_child=_open_all)
