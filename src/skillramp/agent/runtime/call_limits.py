"""Turns calls away within one process: after several errors in a row, or beyond a `rate_limit`."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.core.skill.manifest import RateLimit
from skillramp.core.skill.result import Outcome, SkillError

_ERRORS_TO_OPEN = 5
_OPEN_S = 30


@dataclass
class _Streak:
    errors: int = 0
    until: float = 0
    sessions: set[str | None] = field(default_factory=set)  # the first few that had an error

    def stops(self, session: str | None) -> bool:
        """During a canary, one session that retries a bad input must not fail others of its arm."""
        is_general = session is None or len(self.sessions) >= _ERRORS_TO_OPEN
        return self.errors >= _ERRORS_TO_OPEN and (is_general or session in self.sessions)


class CircuitBreaker:
    """Each release has its own breaker, so a broken canary does not shut out stable's sessions.

    An outage that hits both releases must not look like a bad canary. So a call that is turned
    away is reported as an error of its release, and the breakers of a skill close together.
    `session` is None unless the call is evidence in a canary.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = ForkSafeLock()
        self._streaks: dict[str, dict[str, _Streak]] = {}  # by skill, then by the release's digest

    def failing_skills(self) -> list[str]:
        return list(self._streaks)

    def is_open(self, name: str, digest: str, session: str | None) -> bool:
        streak = self._streaks.get(name, {}).get(digest)
        return streak is not None and streak.stops(session) and self._clock() < streak.until

    def admit(self, name: str, digest: str, session: str | None, timeout_s: float) -> None:
        """Raises while the breaker is open. Afterwards, lets one trial call through at a time."""
        with self._lock:
            streak = self._streaks.get(name, {}).get(digest)
            if streak is None or not streak.stops(session):
                return
            if (wait := streak.until - self._clock()) > 0:
                message = (
                    f"{name} failed {streak.errors} times in a row, so it is not being called."
                )
                raise SkillError(f"{message} Try again in {math.ceil(wait)} s.", "UNAVAILABLE")
            streak.until = self._clock() + max(timeout_s, _OPEN_S)

    def record(self, name: str, digest: str, session: str | None, outcome: Outcome) -> None:
        with self._lock:
            if outcome == "error":
                streak = self._streaks.setdefault(name, {}).setdefault(digest, _Streak())
                streak.errors += 1
                if len(streak.sessions) < _ERRORS_TO_OPEN:
                    streak.sessions.add(session)
                if streak.errors >= _ERRORS_TO_OPEN:
                    streak.until = self._clock() + _OPEN_S
            elif outcome != "not_run" and digest in self._streaks.get(name, ()):
                # This release has recovered, so the cause may be gone for the others too.
                del self._streaks[name]


class RateLimiter:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = ForkSafeLock()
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
