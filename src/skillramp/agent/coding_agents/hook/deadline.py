"""Limits how long the hook waits for the catalog."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from skillramp.core import limits

T = TypeVar("T")


class TimeBudget:
    """A total time for several requests.

    A socket's timeout is not enough: it covers neither a name lookup nor a response that trickles.
    """

    def __init__(self, seconds: float = limits.HOOK_WAIT_S) -> None:
        self.left = seconds

    def run(self, work: Callable[[], T]) -> T:
        """Returns what `work` returns, or raises `TimeoutError` and leaves it behind."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        if self.left > 0:
            started, thread = time.monotonic(), threading.Thread(target=attempt, daemon=True)
            thread.start()
            thread.join(self.left)
            self.left -= time.monotonic() - started
        if results:
            return results[0]
        raise errors[0] if errors else TimeoutError("the catalog did not answer in time")
