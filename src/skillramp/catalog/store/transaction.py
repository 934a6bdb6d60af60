"""A change of state: one locked transaction, with its audit entries and at most one revision."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import audit, catalog, revisions
from skillramp.core.audit import LogEntry
from skillramp.core.errors import Refused


class NotLeader(Refused):
    """The lease has passed to another node."""


@dataclass
class Edit:
    connection: sa.Connection
    catalog: sa.Row[Any]  # as it was when the lock was taken
    actor: str
    now: float
    entries: list[LogEntry] = field(default_factory=list)
    updates: dict[str, Any] = field(default_factory=dict)  # to the catalog's row

    def new_revision(self) -> int:
        """Makes this edit a new revision, and returns the revision's number."""
        number: int = self.updates.setdefault("revision", self.catalog.revision + 1)
        return number


@contextlib.contextmanager
def editing(store: Store, actor: str, *, leader: str | None = None) -> Iterator[Edit]:
    """Locks the catalog and yields an edit. With `leader`, that node must hold the lease."""
    with store.write() as connection:
        row = connection.execute(sa.select(catalog).with_for_update()).one()
        edit = Edit(connection, row, actor, store.clock())
        if leader and (row.leader != leader or row.lease_until <= edit.now):
            raise NotLeader("this node no longer holds the lease")
        yield edit
        if "revision" in edit.updates:
            # Random, so that a restored database never gives an old id a new meaning.
            revision = {"number": edit.new_revision(), "id": secrets.token_hex(8), "at": edit.now}
            bulk.insert(connection, revisions, [revision])
        if edit.updates:
            connection.execute(catalog.update().values(edit.updates))
        if edit.entries:
            stamp = {"at": edit.now, "actor": actor}
            numbered = enumerate(edit.entries, next_id(connection, audit))
            bulk.insert(connection, audit, [e.row() | stamp | {"id": n} for n, e in numbered])


def next_id(connection: sa.Connection, table: sa.Table) -> int:
    """Returns the next id. Under the lock, ids follow commit order, unlike those of a sequence."""
    return (connection.scalar(sa.select(sa.func.max(table.c.id))) or 0) + 1


def last_entry(connection: sa.Connection) -> int:
    """Returns the id of the audit log's latest entry, or 0."""
    return next_id(connection, audit) - 1


def history(
    connection: sa.Connection,
    skill: str | None = None,
    *,
    before: int | None = None,
    after: int = 0,
    most: int | None = 50,
) -> list[dict[str, Any]]:
    """Returns audit entries, newest first."""
    query = sa.select(audit).order_by(audit.c.id.desc()).limit(most)
    if skill:
        query = query.where(audit.c.skill == skill)
    if before:
        query = query.where(audit.c.id < before)
    if after > 0:
        query = query.where(audit.c.id > min(after, 2**31 - 1))
    return [{str(k): v for k, v in row.items()} for row in connection.execute(query).mappings()]
