"""Recognises feedback that a session has given before, so that saying it again adds no weight."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from skillramp.catalog.ingest.checks import Target
from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import events
from skillramp.core.protocol.events import Event, FeedbackEvent

_EARLIER = sa.select(*events.c["session", "skill", "version", "outcome", "detail"]).where(
    events.c.session.in_(sa.bindparam("sessions", expanding=True)),
    # As an expression it has no index. With one, SQLite may read all of a busy token's events.
    events.c.token.concat("") == sa.bindparam("token"),
    events.c.type == "feedback",
)


class Repeated(NamedTuple):
    verdict: bool
    reason: bool


class EarlierFeedback:
    """Create it once the batch's sessions are locked."""

    def __init__(self, connection: sa.Connection, token: str, batch: Iterable[Event]) -> None:
        self._reasons: dict[tuple[str, str, str, bool], set[str | None]] = {}
        sessions = {event.session for event in batch if isinstance(event, FeedbackEvent)}
        for some in bulk.chunks(sessions):
            for row in connection.execute(_EARLIER, {"sessions": some, "token": token}):
                verdict = row.session, row.skill, row.version, row.outcome == "good"
                self._reasons.setdefault(verdict, set()).add(row.detail and row.detail["reason"])

    def add(self, event: FeedbackEvent, target: Target) -> Repeated:
        """Notes the feedback, and returns which of its parts the session had given before."""
        verdict = event.session, target.skill, target.version, event.good
        reasons = self._reasons.setdefault(verdict, set())
        repeated = Repeated(bool(reasons), event.reason in reasons)
        reasons.add(event.reason)
        return repeated
