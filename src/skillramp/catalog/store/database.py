"""Connects to SQLite or PostgreSQL, for single reads, consistent reads and writes.

SQLite would go on writing to the deleted file, and all of it would be lost at the next restart.
"""

import contextlib
import math
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import sqlalchemy as sa
from sqlalchemy import exc

from skillramp.catalog.store import migrations
from skillramp.catalog.store.write_queue import Blocked, WriteQueue
from skillramp.core import limits
from skillramp.core.errors import SkillrampError

STATE_FOLDER = ".skillramp"


def state_folder(root: Path) -> Path:
    folder = root / STATE_FOLDER
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = (path, Path(f"{path}-wal"))
        # While this stays open, the data can still be read, and no new file gets the same inode.
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.execute("PRAGMA schema_version").fetchall()
        self._identity = self._identify()
        self._lock = threading.Lock()
        self._error: str | None = None

    def close(self) -> None:
        self._connection.close()

    def problem(self) -> str | None:
        """Returns what happened and what to do if the file is gone, after saving its data once."""
        if self._error is None and self._identify() == self._identity:
            return None
        with self._lock:
            self._error = self._error or f"its file was deleted or replaced; {self._rescue()}"
        return self._error

    def _identify(self) -> list[int | None]:
        return [_inode(file) for file in self._files]

    def _rescue(self) -> str:
        """Saves the data, in its old place if that is empty, and returns what to do next."""
        path = self._path
        copy = path.with_name(f"rescued-{time.time():.0f}-{os.getpid()}.db")
        try:
            if path.parent.name == STATE_FOLDER:
                state_folder(path.parent.parent)
            copy.touch(0o600)
            with contextlib.closing(sqlite3.connect(copy)) as target:
                self._connection.backup(target)
        except (OSError, sqlite3.Error) as error:
            return f"its data could not be saved ({error}), so restore a backup"
        with contextlib.suppress(OSError):
            if not any(map(Path.exists, self._files)):
                Path(f"{path}-shm").unlink(missing_ok=True)
                os.link(copy, path)  # unlike a rename, it never overwrites a new database
                copy.unlink()
                return f"its data is back in {path}, so restart the server"
        return f"its data is saved in {copy}: stop the server, then restore that file"


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None


DATABASE_FILE = "catalog.db"
# After a failed write. The leader writes more often than this, so a lasting fault shows throughout.
FAILING_FOR_S = 4

_GRANT = "The role needs USAGE and CREATE on the schema, and must own skillramp's tables."
# By PostgreSQL's error code.
_SETUP_ADVICE = {
    "42501": _GRANT,  # insufficient privilege
    "3F000": _GRANT,  # the role may use no schema
    "22P05": "Restore a backup into a database with the encoding UTF8.",
}


class Unavailable(SkillrampError):
    """The database did not answer, or could not write. The API answers 503."""


class Store:
    """The catalog's database. Every stored timestamp comes from `clock`."""

    def __init__(self, url: str | sa.URL, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._engine = _engine(url)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        self._write_failed_at = -math.inf  # by `clock`
        self._queue = WriteQueue(one_at_a_time=self.is_sqlite)
        self._file: SqliteFile | None = None
        with self.read(timeout_s=math.inf) as connection:
            migrations.upgrade(connection)
            if self.is_sqlite:
                self._file = SqliteFile(Path(str(self._engine.url.database)).resolve())

    @classmethod
    def of(cls, root: Path, clock: Callable[[], float] = time.time) -> Self:
        """Opens the database that SKILLRAMP_DB names, or else this marketplace's own."""
        if url := os.environ.get("SKILLRAMP_DB"):
            return cls(url, clock)
        return cls.at(state_folder(root) / DATABASE_FILE, clock)

    @classmethod
    def at(cls, file: Path, clock: Callable[[], float] = time.time) -> Self:
        return cls(sa.URL.create("sqlite", database=str(file)), clock)

    @property
    def takes_writes(self) -> bool:
        """Whether no write has failed in the last few seconds."""
        return self.clock() - self._write_failed_at >= FAILING_FOR_S

    def close(self) -> None:
        self._engine.dispose()
        if self._file:
            self._file.close()
            self._file = None

    @contextlib.contextmanager
    def read(self, *, timeout_s: float = limits.DATABASE_STATEMENT_S) -> Iterator[sa.Connection]:
        """Yields a connection without a transaction. PostgreSQL gets `timeout_s` a statement."""
        self._check_file()
        try:
            with self._engine.connect() as connection:
                if not self.is_sqlite:
                    connection.connection.driver_connection.timeout_s = timeout_s  # type: ignore[union-attr]
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            from_driver = getattr(error, "orig", error)
            cause = str(from_driver).partition("\n")[0]
            if advice := _SETUP_ADVICE.get(getattr(from_driver, "sqlstate", "")):
                raise Unavailable(f"the database is not set up right: {cause}. {advice}") from error
            if isinstance(error, exc.IntegrityError | exc.ProgrammingError | exc.DataError):
                raise
            raise Unavailable(f"the database is unavailable: {cause}") from error

    @contextlib.contextmanager
    def read_together(self) -> Iterator[sa.Connection]:
        """Yields a connection whose statements all read the same snapshot."""
        with self.read() as connection:
            self._begin(connection, sqlite="", postgresql="ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextlib.contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yields a transaction that is committed to disk when the block ends."""
        with self._turn_to_write(), self.read() as connection:
            self._begin(connection, sqlite="IMMEDIATE", postgresql="")
            yield connection
            connection.commit()
            self._check_file()

    def _begin(self, connection: sa.Connection, *, sqlite: str, postgresql: str) -> None:
        settings = (
            # A node that freezes in mid-transaction would otherwise hold its locks forever.
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; "
            f"SET LOCAL lock_timeout = '{limits.DATABASE_LOCK_S}s'"
        )
        mode = sqlite if self.is_sqlite else f"{postgresql}; {settings}"
        connection.exec_driver_sql(f"BEGIN {mode}")

    @contextlib.contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        try:
            with self._queue.turn():
                try:
                    yield
                except Unavailable:
                    self._queue.record_failure()
                    self._write_failed_at = self.clock()
                    raise
        except Blocked as error:
            self._write_failed_at = self.clock()
            raise Unavailable(f"the database is unavailable: {error}") from error

    def _check_file(self) -> None:
        if self._file and (problem := self._file.problem()):
            raise Unavailable(f"the database is unavailable: {problem}") from FileNotFoundError()


def _engine(text: str | sa.URL) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    options: dict[str, Any]
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
        # Without a client encoding, a SQL_ASCII database returns bytes in place of text.
        options = {"connect_timeout": 3, "client_encoding": "utf8"}
        # A pooler such as PgBouncer lends each transaction any of its connections. So nothing may
        # be left on one: no prepared statement, and no setting.
        options["prepare_threshold"] = None
        settings = []
    elif url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        options = {"timeout": limits.DATABASE_LOCK_S}
        # Batches of events rewrite the same pages, and a longer log checkpoints them less often.
        settings = ["PRAGMA wal_autocheckpoint = 10000", "PRAGMA cache_size = -16000"]
    else:
        raise SkillrampError("SKILLRAMP_DB must be sqlite:///FILE or postgresql://USER@HOST/NAME")
    try:
        engine = sa.create_engine(
            url,
            connect_args=options,
            # `Store` begins its transactions itself, so that a lone read costs one round trip.
            isolation_level="AUTOCOMMIT",
            pool_size=8,
            pool_use_lifo=True,  # the connection that was used last has the warmest cache
            pool_timeout=limits.DATABASE_LOCK_S,
            hide_parameters=True,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
    except ImportError:
        raise SkillrampError("PostgreSQL needs skillramp's `postgres` extra") from None
    if engine.dialect.name == "postgresql":
        from skillramp.catalog.store.postgres import TimedConnection

        sa.event.listen(
            engine, "do_connect", lambda _, __, a, kw: TimedConnection.connect(*a, **kw)
        )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for setting in settings:
            connection.execute(setting)

    return engine
