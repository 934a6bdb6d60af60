"""Brings a database up to this release. Alembic is imported only if a migration is due."""

import contextlib
from pathlib import Path

import sqlalchemy as sa

from skillramp.core.errors import SkillrampError

HEAD = "0004"
_ADVISORY_LOCK = int.from_bytes(b"skillram")


def upgrade(connection: sa.Connection) -> None:
    if (version := _version(connection)) == HEAD:
        return
    if version is None and connection.dialect.name == "postgresql":
        _check_encoding(connection)
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    # Nodes that start together take turns, and all but the first find nothing left to do.
    with contextlib.ExitStack() as turn:
        if connection.dialect.name == "sqlite":
            turn.enter_context(FileLock(f"{connection.engine.url.database}.lock"))
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        command.upgrade(config, HEAD)
        connection.commit()


def check_known(version: str, what: str) -> None:
    if version > HEAD:
        raise SkillrampError(
            f"{what} was written by a newer skillramp: its format is {version}, and this release "
            f"reads up to {HEAD}. Upgrade skillramp. Nothing was changed."
        )


def _check_encoding(connection: sa.Connection) -> None:
    """Refuses a new database that could not store every text. SQL_ASCII stores any bytes."""
    encoding = connection.scalar(sa.text("SHOW server_encoding"))
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise SkillrampError(
            f"the database cannot store every language, because its encoding is {encoding}: "
            "create it with ENCODING 'UTF8' TEMPLATE template0"
        )


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    check_known(version or HEAD, "the database")
    return version
