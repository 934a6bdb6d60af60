"""Writes many rows at once, in the fastest way that each database offers.

SQLAlchemy's handling of each parameter would cost several times the database's own work.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]
OnConflict = Literal["fail", "skip", "overwrite", "add"]
_Writer = Callable[[sa.Connection, Rows], sa.CursorResult[Any]]


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Splits items into lists that are short enough for `IN (...)`."""
    whole = list(items)
    return (whole[start : start + size] for start in range(0, len(whole), size))


def insert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    _write(connection, table, rows, "fail")


def insert_missing(connection: sa.Connection, table: sa.Table, rows: Rows) -> int:
    """Inserts the rows whose primary key is new, and returns how many there were."""
    return _write(connection, table, rows, "skip")


def put(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Inserts each row, or overwrites the one with its primary key."""
    _write(connection, table, rows, "overwrite")


def add(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Adds each row's other columns to those of the row with its primary key."""
    _write(connection, table, rows, "add")


def add_counts(connection: sa.Connection, table: sa.Table, counts: Mapping[Any, int]) -> None:
    """Adds `counts` to rows by primary key, in sorted order so that writers cannot deadlock."""
    names = (*table.primary_key.columns.keys(), "count")
    rows = [dict(zip(names, (*key, n), strict=True)) for key, n in sorted(counts.items()) if n]
    _write(connection, table, rows, "add")


def _write(connection: sa.Connection, table: sa.Table, rows: Rows, conflict: OnConflict) -> int:
    if not rows:
        return 0
    names = tuple(rows[0])
    if nested := [name for name in names if isinstance(table.c[name].type, sa.JSON)]:
        rows = [{**row, **{name: _json(row[name]) for name in nested}} for row in rows]
    prepare = _for_sqlite if connection.dialect.name == "sqlite" else _for_postgresql
    return prepare(table, names, conflict)(connection, rows).rowcount


def _json(value: Any) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


@lru_cache(64)
def _for_sqlite(table: sa.Table, names: tuple[str, ...], conflict: OnConflict) -> _Writer:
    """Returns a writer that uses the driver's `executemany`."""
    statement = _on_conflict(sqlite.insert(table), table, names, conflict)
    compiled = statement.compile(dialect=sqlite.dialect(), column_keys=names)
    text, values = str(compiled), itemgetter(*compiled.positiontup)
    return lambda connection, rows: connection.exec_driver_sql(text, list(map(values, rows)))


@lru_cache(64)
def _for_postgresql(table: sa.Table, names: tuple[str, ...], conflict: OnConflict) -> _Writer:
    """Returns a writer that sends all rows as one JSON parameter."""
    columns = [table.c[name] for name in names]
    as_text = (sa.JSON, sa.LargeBinary)
    typed = (sa.column(c.name, sa.Text if isinstance(c.type, as_text) else c.type) for c in columns)
    records = sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON))
    given = records.table_valued(*typed).render_derived(with_types=True)
    values = (
        sa.func.decode(given.c[c.name], "base64")
        if isinstance(c.type, sa.LargeBinary)
        else sa.cast(given.c[c.name], c.type)
        for c in columns
    )
    filled = postgresql.insert(table).from_select(names, sa.select(*values))
    statement = _on_conflict(filled, table, names, conflict).execution_options(
        preserve_rowcount=True
    )
    return lambda connection, rows: connection.execute(statement, {"rows": _json(rows)})


def _on_conflict(insert: Any, table: sa.Table, names: Iterable[str], conflict: OnConflict) -> Any:
    """Adds the ON CONFLICT clause, which is the same in both databases."""
    if conflict == "fail":
        return insert
    if conflict == "skip":
        return insert.on_conflict_do_nothing()
    values = {
        name: table.c[name] + insert.excluded[name] if conflict == "add" else insert.excluded[name]
        for name in names
        if name not in table.primary_key.columns
    }
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)
