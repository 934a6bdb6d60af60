"""Stores the revision that each session keeps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import sessions
from skillramp.core.snapshot import TOUCH_S, StoredSession

Key = tuple[str, str]  # a token's name and a session's id


class NewSession(NamedTuple):
    token: str
    session: str
    revision: int  # the one that the session keeps, if it is new
    known: range  # the revisions that this node knows


def open_together(store: Store, requests: Sequence[NewSession]) -> Sequence[StoredSession | None]:
    """Stores new sessions with one statement. Returns None for those that need `open_alone`."""
    if len(requests) == 1:
        return [open_alone(store, requests[0])]
    now = store.clock()
    new = {
        (r.token, r.session): StoredSession(r.revision, now, now, None) for r in reversed(requests)
    }
    with store.write() as connection:
        inserted = bulk.insert_missing(connection, sessions, [k + new[k] for k in sorted(new)])
        found = new if inserted == len(new) else find(connection, new)
    stored = (found.get((each.token, each.session)) for each in requests)
    return [
        held if held and held.is_fresh(now, each.known) else None
        for each, held in zip(requests, stored, strict=True)
    ]


def open_alone(store: Store, request: NewSession) -> StoredSession:
    """Returns the stored session, and writes only if the session is new or due to be renewed."""
    token, session, revision, known = request
    with store.read() as connection:
        held = find(connection, [(token, session)]).get((token, session))
    if held and held.is_fresh(store.clock(), known):
        return held
    with store.write() as connection:
        return open_locked(connection, token, {session: revision}, store.clock(), known)[session]


def find(connection: sa.Connection, keys: Iterable[Key]) -> dict[Key, StoredSession]:
    found = bulk.find(connection, sessions, list(keys))
    return {(token, session): StoredSession(*rest) for token, session, *rest in found}


def open_locked(
    connection: sa.Connection, token: str, wanted: Mapping[str, int], now: float, known: range
) -> dict[str, StoredSession]:
    """Gives each new or expired session the revision wanted for it, and locks them all."""
    new = {revision: StoredSession(revision, now, now, None) for revision in set(wanted.values())}
    fresh = {session: new[wanted[session]] for session in sorted(wanted)}
    # One statement takes every lock, in sorted order, so that two batches cannot deadlock.
    rows = [(token, session, *held) for session, held in fresh.items()]
    if bulk.insert_or_lock(connection, sessions, rows) == len(rows):
        return fresh
    found = {key[1]: held for key, held in find(connection, [row[:2] for row in rows]).items()}
    changed = {}
    for session, held in found.items():
        # Another node may know a newer revision than this one does.
        if not held.is_live(now, range(known.start, max(known.stop, held.revision + 1))):
            changed[session] = fresh[session]
        elif now - held.seen_at > TOUCH_S:
            changed[session] = held._replace(seen_at=now)
    save(connection, token, changed)
    return found | changed


def save(connection: sa.Connection, token: str, stored: Mapping[str, StoredSession]) -> None:
    bulk.put(connection, sessions, [(token, session, *held) for session, held in stored.items()])
