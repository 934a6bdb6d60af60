"""The revision that each session is pinned to."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from skillramp.snapshot.model import SESSION_IDLE_S, SESSION_LIFE_S
from skillramp.store import bulk
from skillramp.store.tables import sessions

# `seen_at` is written only this often, so a busy session costs reads. Expiry allows for the lag.
TOUCH_S = 300

_COLUMNS = (sessions.c.revision, sessions.c.seen_at, sessions.c.created_at, sessions.c.offer)
_OF_TOKEN = sessions.c.token == sa.bindparam("token")
_ONE = sa.select(*_COLUMNS).where(_OF_TOKEN, sessions.c.session == sa.bindparam("session"))
_MANY = (
    sa.select(sessions.c.session, *_COLUMNS)
    .where(_OF_TOKEN, sessions.c.session.in_(sa.bindparam("ids", expanding=True)))
    .order_by(sessions.c.session)
    .with_for_update()
)


class Pin(NamedTuple):
    revision: int
    seen_at: float
    created_at: float
    offer: Any

    def is_live(self, now: float, known: Container[int]) -> bool:
        idle = now - self.seen_at > SESSION_IDLE_S + TOUCH_S
        return not idle and now - self.created_at < SESSION_LIFE_S and self.revision in known

    def is_fresh(self, now: float, known: Container[int]) -> bool:
        """While it is, no node would pin the session anew, or need to note that it was seen."""
        return now - self.seen_at <= TOUCH_S and self.is_live(now, known)


def find(connection: sa.Connection, token: str, session: str) -> Pin | None:
    row = connection.execute(_ONE, {"token": token, "session": session}).first()
    return Pin(*row) if row else None


def pin(
    connection: sa.Connection, token: str, wanted: Mapping[str, int], now: float, known: range
) -> dict[str, Pin]:
    """Pins each new or expired session to the revision wanted for it, and locks them all."""
    fresh = {session: Pin(wanted[session], now, now, None) for session in sorted(wanted)}
    found = _lock(connection, token, list(fresh))
    if missing := [session for session in fresh if session not in found]:
        new = [_row(token, session, fresh[session]) for session in missing]
        # Another node may have pinned one in the same instant.
        raced = bulk.insert_missing(connection, sessions, new) < len(new)
        found |= _lock(connection, token, missing) if raced else {s: fresh[s] for s in missing}
    changed = {}
    for session, held in found.items():
        # Another node may know a newer revision than this one does.
        if not held.is_live(now, range(known.start, max(known.stop, held.revision + 1))):
            changed[session] = fresh[session]
        elif now - held.seen_at > TOUCH_S:
            changed[session] = held._replace(seen_at=now)
    save(connection, token, changed)
    return found | changed


def save(connection: sa.Connection, token: str, pins: Mapping[str, Pin]) -> None:
    bulk.put(connection, sessions, [_row(token, session, held) for session, held in pins.items()])


def _lock(connection: sa.Connection, token: str, ids: list[str]) -> dict[str, Pin]:
    found = connection.execute(_MANY, {"token": token, "ids": ids})
    return {session: Pin(*rest) for session, *rest in found}


def _row(token: str, session: str, held: Pin) -> dict[str, Any]:
    return {"token": token, "session": session, **held._asdict()}
