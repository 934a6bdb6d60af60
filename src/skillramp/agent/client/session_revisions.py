"""Remembers each session's revision and memory while this process is using the session."""

import math
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime.calling_session import SessionMemory
from skillramp.agent.runtime.fork_safe_lock import Lock
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.snapshot import Snapshot

ASK_AGAIN_S = 60
RETRY_S = 5


@dataclass(slots=True)
class SessionRevision:
    id: str
    revision: str = ""
    offline: bool = False  # It began in an outage, and the catalog has not been told yet.
    asked_at: float = -math.inf
    memory: SessionMemory = field(default_factory=SessionMemory)


class SessionRevisions:
    def __init__(self, source: SkillSource) -> None:
        self._source = source
        self._lock = Lock()
        self._pins: OrderedDict[str, SessionRevision] = OrderedDict()

    def open(self, session_id: str, revision: str | None) -> SessionRevision:
        with self._lock:
            pin = self._pins[session_id] = self._pins.get(session_id) or SessionRevision(session_id)
            self._pins.move_to_end(session_id)
            if len(self._pins) > limits.SESSIONS_IN_MEMORY:
                self._pins.popitem(last=False)
        # The catalog stores no session for a reader, so asking again would change its revision.
        kept = self._source.snapshot.caller.role in ("agent", "operator")
        if revision:
            pin.revision = revision
        elif time.monotonic() - pin.asked_at > (ASK_AGAIN_S if kept else limits.SESSION_IDLE_S):
            self._ask_catalog(pin)
        return pin

    def view(self, pin: SessionRevision) -> tuple[Snapshot, int]:
        """Returns the latest snapshot, and the number that the session's revision has in it."""
        snapshot = self._source.snapshot
        if pin.revision not in snapshot.revisions and snapshot.revision:
            if not pin.revision or time.monotonic() - pin.asked_at > RETRY_S:
                self._refresh_if_behind(pin)
                if pin.revision not in self._source.snapshot.revisions:
                    self._ask_catalog(pin)
            snapshot = self._source.snapshot
        newest = snapshot.revisions.get(snapshot.revision, 0)
        return snapshot, snapshot.revisions.get(pin.revision, newest)

    def announce(self) -> None:
        """Tells the catalog of the sessions that began while it was unreachable."""
        with self._lock:
            offline = [pin for pin in self._pins.values() if pin.offline]
        for start in range(0, len(offline), limits.BATCH_SESSIONS):
            some = offline[start : start + limits.BATCH_SESSIONS]
            revisions = self._source.pin_many({pin.id: pin.revision for pin in some})
            if revisions is None:
                return
            for pin in some:
                pin.revision, pin.offline = revisions.get(pin.id, pin.revision), False

    def _ask_catalog(self, pin: SessionRevision) -> None:
        snapshot = self._source.snapshot
        answer = self._source.pin(pin.id, pin.revision if pin.offline else None)
        if answer:
            pin.revision, pin.offline = answer, False
            self._refresh_if_behind(pin)
        elif pin.revision not in snapshot.revisions:
            pin.revision, pin.offline = snapshot.revision, True
        pin.asked_at = time.monotonic()

    def _refresh_if_behind(self, pin: SessionRevision) -> None:
        if pin.revision not in self._source.snapshot.revisions and not self._source.is_frozen:
            with suppress(SkillrampError):
                self._source.refresh()
