"""Remembers the result of each call that had an idempotency key, within one process."""

import hashlib
import json
import pickle
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.core import limits
from skillramp.core.skill.result import Result, SkillError


@dataclass(eq=False)
class KeyedCall:
    lock: ForkSafeLock = field(default_factory=ForkSafeLock)
    params_hash: bytes | None = None  # None until a call has used the key
    ended: str = ""  # its error code, or else its status


class IdempotencyKeys:
    """Past the limit of bytes, the oldest results are dropped, but their keys stay used."""

    def __init__(self) -> None:
        self._lock = ForkSafeLock()
        self._calls: OrderedDict[bytes, KeyedCall] = OrderedDict()
        self._results: OrderedDict[KeyedCall, bytes] = OrderedDict()
        self._result_bytes = 0

    @contextmanager
    def hold(self, name: str, key: str) -> Iterator[KeyedCall]:
        """Locks the key's entry, so that a second caller with the same key waits for the first."""
        hashed = _hash([name, key])
        with self._lock:
            call = self._calls.setdefault(hashed, KeyedCall())
            self._calls.move_to_end(hashed)
            if len(self._calls) > limits.IDEMPOTENCY_KEYS:
                _, oldest = self._calls.popitem(last=False)
                self._result_bytes -= len(self._results.pop(oldest, b""))
        with call.lock:
            yield call

    def save(self, call: KeyedCall, params: Mapping[str, Any], result: Result) -> None:
        call.params_hash, call.ended = _hash(params), result.error_code or result.status
        copy = pickle.dumps(result)
        with self._lock:
            self._results[call] = copy
            self._result_bytes += len(copy)
            while self._result_bytes > limits.IDEMPOTENCY_RESULTS_BYTES:
                self._result_bytes -= len(self._results.popitem(last=False)[1])

    def earlier_result(
        self, call: KeyedCall, params: Mapping[str, Any], *, safe_to_repeat: bool
    ) -> Result | None:
        """Returns a copy of the first call's result, or None if the skill should run.

        Raises `SkillError` if the parameters differ, or if the result of a write has been dropped.
        """
        if call.params_hash is None:
            return None
        if call.params_hash != _hash(params):
            message = "This idempotency key was already used with other parameters."
            raise SkillError(message, "INVALID_INPUT")
        if copy := self._results.get(call):
            result: Result = pickle.loads(copy)
            return result
        if safe_to_repeat:
            return None
        message = f"The call with this idempotency key already ran, and ended in {call.ended}."
        raise SkillError(f"{message} Its result is no longer kept, and it was not run again.")


def _hash(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
