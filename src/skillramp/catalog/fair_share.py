"""Shares one node among its callers, so that a flood from one does not hold up the others.

A count of requests cannot do that, since a batch of events costs a hundred times a new session. So
each caller has an account for each route, and a flood of events spares that token's own sessions.
While other callers are active, an account runs its long requests one at a time, and rests between.
"""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Condition, Lock
from typing import NamedTuple

from skillramp.core import limits

ACTIVE_S = 2  # A caller counts as active for this long after a request.
CREDIT_S = 2  # An account that was idle skips this much rest, so that a short burst is not slowed.
LONGEST_REST_S = 2  # It is below the longest wait, so a caller with one connection is only slowed.
STALL_S = 1  # If no request of an account ends for this long, those that wait run anyway.
_AT_A_TIME_ALONE = 2
_FORGET_EVERY_S = 60


class OverShare(Exception):
    """The caller is flooding this route, and should send the request again later."""


@dataclass(slots=True, eq=False)
class _Account:
    changed: Condition
    running: int = 0
    waiting: int = 0
    was_long: bool = False  # its latest request
    ended_at: float = -math.inf
    rests_until: float = -math.inf


class Turn(NamedTuple):
    caller: Hashable
    account: _Account
    is_background: bool
    began_at: float
    cpu_before_s: float


class FairShare:
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        self._clock, self._cpu_clock = clock, cpu_clock
        self._lock = Lock()
        self._accounts: dict[tuple[Hashable, Hashable], _Account] = {}
        self._waiting = 0
        self._latest_caller: Hashable = None
        # When that caller's latest request came, and when that of any other did.
        self._latest_at = self._other_at = self._forgot_at = -math.inf

    def begin(self, caller: Hashable, route: Hashable, *, is_background: bool = False) -> Turn:
        """Waits until the request may run, or raises `OverShare`. Call `end` in the same thread.

        No user waits for a background request, so a short one is taken for long if others queue.
        """
        with self._lock:
            now = self._clock()
            if caller != self._latest_caller:
                self._latest_caller, self._other_at = caller, self._latest_at
            self._latest_at = now
            self._forget_idle(now)
            if (account := self._accounts.get((caller, route))) is None:
                account = self._accounts[caller, route] = _Account(Condition(self._lock))
            self._wait(caller, account, is_background)
            account.running += 1
        return Turn(caller, account, is_background, self._clock(), self._cpu_clock())

    def end(self, turn: Turn) -> None:
        account, now = turn.account, self._clock()
        elapsed_s, cpu_s = now - turn.began_at, self._cpu_clock() - turn.cpu_before_s
        with self._lock:
            account.running, account.ended_at = account.running - 1, now
            account.was_long = min(elapsed_s, cpu_s) * 1000 >= limits.LONG_REQUEST_MS or (
                turn.is_background and account.waiting > 0
            )
            if account.was_long and self._has_company(turn.caller, now):
                # The database's work counts too, but a long wait for it is not the caller's doing.
                cost_s = min(elapsed_s, 5 * cpu_s)
                since = max(account.rests_until, turn.began_at - CREDIT_S)
                rests_until = since + cost_s * 100 / limits.FAIR_SHARE_PERCENT
                account.rests_until = min(rests_until, now + LONGEST_REST_S)
            account.changed.notify(1 if account.was_long else account.waiting)

    def _wait(self, caller: Hashable, account: _Account, is_background: bool) -> None:
        now = arrived_at = self._clock()
        while delay_s := self._delay_s(caller, account, is_background, now):
            is_flooding = account.rests_until > arrived_at - CREDIT_S / 2
            left_s = arrived_at + limits.FAIR_WAIT_S - now
            if not is_flooding:
                left_s = min(left_s, max(arrived_at, account.ended_at) + STALL_S - now)
            if left_s <= 0 or self._waiting >= limits.FAIR_WAITERS:
                if is_flooding and (account.running or account.waiting):
                    raise OverShare
                return
            account.waiting, self._waiting = account.waiting + 1, self._waiting + 1
            account.changed.wait(min(delay_s, left_s))
            account.waiting, self._waiting = account.waiting - 1, self._waiting - 1
            now = self._clock()

    def _delay_s(
        self, caller: Hashable, account: _Account, is_background: bool, now: float
    ) -> float:
        """Returns how long a request must wait. Infinity means until another has ended."""
        has_company = self._has_company(caller, now)
        # Even alone, more at a time would be no faster, and the next caller would wait longer.
        at_a_time = 1 if has_company else _AT_A_TIME_ALONE
        if (account.was_long or is_background) and account.running >= at_a_time:
            return math.inf
        return max(0, account.rests_until - now) if has_company else 0

    def _has_company(self, caller: Hashable, now: float) -> bool:
        other_at = self._other_at if caller == self._latest_caller else self._latest_at
        return now - other_at < ACTIVE_S

    def _forget_idle(self, now: float) -> None:
        if now - self._forgot_at > _FORGET_EVERY_S:
            self._forgot_at = now
            self._accounts = {
                name: each
                for name, each in self._accounts.items()
                if each.running or each.waiting or each.rests_until > now - CREDIT_S
            }
