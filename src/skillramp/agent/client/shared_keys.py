"""Claims the idempotency keys of writes at the catalog, so that one host of a team runs each."""

import time
from collections.abc import Callable
from contextlib import suppress

from skillramp.agent.http import Api, Busy, Unreachable
from skillramp.agent.runtime.host_error import HostError
from skillramp.core import limits
from skillramp.core.errors import NotFound, SkillrampError
from skillramp.core.protocol.idempotency import KeyClaim, KeyEnding, KeyReceipt, KeyState

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5


class CatalogKeys:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._unsent: dict[str, KeyEnding] = {}  # by key

    def claim(self, wanted: KeyClaim, timeout_s: float, check: Callable[[], None]) -> KeyState:
        pause_s = _FIRST_PAUSE_S
        longest_s, started = timeout_s + limits.KEY_WAIT_S, time.monotonic()
        while (first := self._ask(wanted)).state == "running":
            if max(first.age_s, time.monotonic() - started) >= longest_s:
                break
            time.sleep(pause_s)
            check()
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return first

    def end(self, claim: KeyClaim, ended: str | None) -> None:
        self._keep(KeyEnding(claim.key, claim.holder, ended))
        with suppress(SkillrampError):
            self._send_ending(claim.key)

    def flush(self) -> bool:
        """Sends the endings that the catalog has missed. Returns False if some are left."""
        with suppress(SkillrampError):
            for key in list(self._unsent):
                self._send_ending(key)
        return not self._unsent

    def _ask(self, wanted: KeyClaim) -> KeyState:
        deadline = time.monotonic() + limits.KEY_WAIT_S
        while True:
            try:
                self._send_ending(wanted.key)
                return self._post_claim(wanted)
            except SkillrampError as error:
                if not (isinstance(error, Busy) and time.monotonic() + error.wait_s < deadline):
                    raise HostError("catalog_unreachable", _why_not_claimed(error)) from None
                time.sleep(error.wait_s)

    def _post_claim(self, wanted: KeyClaim) -> KeyState:
        try:
            return self._api.call(
                "POST", "keys", "claim", send=wanted, expect=KeyState, wait_s=limits.KEY_WAIT_S
            )
        except Unreachable as error:
            if not isinstance(error, Busy):  # The key may be claimed, and only the answer lost.
                self._keep(KeyEnding(wanted.key, wanted.holder, None))
            raise

    def _keep(self, ending: KeyEnding) -> None:
        if len(self._unsent) < limits.IDEMPOTENCY_KEYS:
            self._unsent[ending.key] = ending

    def _send_ending(self, key: str) -> None:
        if ending := self._unsent.get(key):
            self._api.call(
                "POST", "keys", "end", send=ending, expect=KeyReceipt, wait_s=limits.KEY_WAIT_S
            )
            if self._unsent.get(key) is ending:
                self._unsent.pop(key, None)


def _why_not_claimed(error: SkillrampError) -> str:
    cause = "the server must be upgraded" if isinstance(error, NotFound) else str(error)
    return (
        f"its idempotency key could not be claimed at the catalog, so it did not run ({cause}). "
        "A host that has no replicas may keep its keys to itself, with `local_keys=True` "
        "or `skillramp mcp --local-keys`"
    )
