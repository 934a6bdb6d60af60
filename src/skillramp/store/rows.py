"""Writes of many rows, in the one upsert syntax that both databases share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """For `IN (...)`, which takes only so many values."""
    whole = list(items)
    return (whole[start : start + size] for start in range(0, len(whole), size))


def insert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def insert_missing(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, ()), rows)


def put(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Inserts each row, or overwrites the one with its primary key."""
    if rows:
        columns = tuple(name for name in rows[0] if name not in table.primary_key.columns)
        connection.execute(_upsert(connection.dialect.name, table, columns), rows)


def add_counts(connection: sa.Connection, table: sa.Table, counts: Mapping[Any, int]) -> None:
    """`counts` is by primary key. Sorted, so that two writers never wait for each other's rows."""
    names = (*table.primary_key.columns.keys(), "count")
    rows = [dict(zip(names, (*key, n), strict=True)) for key, n in sorted(counts.items()) if n]
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, ("count",), add=True), rows)


@cache
def _upsert(dialect: str, table: sa.Table, columns: tuple[str, ...], add: bool = False) -> Any:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not columns:
        return statement.on_conflict_do_nothing()
    new = statement.excluded
    values = {name: table.c[name] + new[name] if add else new[name] for name in columns}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=values)
