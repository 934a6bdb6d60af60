"""What one process remembers across sessions: which skills cool, their rates, and used keys."""

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from skillramp.package.manifest import RateLimit
from skillramp.package.result import Outcome, Result, SkillError
from skillramp.runtime.fork_safe_lock import Lock

Clock = Callable[[], float]

ERRORS_TO_OPEN = 5
OPEN_S = 30
MAX_KEYS = 10_000


@dataclass
class _Streak:
    offered: object
    errors: int = 0
    until: float = 0


class CircuitBreaker:
    """One for all versions of a skill: with one each, an outage would look like a bad canary.

    `offered` stands for the skill's stable and canary versions. When it changes, the count is void.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = Lock()
        self._streaks: dict[str, _Streak] = {}

    def troubled(self) -> list[str]:
        return list(self._streaks)

    def is_open(self, name: str, offered: object) -> bool:
        streak = self._streaks.get(name)
        return streak is not None and streak.offered == offered and self._clock() < streak.until

    def admit(self, name: str, offered: object, timeout_s: float) -> None:
        """After the cooling one call passes, and the others wait until it has had its time."""
        with self._lock:
            streak = self._streaks.get(name)
            if streak is None or streak.offered != offered or streak.errors < ERRORS_TO_OPEN:
                return
            if (wait := streak.until - self._clock()) > 0:
                message = f"{name} failed {streak.errors} times in a row and is cooling."
                raise SkillError(f"{message} Try again in {math.ceil(wait)} s.", "UNAVAILABLE")
            streak.until = self._clock() + max(timeout_s, OPEN_S)

    def record(self, name: str, offered: object, outcome: Outcome) -> None:
        with self._lock:
            if outcome in ("fine", "refusal"):
                self._streaks.pop(name, None)
            elif outcome == "error":
                streak = self._streaks.get(name)
                if streak is None or streak.offered != offered:
                    streak = self._streaks[name] = _Streak(offered)
                streak.errors += 1
                if streak.errors >= ERRORS_TO_OPEN:
                    streak.until = self._clock() + OPEN_S


class RateLimiter:
    def __init__(self, clock: Clock) -> None:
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


@dataclass
class Use:
    """What was done under one idempotency key."""

    lock: Lock = field(default_factory=Lock)
    params: Any = None
    result: Result | None = None


class IdempotencyKeys:
    def __init__(self) -> None:
        self._lock = Lock()
        self._uses: OrderedDict[tuple[str, str], Use] = OrderedDict()

    @contextmanager
    def hold(self, name: str, key: str) -> Iterator[Use]:
        """A second caller with the same key waits here for the first."""
        with self._lock:
            use = self._uses.setdefault((name, key), Use())
            self._uses.move_to_end((name, key))
            if len(self._uses) > MAX_KEYS:
                self._uses.popitem(last=False)
        with use.lock:
            yield use
