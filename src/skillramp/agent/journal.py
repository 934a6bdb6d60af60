"""The file to which a process appends each event as it happens, so that a kill loses none.

It has one event on each line, as JSON. A later line with the same id replaces the earlier one, and
a line with nothing but an id withdraws it. The writer holds a lock on the file, which the system
releases however the process ends. So a journal that can be locked is for others to send.
"""

import os
import sys
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path

import msgspec

from skillramp.agent.cache import flock

# Where no lock can tell, a journal is abandoned after this long. A live one lasts for seconds.
ABANDONED_S = 3600


class _Line(msgspec.Struct, omit_defaults=True):
    id: str
    type: str | None = None


_decode = msgspec.json.Decoder(_Line).decode


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._path = folder / f"{time.time_ns():020}-{os.urandom(12).hex()}.jsonl"
        self._file = FileIO(self._path, "a", opener=lambda path, how: os.open(path, how, 0o600))
        with suppress(OSError):
            flock(self._file.fileno(), exclusive=True, wait=False)

    def append(self, line: bytes) -> None:
        # The line break comes first, so that a line which was cut short spoils no later one.
        if self._file.write(b"\n" + line) != len(line) + 1:
            raise OSError(f"{self._path} has no room")

    def delete(self) -> None:
        with suppress(OSError):
            try:
                self._path.unlink()  # First, so that nobody takes the file for abandoned.
            except PermissionError:  # Windows cannot delete a file that is open.
                self._file.close()
                self._path.unlink()
        self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def withdrawal(event_id: str) -> bytes:
    return msgspec.json.encode(_Line(event_id))


def abandoned_events(path: Path) -> list[bytes] | None:
    """Returns a journal's events in their order, or None if its writer may still be running."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        # An empty journal may be one that its writer is about to lock.
        is_locked = _is_locked(file.fileno()) if status.st_size else None
        if is_locked or (is_locked is None and time.time() - status.st_mtime < ABANDONED_S):
            return None
        lines = file.read().split(b"\n")
    if not path.exists():  # Its writer has replaced it meanwhile.
        return None
    events: dict[str, bytes] = {}
    for line in lines:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # A kill or a full disk cut it.
            if (found := _decode(line)).type:
                events[found.id] = line
            else:
                events.pop(found.id, None)
    return list(events.values())


def _is_locked(descriptor: int) -> bool | None:
    """Returns None if this system, or this file system, has no locks."""
    try:
        flock(descriptor, exclusive=False, wait=False)
    except OSError as error:
        return True if isinstance(error, BlockingIOError) else None
    return None if sys.platform == "win32" else False
