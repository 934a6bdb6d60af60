"""Stores the revision that each session is pinned to."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from skillramp.snapshot.model import TOUCH_S, Pin
from skillramp.store import bulk
from skillramp.store.tables import sessions

_COLUMNS = (sessions.c.revision, sessions.c.seen_at, sessions.c.created_at, sessions.c.offer)
_OF_TOKEN = sessions.c.token == sa.bindparam("token")
_ONE = sa.select(*_COLUMNS).where(_OF_TOKEN, sessions.c.session == sa.bindparam("session"))
_MANY = (
    sa.select(sessions.c.session, *_COLUMNS)
    .where(_OF_TOKEN, sessions.c.session.in_(sa.bindparam("ids", expanding=True)))
    .order_by(sessions.c.session)
    .with_for_update()
)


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
