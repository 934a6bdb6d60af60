"""Stops calling a skill for a while after several errors in a row, within one process."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from skillramp.package.result import Outcome, SkillError
from skillramp.runtime.fork_safe_lock import Lock

ERRORS_TO_OPEN = 5
OPEN_S = 30


@dataclass
class _Streak:
    offered: object
    errors: int = 0
    until: float = 0


class CircuitBreaker:
    """A skill's versions share one breaker, or a shared outage would look like a bad canary.

    `offered` identifies the stable and canary versions. When it changes, the count starts again.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = Lock()
        self._streaks: dict[str, _Streak] = {}

    def troubled(self) -> list[str]:
        return list(self._streaks)

    def is_open(self, name: str, offered: object) -> bool:
        streak = self._streaks.get(name)
        return streak is not None and streak.offered == offered and self._clock() < streak.until

    def admit(self, name: str, offered: object, timeout_s: float) -> None:
        """Raises while the breaker is open. Afterwards, lets one trial call through at a time."""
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
