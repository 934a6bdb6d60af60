"""Connects to SQLite or PostgreSQL, for single reads, consistent reads and writes."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import sqlalchemy as sa
from sqlalchemy import exc

from skillramp.errors import SkillrampError
from skillramp.store import migrations

STATE_FOLDER = ".skillramp"
DATABASE_FILE = "catalog.db"
WAIT_S = 10

_ON_CONNECT = {
    # A node that freezes in mid-transaction would otherwise hold its locks forever.
    "postgresql": f"SET idle_in_transaction_session_timeout = '{WAIT_S}s'",
    # Batches of events rewrite the same pages, and a longer log checkpoints them less often.
    "sqlite": "PRAGMA wal_autocheckpoint = 10000",
}


class Unavailable(SkillrampError):
    """The database did not answer, or could not write. The API answers 503."""


class Store:
    """The catalog's database. Every stored timestamp comes from `clock`."""

    def __init__(self, url: str | sa.URL, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._engine = _engine(url)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite's own wait for a writer sleeps in long steps; threads queue here instead.
        self._writer = threading.Lock() if self.is_sqlite else contextlib.nullcontext()
        with self.read() as connection:
            migrations.upgrade(connection)

    @classmethod
    def of(cls, root: Path) -> Self:
        """Opens the database that SKILLRAMP_DB names, or else this marketplace's own."""
        if url := os.environ.get("SKILLRAMP_DB"):
            return cls(url)
        return cls.at(state_folder(root) / DATABASE_FILE)

    @classmethod
    def at(cls, file: Path) -> Self:
        return cls(sa.URL.create("sqlite", database=str(file)))

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yields a connection without a transaction."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(f"the database is unavailable: {cause}") from error

    @contextlib.contextmanager
    def read_together(self) -> Iterator[sa.Connection]:
        """Yields a connection whose statements all read the same snapshot."""
        with self.read() as connection:
            isolation = "" if self.is_sqlite else " ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(f"BEGIN{isolation}")
            yield connection

    @contextlib.contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yields a transaction that is committed to disk when the block ends."""
        with self._writer, self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection
            connection.commit()


def state_folder(root: Path) -> Path:
    folder = root / STATE_FOLDER
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def _engine(text: str | sa.URL) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    options: dict[str, Any]
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
        options = {"connect_timeout": 3}
    elif url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        options = {"timeout": WAIT_S}
    else:
        raise SkillrampError("SKILLRAMP_DB must be sqlite:///FILE or postgresql://USER@HOST/NAME")
    try:
        engine = sa.create_engine(
            url,
            connect_args=options,
            # `Store` begins its transactions itself, so that a lone read costs one round trip.
            isolation_level="AUTOCOMMIT",
            pool_size=8,
            pool_timeout=WAIT_S,
            hide_parameters=True,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
    except ImportError:
        raise SkillrampError("PostgreSQL needs skillramp's `postgres` extra") from None
    setting = _ON_CONNECT[engine.dialect.name]
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute(setting))
    return engine
