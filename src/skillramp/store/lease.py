"""Elects the node that syncs and runs the controller. `editing(leader=...)` checks it."""

import sqlalchemy as sa

from skillramp.store.database import Store
from skillramp.store.tables import catalog

LEASE_S = 9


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


def release(store: Store, node: str) -> None:
    with store.write() as connection:
        connection.execute(catalog.update().where(catalog.c.leader == node).values(lease_until=0))
