"""Backs up and restores the database.

A backup is always a SQLite file, so the migrations that upgrade a database also upgrade a backup.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.migrations import check_known
from skillramp.catalog.store.tables import audit, catalog, metadata
from skillramp.core.errors import Refused, SkillrampError

_APPLICATION_ID = b"SKRB"  # in SQLite's header; it tells a backup from a live database
_APPLICATION_ID_OFFSET = 68
_BATCH = 500


def back_up(store: Store, file: Path) -> dict[str, int]:
    """Writes `file` atomically, and returns the number of rows in each table."""
    if not file.parent.is_dir():
        raise SkillrampError(f"{file.parent} is not a folder")
    if file.exists() and file.stat().st_size and not _is_backup(file):
        raise Refused(f"{file} exists and is not a backup, so it stays: choose another name")
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=file.parent) as temporary:
        draft = Path(temporary, "backup")
        with closing(Store.at(draft)) as copy:
            counts = _copy(store, copy)
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")  # one file, and read-only media work
            connection.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        draft.chmod(0o600)  # it holds the key that signs the site's cookies
        draft.replace(file)
    return counts


def restore(file: Path, store: Store) -> dict[str, int]:
    """Copies a backup into an empty database, in one transaction."""
    with tempfile.TemporaryDirectory(prefix="skillramp-restore-") as temporary:
        # Migrations work on a copy, so that the backup stays as it was.
        draft = Path(temporary, "backup")
        _check_and_copy(file, draft)
        with closing(Store.at(draft)) as copy:
            return _copy(copy, store)


def _is_backup(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(_APPLICATION_ID_OFFSET)
        return stream.read(len(_APPLICATION_ID)) == _APPLICATION_ID


def _check_and_copy(file: Path, draft: Path) -> None:
    if not file.is_file():
        raise SkillrampError(f"{file} is not a file")
    try:
        with (
            closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(draft)) as copy,
        ):
            source.execute("SELECT secret FROM catalog")
            for (version,) in source.execute("SELECT version_num FROM alembic_version"):
                check_known(version, str(file))
            (verdict,) = source.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            source.backup(copy)
    except sqlite3.DatabaseError as error:
        raise SkillrampError(f"{file} is damaged, or is not a backup: {error}") from None


def _copy(source: Store, target: Store) -> dict[str, int]:
    counts = dict.fromkeys(metadata.tables, 0)
    with source.read_together() as reader, target.write() as writer:
        revision = writer.scalar(sa.select(catalog.c.revision).with_for_update())
        if revision or writer.scalar(sa.select(audit.c.id).limit(1)):
            raise Refused(
                "the database is not empty, and nothing was changed: "
                "set SKILLRAMP_DB to a new database, and restore before the first serve or sync"
            )
        writer.execute(catalog.delete())
        for table in metadata.sorted_tables:
            # An archive may be megabytes, and most other rows are a hundred bytes.
            batch = 10 if "bytes" in table.columns else _BATCH
            found = reader.execute(sa.select(table).execution_options(yield_per=batch))
            for some in found.mappings().partitions():
                writer.execute(table.insert(), [dict(row) for row in some])
                counts[table.name] += len(some)
        writer.execute(catalog.update().values(leader=None, lease_until=0))
    return counts
