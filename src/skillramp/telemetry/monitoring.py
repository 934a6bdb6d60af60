"""The queries behind the Prometheus metrics."""

import sqlalchemy as sa

from skillramp.store.database import Store
from skillramp.store.tables import audit, totals


def call_counts(store: Store) -> list[sa.Row[str, str, str, int]]:
    """Returns the number of calls for each skill, version and outcome."""
    columns = (totals.c.skill, totals.c.version, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).filter_by(metric="outcome")
    with store.read() as connection:
        return list(connection.execute(query.group_by(*columns)))


def unannounced_changes(store: Store, last_announced: int) -> int:
    waiting = (audit.c.id > last_announced, audit.c.state.is_not(None))
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).where(*waiting)) or 0
