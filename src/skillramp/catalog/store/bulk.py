"""Reads and writes many rows at once, in the fastest way that each database offers.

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
Values = tuple[Any, ...]
# A row is a mapping by column name or, quicker, a tuple of all the table's columns in their order.
Rows = Sequence[Mapping[str, Any]] | Sequence[Values]
OnConflict = Literal["fail", "skip", "lock", "overwrite", "add"]
_Writer = Callable[[sa.Connection, Sequence[Values]], sa.CursorResult[Any]]

_ARRAY = "jsonb_array_elements(CAST(:{} AS jsonb)) AS given"
_encode = msgspec.json.Encoder().encode


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Splits items into lists that are short enough for `IN (...)`."""
    whole = list(items)
    return (whole[start : start + size] for start in range(0, len(whole), size))


def find(connection: sa.Connection, table: sa.Table, keys: Sequence[Values]) -> Sequence[Any]:
    """Returns the rows whose primary key starts with one of `keys`, which must all differ."""
    if not keys:
        return ()
    query = _lookup(table, len(keys[0]), connection.dialect.name == "sqlite")
    return connection.execute(query, {"keys": _encode(keys).decode()}).all()


def insert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    _write(connection, table, rows, "fail")


def insert_missing(connection: sa.Connection, table: sa.Table, rows: Rows) -> int:
    """Inserts the rows whose primary key is new, and returns how many there were."""
    return _write(connection, table, rows, "skip")


def insert_or_lock(connection: sa.Connection, table: sa.Table, rows: Rows) -> int:
    """Does what `insert_missing` does, and also locks the rows that exist, in the given order."""
    return _write(connection, table, rows, "lock")


def put(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Inserts each row, or overwrites the one with its primary key."""
    _write(connection, table, rows, "overwrite")


def add(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Adds each row's other columns to those of the row with its primary key."""
    _write(connection, table, rows, "add")


def add_counts(connection: sa.Connection, table: sa.Table, counts: Mapping[Any, int]) -> None:
    """Adds `counts` to rows by primary key, in sorted order so that writers cannot deadlock."""
    add(connection, table, [(*key, counts[key]) for key in sorted(counts) if counts[key]])


def _write(connection: sa.Connection, table: sa.Table, rows: Any, conflict: OnConflict) -> int:
    if not rows:
        return 0
    given = None if isinstance(rows[0], tuple) else frozenset(rows[0])
    names, nested, write = _prepare(table, given, conflict, connection.dialect.name == "sqlite")
    if given:
        rows = list(map(itemgetter(*names), rows))
    if nested:
        columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
        for index in nested:
            columns[index] = [v if v is None else _encode(v).decode() for v in columns[index]]
        rows = list(zip(*columns, strict=True))
    return write(connection, rows).rowcount


@lru_cache(64)
def _prepare(
    table: sa.Table, given: frozenset[str] | None, conflict: OnConflict, is_sqlite: bool
) -> tuple[list[str], list[int], _Writer]:
    """Returns the names of the columns to write, the positions of the JSON ones, and a writer."""
    columns = [column for column in table.columns if given is None or column.name in given]
    nested = [index for index, column in enumerate(columns) if isinstance(column.type, sa.JSON)]
    names = [column.name for column in columns]
    assert given is None or len(given) == len(names), f"{table.name} lacks some of {given}"
    return names, nested, (_for_sqlite if is_sqlite else _for_postgresql)(table, names, conflict)


def _for_sqlite(table: sa.Table, names: list[str], conflict: OnConflict) -> _Writer:
    """Returns a writer that uses the driver's `executemany`."""
    statement = _on_conflict(sqlite.insert(table), table, names, conflict)
    text = str(statement.compile(dialect=sqlite.dialect(), column_keys=names))
    return lambda connection, rows: connection.exec_driver_sql(text, rows)


def _for_postgresql(table: sa.Table, names: list[str], conflict: OnConflict) -> _Writer:
    """Returns a writer that sends all rows as one JSON parameter."""
    values = (sa.text(_item(table.c[name], n)) for n, name in enumerate(names))
    given: sa.Select[Any] = sa.select(*values).select_from(sa.text(_ARRAY.format("rows")))
    filled = _on_conflict(
        postgresql.insert(table).from_select(names, given), table, names, conflict
    )
    statement = filled.execution_options(preserve_rowcount=True)
    return lambda connection, rows: connection.execute(statement, {"rows": _encode(rows).decode()})


def _item(column: sa.Column[Any], index: int) -> str:
    """Returns PostgreSQL's SQL for an item of the JSON array `given`, in the column's type."""
    if isinstance(column.type, sa.LargeBinary):
        return f"decode(given ->> {index}, 'base64')"
    return f"CAST(given ->> {index} AS {column.type.compile(postgresql.dialect())})"  # type: ignore[no-untyped-call]


@lru_cache(16)
def _lookup(table: sa.Table, width: int, is_sqlite: bool) -> sa.TextualSelect:
    """Returns a query that makes one index lookup for each key, whatever the statistics say."""
    key = list(enumerate(table.primary_key.columns))[:width]
    columns = ", ".join(f'found."{column.name}"' for column in table.columns)
    if is_sqlite:
        match = " AND ".join(f"found.{c.name} = json_extract(k.value, '$[{n}]')" for n, c in key)
        source = f"json_each(:keys) AS k CROSS JOIN {table.name} AS found ON {match}"
    else:
        match = " AND ".join(f"{column.name} = {_item(column, n)}" for n, column in key)
        each = f"SELECT * FROM {table.name} WHERE {match} OFFSET 0"  # OFFSET prevents a hash join
        source = f"{_ARRAY.format('keys')}, LATERAL ({each}) AS found"
    return sa.text(f"SELECT {columns} FROM {source}").columns(*table.columns)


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
    # PostgreSQL locks a conflicting row even if the condition then leaves it unchanged.
    where = sa.false() if conflict == "lock" else None
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=values, where=where)
