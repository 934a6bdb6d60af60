"""Runs a call once for each idempotency key.

A process remembers the results of its own calls. A write's key is also claimed where other hosts
see it, and they learn only how the call ended.
"""

import hashlib
import json
import os
import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from skillramp.agent.runtime.calling_session import PendingCall
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import limits
from skillramp.core.protocol.idempotency import KeyClaim, KeyState
from skillramp.core.skill.result import CANCELLED, Result, SkillError, failure
from skillramp.core.skill.sensitive_values import mask

_OTHER_PARAMETERS = "This idempotency key was already used with other parameters."
_UNKNOWN = "Its outcome is unknown, and it was not run again: check whether it took effect."
# What a key remembers if an exception in the host, such as KeyboardInterrupt, ends its call.
_INTERRUPTED = failure("INTERNAL_ERROR", f"The host interrupted the call with this key. {_UNKNOWN}")


class SharedKeys(Protocol):
    def claim(self, wanted: KeyClaim, timeout_s: float, check: Callable[[], None]) -> KeyState:
        """Waits while another host runs the call, and calls `check`, which may raise, meanwhile.

        Raises `HostError` if it cannot find out whether the key is free.
        """

    def end(self, claim: KeyClaim, ended: str | None) -> None:
        """Says how a granted call ended, or with None that it never ran."""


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
        self.shared: SharedKeys | None = None

    def run_once(self, skill: LoadedSkill, call: PendingCall, run: Callable[[], Result]) -> Result:
        """Returns the result of `run`, or of this process's earlier call with the same key.

        Raises `SkillError` if the key is used and there is no such result, and `HostError` if a
        write's key cannot be claimed.
        """
        repeatable = skill.manifest.safe_to_repeat
        with self._hold(skill.key, call.key) as first:
            if earlier := self._earlier_result(first, call.params, safe_to_repeat=repeatable):
                if call.shared is not None:
                    call.shared.update(earlier.files)
                return earlier
            claim = None if repeatable else self._claim(skill, call)
            result = _INTERRUPTED
            try:
                return (result := run())
            finally:
                # The key stays free if the call never ran, or if it failed and is safe to retry.
                if is_used := call.ran and not (result.error_code and repeatable):
                    self._save(first, call.params, result)
                if claim and self.shared:
                    self.shared.end(claim, first.ended if is_used else None)

    def _claim(self, skill: LoadedSkill, call: PendingCall) -> KeyClaim | None:
        if self.shared is None:
            return None
        # A whole hash would confirm a guess at the parameters. This one is short, leaves out the
        # sensitive values, and cannot be tested without the key, which the catalog never sees.
        checksum = _hash([call.key, mask(skill.manifest.parameters, call.params)])[:2]
        key, holder = _hash([skill.key, call.key]).hex(), os.urandom(16).hex()
        claim = KeyClaim(key, holder, checksum.hex())
        first = self.shared.claim(claim, skill.manifest.timeout_s, call.stop_if_cancelled)
        if first.state == "granted":
            return claim
        if first.state == "other_parameters":
            raise SkillError(_OTHER_PARAMETERS, "INVALID_INPUT")
        if first.ended:
            raise _already_ran(first.ended, "Its result is in another process")
        began = f"The call with this idempotency key began {first.age_s:,.0f} s ago"
        raise SkillError(
            f"{began} in another process, which is slow or gone. {_UNKNOWN}", "TIMEOUT"
        )

    @contextmanager
    def _hold(self, name: str, key: str | None) -> Iterator[KeyedCall]:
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

    def _save(self, call: KeyedCall, params: Mapping[str, Any], result: Result) -> None:
        call.params_hash, call.ended = _hash(params), result.error_code or result.status
        copy = pickle.dumps(result)
        with self._lock:
            self._results[call] = copy
            self._result_bytes += len(copy)
            while self._result_bytes > limits.IDEMPOTENCY_RESULTS_BYTES:
                self._result_bytes -= len(self._results.popitem(last=False)[1])

    def _earlier_result(
        self, call: KeyedCall, params: Mapping[str, Any], *, safe_to_repeat: bool
    ) -> Result | None:
        """Returns a copy of the first call's result, or None if the skill should run.

        Raises `SkillError` if the parameters differ, or if the result of a write has been dropped.
        """
        if call.params_hash is None:
            return None
        if call.params_hash != _hash(params):
            raise SkillError(_OTHER_PARAMETERS, "INVALID_INPUT")
        if copy := self._results.get(call):
            result: Result = pickle.loads(copy)
            return result
        if safe_to_repeat:
            return None
        raise _already_ran(call.ended, "Its result is no longer kept")


def _already_ran(ended: str, why_no_result: str) -> SkillError:
    message = f"The call with this idempotency key already ran, and ended in {ended}."
    if ended in ("TIMEOUT", CANCELLED, "INTERNAL_ERROR"):  # The write was cut short.
        return SkillError(f"{message} {_UNKNOWN}")
    return SkillError(f"{message} {why_no_result}, and it was not run again.")


def _hash(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
