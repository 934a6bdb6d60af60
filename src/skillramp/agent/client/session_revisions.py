"""Remembers each session's revision and memory while this process is using the session."""

import math
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from skillramp.agent.client.saved_state import FORMAT, SavedState, TakenBack
from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime.calling_session import SessionMemory
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.core import limits
from skillramp.core.assign import Assignment, assign
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.names import key
from skillramp.core.snapshot import SkillState, Snapshot

ASK_AGAIN_S = 60
RETRY_S = 5

SessionView = tuple[Snapshot, int]  # a snapshot, and the number of a session's revision in it


@dataclass(slots=True)
class OpenSession:
    id: str
    revision: str = ""
    offline: bool = False  # It began in an outage, and the catalog has not been told yet.
    asked_at: float = -math.inf
    memory: SessionMemory = field(default_factory=SessionMemory)
    taken_back: TakenBack | None = None  # from a process that had seen a later revision than this
    folder_view: SessionView | None = None  # what its latest folder was made from
    latest_turn: dict[str, str] = field(default_factory=dict)  # the versions that it used, by skill

    def assignment(self, skill: SkillState, snapshot: Snapshot, number: int) -> Assignment | None:
        """Returns its version. A saved state can only take one away, and never choose one."""
        chosen = assign(skill, snapshot.caller, self.id, number)
        if chosen and self.taken_back and _newest(snapshot) < self.taken_back.number:
            gone = self.taken_back.versions.get(key(skill.name), ())
            if chosen.version in gone:
                return Assignment(None if skill.now.stable in gone else skill.now.stable, "stable")
        return chosen


class OpenSessions:
    def __init__(self, source: SkillSource) -> None:
        self._source = source
        self._lock = ForkSafeLock()
        self._open: OrderedDict[str, OpenSession] = OrderedDict()

    def open(self, session_id: str, revision: str | None, saved: SavedState | None) -> OpenSession:
        with self._lock:
            session = self._open[session_id] = self._open.get(session_id) or OpenSession(session_id)
            self._open.move_to_end(session_id)
            if len(self._open) > limits.SESSIONS_IN_MEMORY:
                self._open.popitem(last=False)
        if saved:
            self._restore(session, saved)
            revision = revision or saved.revision
        # The catalog stores no session for a reader, so asking again would change its revision.
        kept = self._source.snapshot.caller.role in ("agent", "operator")
        if revision:
            session.revision = revision
        elif time.monotonic() - session.asked_at > (ASK_AGAIN_S if kept else limits.SESSION_IDLE_S):
            self._ask_catalog(session)
        return session

    def view(self, session: OpenSession) -> SessionView:
        """Returns the latest snapshot, and the number that the session's revision has in it."""
        snapshot = self._source.snapshot
        if session.revision not in snapshot.revisions and snapshot.revision:
            if not session.revision or time.monotonic() - session.asked_at > RETRY_S:
                self._refresh_if_behind(session)
                if session.revision not in self._source.snapshot.revisions:
                    self._ask_catalog(session)
            snapshot = self._source.snapshot
        return snapshot, snapshot.revisions.get(session.revision, _newest(snapshot))

    def save(self, session: OpenSession) -> SavedState:
        snapshot, memory = self.view(session)[0], session.memory
        taken_back = session.taken_back
        if not taken_back or taken_back.number <= _newest(snapshot):
            gone = ((name, _taken_back(skill)) for name, skill in snapshot.skills.items())
            taken_back = TakenBack(_newest(snapshot), {name: each for name, each in gone if each})
        return SavedState(
            format=FORMAT,
            session=session.id,
            revision=session.revision,
            succeeded=sorted(memory.succeeded),
            answered=memory.answered.copy(),
            values=memory.harmless_values(),
            sensitive_stamp=memory.sensitive_stamp,
            taken_back=taken_back,
        )

    def _restore(self, session: OpenSession, saved: SavedState) -> None:
        session.memory.succeeded.update(saved.succeeded)
        session.memory.answered.update(saved.answered)
        session.memory.take_values(saved.values, saved.sensitive_stamp)
        # The other process may know of a rollback that has not reached this one.
        known = session.taken_back.number if session.taken_back else 0
        if saved.taken_back.number > max(known, _newest(self._source.snapshot)):
            session.taken_back = saved.taken_back
            self._refresh()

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

    def _ask_catalog(self, session: OpenSession) -> None:
        snapshot = self._source.snapshot
        answer = self._source.revision_of(session.id, session.revision if session.offline else None)
        if answer:
            session.revision, session.offline = answer, False
            self._refresh_if_behind(session)
        elif session.revision not in snapshot.revisions:
            session.revision, session.offline = snapshot.revision, True
        session.asked_at = time.monotonic()

    def _refresh_if_behind(self, session: OpenSession) -> None:
        if session.revision not in self._source.snapshot.revisions:
            self._refresh()

    def _refresh(self) -> None:
        if not self._source.is_frozen:
            with suppress(SkillrampError):
                self._source.refresh()


def _newest(snapshot: Snapshot) -> int:
    return snapshot.revisions.get(snapshot.revision, 0)


def _taken_back(skill: SkillState) -> list[str]:
    """Returns the withdrawn versions, except for one that is on offer again."""
    if not skill.withdrawn:
        return []
    return sorted(skill.withdrawn.keys() - {skill.pin, skill.now.stable, skill.now.canary})
