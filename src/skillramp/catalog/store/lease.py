"""Elects the node that syncs and runs the controller. `editing(leader=...)` checks it."""

import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import catalog, events

LEASE_S = 9
SILENT_S = 30  # a controller that has finished no tick for this long has stopped


def hold(store: Store, node: str, *, seize: bool = False) -> bool:
    """Takes or renews the lease where it can, and returns whether `node` has it."""
    with store.read() as connection:
        leader, until = connection.execute(sa.select(catalog.c.leader, catalog.c.lease_until)).one()
    left = until - store.clock()
    if not seize and left > (LEASE_S * 2 / 3 if leader == node else 0):
        return bool(leader == node)
    with store.write() as connection:
        now = store.clock()
        take = catalog.update().values(leader=node, lease_until=now + LEASE_S)
        if not seize:
            take = take.where((catalog.c.leader == node) | (catalog.c.lease_until <= now))
        return connection.execute(take).rowcount == 1


def last_tick(store: Store) -> float | None:
    """Returns when a controller last worked. Before its first tick, the newest event stands in."""
    newest_event = sa.select(sa.func.max(events.c.at)).scalar_subquery()
    with store.read() as connection:
        at: float | None = connection.scalar(
            sa.select(sa.func.coalesce(catalog.c.ticked_at, newest_event))
        )
    return at


def record_tick(store: Store) -> None:
    """Notes in the database that the controller works, for every node and command to see."""
    with store.write() as connection:
        connection.execute(catalog.update().values(ticked_at=store.clock()))


def silent_for_s(ticked_at: float | None, now: float) -> float | None:
    """Returns how long ago the controller last worked, or None unless it has stopped."""
    return now - ticked_at if ticked_at and now - ticked_at > SILENT_S else None


def release(store: Store, node: str) -> None:
    with store.write() as connection:
        connection.execute(catalog.update().where(catalog.c.leader == node).values(lease_until=0))
