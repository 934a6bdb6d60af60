"""Counts what each caller does in a minute, at one node.

The `limits` package starts a thread every 10 ms while it is busy, which slowed every request.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator


class RequestLimiter:
    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit, self._clock = limit, clock
        self._window_end = 0.0
        self._counts: defaultdict[Hashable, Iterator[int]] = defaultdict(itertools.count)

    def allows(self, caller: Hashable) -> bool:
        if (now := self._clock()) >= self._window_end:
            self._window_end, self._counts = now + 60, defaultdict(itertools.count)
        return next(self._counts[caller]) < self._limit
