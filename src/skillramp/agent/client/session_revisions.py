"""Remembers each session's revision and memory while this process is using the session."""

import math
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime.calling_session import SessionMemory
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.snapshot import Snapshot

ASK_AGAIN_S = 60
RETRY_S = 5


@dataclass(slots=True)
class SessionState:
    id: str
    revision: str = ""
    offline: bool = False  # It began in an outage, and the catalog has not been told yet.
    asked_at: float = -math.inf
    memory: SessionMemory = field(default_factory=SessionMemory)


class OpenSessions:
    def __init__(self, source: SkillSource) -> None:
        self._source = source
        self._lock = ForkSafeLock()
        self._open: OrderedDict[str, SessionState] = OrderedDict()

    def open(self, session_id: str, revision: str | None) -> SessionState:
        with self._lock:
            session = self._open[session_id] = self._open.get(session_id) or SessionState(
                session_id
            )
            self._open.move_to_end(session_id)
            if len(self._open) > limits.SESSIONS_IN_MEMORY:
                self._open.popitem(last=False)
        # The catalog stores no session for a reader, so asking again would change its revision.
        kept = self._source.snapshot.caller.role in ("agent", "operator")
        if revision:
            session.revision = revision
        elif time.monotonic() - session.asked_at > (ASK_AGAIN_S if kept else limits.SESSION_IDLE_S):
            self._ask_catalog(session)
        return session

    def view(self, session: SessionState) -> tuple[Snapshot, int]:
        """Returns the latest snapshot, and the number that the session's revision has in it."""
        snapshot = self._source.snapshot
        if session.revision not in snapshot.revisions and snapshot.revision:
            if not session.revision or time.monotonic() - session.asked_at > RETRY_S:
                self._refresh_if_behind(session)
                if session.revision not in self._source.snapshot.revisions:
                    self._ask_catalog(session)
            snapshot = self._source.snapshot
        newest = snapshot.revisions.get(snapshot.revision, 0)
        return snapshot, snapshot.revisions.get(session.revision, newest)

    def announce(self) -> None:
        """Tells the catalog of the sessions that began while it was unreachable."""
        with self._lock:
            offline = [session for session in self._open.values() if session.offline]
        for start in range(0, len(offline), limits.BATCH_SESSIONS):
            some = offline[start : start + limits.BATCH_SESSIONS]
            revisions = self._source.revisions_of(
                {session.id: session.revision for session in some}
            )
            if revisions is None:
                return
            for session in some:
                session.revision, session.offline = (
                    revisions.get(session.id, session.revision),
                    False,
                )

    def _ask_catalog(self, session: SessionState) -> None:
        snapshot = self._source.snapshot
        answer = self._source.revision_of(session.id, session.revision if session.offline else None)
        if answer:
            session.revision, session.offline = answer, False
            self._refresh_if_behind(session)
        elif session.revision not in snapshot.revisions:
            session.revision, session.offline = snapshot.revision, True
        session.asked_at = time.monotonic()

    def _refresh_if_behind(self, session: SessionState) -> None:
        if session.revision not in self._source.snapshot.revisions and not self._source.is_frozen:
            with suppress(SkillrampError):
                self._source.refresh()
