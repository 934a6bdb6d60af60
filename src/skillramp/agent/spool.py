"""Keeps events on disk until the catalog has accepted them.

An event goes to this process's journal at once. Every few seconds the latest events become a batch,
in a file of its own, and the journal begins anew. Any process sends the folder's batches, and the
journals of processes that were killed.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import msgspec

from skillramp.agent import journal
from skillramp.agent.cache import write_atomically
from skillramp.agent.http import Api, Busy, Unreachable, encode
from skillramp.agent.journal import Journal
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, Refused, SkillrampError
from skillramp.core.protocol.events import Event, RawBatch, Receipt

log = logging.getLogger("skillramp")

BATCH_BYTES = 3 << 20

# Completes an event just before its batch is written, with what has been learned since it happened.
Finish = Callable[[], None]


class _Pending(msgspec.Struct):
    line: bytes
    event: Event
    finish: Finish | None

    def finished(self) -> bytes:
        if self.finish is None:
            return self.line
        try:
            self.finish()
            return encode(self.event)
        except Exception:  # Raised again and again, it would block all later events.
            log.exception("an event could not be completed, and is sent as it was")
            return self.line


class Spool:
    """Processes may share a folder: an event keeps its id, so one sent twice counts once.

    A batch that cannot be written waits in memory, under the name that its file would have had.
    """

    def __init__(self, folder: Path, api: Api) -> None:
        self._folder, self._api = folder, api
        self._closed = self._has_warned = False
        self._skipped: set[str] = set()  # Files that this process cannot read or delete.
        self._ignored_fields: set[str] = set()
        self._journal: Journal | None = None
        self._busy_until = 0.0  # The catalog has asked for no events before then.
        self.dropped_batches = 0
        self._start_empty()
        _spools.add(self)

    def _start_empty(self) -> None:
        """Leaves to the parent what was waiting at a fork, and the lock on its journal."""
        if self._journal:
            self._journal.close()
        self._pid, self._journal = os.getpid(), None
        # A signal handler may close the client while its thread is adding an event.
        self._saving, self._sending = threading.RLock(), threading.RLock()
        self._pending: list[_Pending] = []
        self._drafts: dict[str, bytes] = {}
        self._unwritten: dict[str, bytes] = {}

    def add(self, event: Event, finish: Finish | None = None) -> None:
        """Has the event on disk when it returns. It must be fit to send even without `finish`."""
        if (line := _encoded(event)) is None:
            return
        with self._lock():
            self._append(line)
            self._drafts.pop(event.id, None)
            self._pending.append(_Pending(line, event, finish))
            if len(self._pending) >= limits.BATCH_EVENTS or self._closed:
                self.save()

    def add_draft(self, event: Event) -> None:
        """Notes an event that is sent only if this process dies before it adds one of that id."""
        if (line := _encoded(event)) is None:
            return
        with self._lock():
            if not self._closed:
                self._append(line)
                self._drafts[event.id] = line

    def withdraw_draft(self, event_id: str) -> None:
        if event_id in self._drafts:
            with self._lock():
                if self._drafts.pop(event_id, None):
                    self._append(journal.withdrawal(event_id))

    def send(self) -> bool:
        """Sends the oldest batch first, since the catalog joins a call to the route before it.

        If the catalog asks it to wait, it does so for a few seconds, and then leaves the rest.
        """
        self.save()
        deadline = time.monotonic() + limits.EVENTS_PATIENCE_S
        with self._sending:
            self._trim_files()
            return self._send_all({*self._files(), *self._unwritten.copy()}, deadline)

    def send_leftovers(self) -> None:
        """Spends a moment on what earlier processes left, since this one may soon die too."""
        deadline = time.monotonic() + limits.SESSION_WAIT_S
        with self._sending:
            for name in self._files():
                if time.monotonic() > deadline or not self._send_all({name}, deadline):
                    return

    def close(self, catalog_is_up: bool) -> None:
        """Sends what it can. It does not wait for a catalog that is down, if all is on disk."""
        self._closed = True
        for event_id in list(self._drafts):
            self.withdraw_draft(event_id)
        self.save()
        if catalog_is_up or self._unwritten:
            self.send()
            self.save()
        else:
            self._trim_files()
        with self._lock():
            if self._journal:  # It has what no batch could be written for.
                self._journal.close()
                self._journal = None
        if unwritten := sum(map(_count_events, self._unwritten.copy().values())):
            log.error("up to %d events are lost: they could be neither sent nor saved", unwritten)

    def save(self) -> None:
        """Writes the waiting events as batches, and then begins the journal anew."""
        with self._lock():
            if self._pending:
                self._batch_pending()
            try:
                for name, batch in self._unwritten.copy().items():
                    write_atomically(self._folder / name, batch)
                    self._unwritten.pop(name, None)
            except OSError as error:
                self._warn_once(error)
                self._trim_memory()
                return
            old, self._journal = self._journal, None
            for line in list(self._drafts.values()):
                self._append(line)
            if old:
                old.delete()

    def _lock(self) -> threading.RLock:
        if self._pid != os.getpid():  # A fork by C code may run no handler.
            self._start_empty()
        return self._saving

    def _append(self, line: bytes) -> None:
        try:
            self._journal = current = self._journal or Journal(self._folder)
            current.append(line)
        except (OSError, ValueError) as error:  # A signal handler may have closed the file.
            self._warn_once(error)

    def _warn_once(self, error: Exception) -> None:
        if not self._has_warned:
            log.warning("events wait in memory, since they cannot be saved: %s", error)
        self._has_warned = True

    def _batch_pending(self) -> None:
        """Events leave the queue last, since a signal handler may raise SystemExit at any line."""
        events, prefix = [each.finished() for each in self._pending], os.urandom(12).hex()
        for number, batch in enumerate(_batches(events)):
            self._unwritten[f"{time.time_ns():020}-{prefix}-{number:04}.json"] = batch
        self._pending.clear()

    def _send_all(self, names: set[str], deadline: float) -> bool:
        try:
            for name in sorted(names - self._skipped):
                self._send_file(name, deadline)
        except SkillrampError as error:
            log.info("events wait for later: %s", error)
            return False
        return True

    def _send_file(self, name: str, deadline: float) -> None:
        file = self._folder / name
        try:
            if batch := self._unwritten.get(name):
                self._post_when_asked(batch, deadline)
                self._unwritten.pop(name, None)
            elif file.suffix == ".json":
                self._post_when_asked(file.read_bytes(), deadline)
                file.unlink()
            elif (events := journal.abandoned_events(file)) is not None:
                for batch in _batches(events):
                    self._post_when_asked(batch, deadline)
                file.unlink()
        except FileNotFoundError:
            pass  # Another process has sent it.
        except OSError as error:
            log.warning("a file of events cannot be read or deleted, and is skipped: %s", error)
            self._skipped.add(name)

    def _post_when_asked(self, batch: bytes, deadline: float) -> None:
        while self._busy_until <= max(deadline, now := time.monotonic()):
            time.sleep(max(0, self._busy_until - now))
            try:
                return self._post(batch)
            except Busy as error:
                self._busy_until = time.monotonic() + error.wait_s
        raise Unreachable("the catalog is busy, and has asked this client to wait")

    def _post(self, batch: bytes) -> None:
        try:
            receipt = self._api.call("POST", "events", send=batch, expect=Receipt)
        except (Refused, InvalidRequest) as error:  # Sent again, it would block the rest.
            log.warning("a batch of events was dropped: %s", error)
            return
        if rejected := receipt.rejected:
            log.warning("the catalog rejected %d events, such as %s", len(rejected), rejected[0])
        if fields := set(receipt.ignored) - self._ignored_fields:
            self._ignored_fields |= fields
            log.warning("the catalog ignores these fields of events: %s", ", ".join(sorted(fields)))

    def _files(self) -> list[str]:
        try:
            return sorted(file.name for file in self._folder.glob("[0-9]*.json*"))
        except OSError:
            return []

    def _trim_files(self) -> None:
        size = dropped = 0
        for count, name in enumerate(reversed(self._files())):
            with suppress(OSError):
                size += (self._folder / name).stat().st_size
                if size > limits.SPOOL_BYTES or count >= limits.SPOOL_FILES:
                    (self._folder / name).unlink()
                    dropped += 1
        self._note_dropped(dropped)

    def _trim_memory(self) -> None:
        size = dropped = 0
        for name, batch in reversed(self._unwritten.copy().items()):
            size += len(batch)
            if size > limits.SPOOL_BYTES:
                self._unwritten.pop(name, None)
                dropped += 1
        self._note_dropped(dropped)

    def _note_dropped(self, batches: int) -> None:
        if batches:
            self.dropped_batches += batches
            log.warning("the spool is full, so its %d oldest batches were dropped", batches)


def _count_events(batch: bytes) -> int:
    return len(msgspec.json.decode(batch, type=RawBatch).events)


def _encoded(event: Event) -> bytes | None:
    event.at = event.at or round(time.time() * 1000) / 1000  # `round(x, 3)` is slow.
    try:
        return encode(event)
    except Exception:  # A call must not fail because its event cannot be reported.
        log.exception("an event could not be encoded, and was dropped")
        return None


def _batches(events: list[bytes]) -> Iterator[bytes]:
    """Yields request bodies within the limits."""
    batch = encode(RawBatch(list(map(msgspec.Raw, events))))
    if len(events) > 1 and (len(events) > limits.BATCH_EVENTS or len(batch) > BATCH_BYTES):
        yield from _batches(events[: len(events) // 2])
        yield from _batches(events[len(events) // 2 :])
    elif events:
        yield batch


_spools: "WeakSet[Spool]" = WeakSet()


def _after_fork() -> None:
    for spool in _spools:
        spool._start_empty()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
