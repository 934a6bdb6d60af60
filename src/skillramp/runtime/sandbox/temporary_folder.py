"""A worker's temporary folder, and the removal of those that a killed host left behind."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "skillramp-"
_MARKER = ".locked"


class TemporaryFolder:
    """The folder is locked while it is in use. The kernel unlocks it however its owner ends."""

    def __init__(self) -> None:
        _remove_abandoned(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._descriptor = os.open(self.path, os.O_RDONLY)
        # On a file system without locks, the folder has no marker and is never taken for abandoned.
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            (self.path / _MARKER).touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._descriptor)


@cache
def _remove_abandoned(parent: str) -> None:
    """Removes this user's folders that no process has locked. It runs once in a process."""
    for folder in Path(parent).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / _MARKER).exists():
                descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)
