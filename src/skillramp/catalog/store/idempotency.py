"""The idempotency keys that hosts have claimed for writes.

A claim has a row for each team of its token, so that it binds every token which shares one.
"""

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import idempotency_keys as keys
from skillramp.core.protocol.idempotency import KeyClaim, KeyEnding, KeyState
from skillramp.core.snapshot import Caller


def claim(store: Store, caller: Caller, wanted: KeyClaim) -> KeyState:
    """Grants a free key. Asked again by the same holder, it gives the same answer."""
    teams = _teams(caller)
    of_others = sa.select(keys).where(
        keys.c.key == wanted.key, keys.c.team.in_(teams), keys.c.holder != wanted.holder
    )
    with store.read() as connection:  # so that hosts which wait for a call take no write lock
        first = connection.execute(of_others).first()
    if first is None:
        now = store.clock()
        rows = [(wanted.key, team, wanted.holder, wanted.checksum, now, None) for team in teams]
        with store.write() as connection:
            bulk.insert_or_lock(connection, keys, rows)
            if (first := connection.execute(of_others).first()) is None:
                return KeyState("granted")
            connection.execute(keys.delete().filter_by(key=wanted.key, holder=wanted.holder))
    if first.checksum != wanted.checksum:
        return KeyState("other_parameters")
    age_s = max(0, store.clock() - first.claimed_at)
    return KeyState("ended" if first.ended else "running", age_s, first.ended)


def end(store: Store, ending: KeyEnding) -> bool:
    """Records how a call ended, or frees its key. Only the host that claimed it knows `holder`."""
    change = keys.update().values(ended=ending.ended) if ending.ended else keys.delete()
    held = change.filter_by(key=ending.key, holder=ending.holder, ended=None)
    with store.write() as connection:
        return bool(connection.execute(held).rowcount)


def _teams(caller: Caller) -> list[str]:
    """They are sorted, so that two claims take their locks in the same order."""
    return sorted({f"team {team}" for team in caller.teams}) or [f"token {caller.name}"]
