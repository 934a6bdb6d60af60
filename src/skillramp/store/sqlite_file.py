"""Notices when the SQLite file is deleted or replaced while it is open, as by `git clean -xdf`.

SQLite would go on writing to the deleted file, and all of it would be lost at the next restart.
"""

import contextlib
import os
import sqlite3
import threading
import time
from pathlib import Path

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
