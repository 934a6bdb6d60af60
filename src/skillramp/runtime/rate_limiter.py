"""Enforces a manifest's `rate_limit` within one process, over a sliding window."""

import math
from collections import defaultdict, deque
from collections.abc import Callable

from skillramp.package.manifest import RateLimit
from skillramp.package.result import SkillError
from skillramp.runtime.fork_safe_lock import Lock


class RateLimiter:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = Lock()
        self._calls: dict[str, deque[float]] = defaultdict(deque)

    def admit(self, name: str, limit: RateLimit) -> None:
        with self._lock:
            calls, now = self._calls[name], self._clock()
            while calls and calls[0] + limit.window_sec <= now:
                calls.popleft()
            if len(calls) >= limit.max_calls:
                wait = math.ceil(calls[0] + limit.window_sec - now)
                message = f"{name} allows {limit.max_calls} calls in {limit.window_sec:g} s."
                raise SkillError(f"{message} Try again in {wait} s.", "RATE_LIMITED")
            calls.append(now)
