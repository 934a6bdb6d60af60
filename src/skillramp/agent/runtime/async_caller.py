"""Runs the client's blocking work in threads for a coroutine, which may cancel it or be asked."""

import contextvars
import os
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TYPE_CHECKING, Literal, TypeVar

from skillramp.core import limits

if TYPE_CHECKING:
    import asyncio  # It is slow to import, and many hosts have no need.

T = TypeVar("T")

# Calls may wait for minutes, so a new session must never queue behind them.
_Purpose = Literal["call", "other"]
_CHECK_LOOP_S = 0.25
_STOP_S = 0.25  # how long a cancelled coroutine waits for its call to end


class Cancelled(Exception):
    """The coroutine that waited for this call has been cancelled."""


class AsyncCaller:
    """The coroutine that waits for a call, as the call's thread sees it."""

    def __init__(self, loop: "asyncio.AbstractEventLoop") -> None:
        self._loop = loop
        self._question: Future[object] | None = None
        self.is_cancelled = False

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._question:
            self._question.cancel()

    def wait_for(self, answer: Awaitable[object]) -> object:
        """Awaits something in the coroutine's own event loop, and blocks this thread meanwhile."""
        import asyncio

        async def ask() -> object:
            return await answer

        self._question = question = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        # A loop that was stopped never answers, and this thread would keep the host from exiting.
        while not (question.done() or self.is_cancelled) and self._loop.is_running():
            wait([question], _CHECK_LOOP_S)
        question.cancel()  # This does nothing once there is an answer.
        try:
            return question.result()
        except CancelledError:
            raise Cancelled from None


async def in_thread(work: Callable[[], T]) -> T:
    """Does what `asyncio.to_thread` does, with more threads than an event loop's own few."""
    return await _start(work, "other")


async def call_in_thread(call: Callable[[AsyncCaller], T]) -> T:
    """Runs a skill's call in a thread, and tells that thread if this coroutine is cancelled."""
    import asyncio

    caller = AsyncCaller(asyncio.get_running_loop())
    running = _start(lambda: call(caller), "call")
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        caller.cancel()
        # The host may close the client next, and by then the call should have been reported.
        await asyncio.wait([running], timeout=_STOP_S)
        raise


def is_in_event_loop() -> bool:
    try:
        return bool(sys.modules["asyncio"].get_running_loop())
    except (KeyError, AttributeError, RuntimeError):
        return False


def _start(work: Callable[[], T], purpose: _Purpose) -> "asyncio.Future[T]":
    import asyncio

    threads, context = _threads(os.getpid(), purpose), contextvars.copy_context()
    return asyncio.get_running_loop().run_in_executor(threads, context.run, work)


@cache
def _threads(pid: int, purpose: _Purpose) -> ThreadPoolExecutor:
    """Returns this process's threads, since a forked process inherits none."""
    return ThreadPoolExecutor(limits.ASYNC_CALLS, f"skillramp-{purpose}")
