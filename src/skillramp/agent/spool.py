"""Queues events for the catalog: in memory for seconds, then on disk until they are accepted."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from skillramp.agent.cache import write_atomically
from skillramp.agent.http import Api, encode
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, Refused, SkillrampError
from skillramp.core.protocol.events import Event, RawBatch, Receipt

log = logging.getLogger("skillramp")

BATCH_BYTES = 3 << 20

# Completes an event just before it is written, with what has been learned since it happened.
Finish = Callable[[], None]


class Spool:
    """Processes may share a folder: an event keeps its id, so one sent twice counts once.

    A batch that cannot be written waits in memory, under the name that its file would have had.
    """

    def __init__(self, folder: Path, api: Api) -> None:
        self._folder, self._api = folder, api
        self._closed = self._has_warned = False
        self._skipped: set[str] = set()  # Files that this process cannot read or delete.
        self._ignored_fields: set[str] = set()
        self.dropped_batches = 0
        self._start_empty()

    def _start_empty(self) -> None:
        self._pid = os.getpid()
        self._pending: deque[tuple[Event, Finish | None]] = deque()
        self._saving, self._sending = threading.Lock(), threading.Lock()
        self._unwritten: dict[str, bytes] = {}

    def add(self, event: Event, finish: Finish | None = None) -> None:
        if self._pid != os.getpid():  # The parent sends what was pending at a fork.
            self._start_empty()
        event.at = event.at or round(time.time(), 3)
        self._pending.append((event, finish))
        if len(self._pending) >= limits.BATCH_EVENTS or self._closed:
            self.save()

    def send(self) -> bool:
        """Sends the oldest batch first, since the catalog joins a call to the route before it."""
        self.save()
        with self._sending:
            self._trim_files()
            try:
                for name in sorted({*self._files(), *self._unwritten.copy()} - self._skipped):
                    self._send_batch(name)
            except SkillrampError as error:
                log.info("events wait for later: %s", error)
                return False
        return True

    def close(self, catalog_is_up: bool) -> None:
        """Sends what it can. It does not wait for a catalog that is down, if all is on disk."""
        self._closed = True
        self.save()
        if catalog_is_up or self._unwritten:
            self.send()
        else:
            self._trim_files()
        if lost := sum(map(_count_events, self._unwritten.copy().values())):
            log.error("%d events are lost: they could be neither sent nor saved to disk", lost)

    def save(self) -> None:
        if self._pid != os.getpid():
            self._start_empty()
        with self._saving:
            if self._pending:
                self._batch_pending()
            try:
                for name, batch in self._unwritten.copy().items():
                    write_atomically(self._folder / name, batch)
                    self._unwritten.pop(name, None)
            except OSError as error:
                if not self._has_warned:
                    log.warning("events wait in memory, since they cannot be saved: %s", error)
                self._has_warned = True
                self._trim_memory()

    def _batch_pending(self) -> None:
        """Events leave the queue last, since a signal handler may raise SystemExit at any line."""
        events, prefix = list(self._pending), os.urandom(12).hex()
        for number, batch in enumerate(_batches(list(_encoded(events)))):
            self._unwritten[f"{time.time_ns():020}-{prefix}-{number:04}.json"] = batch
        for _ in events:
            self._pending.popleft()

    def _send_batch(self, name: str) -> None:
        file = self._folder / name
        try:
            if batch := self._unwritten.get(name):
                self._post(batch)
                self._unwritten.pop(name, None)
            else:
                self._post(file.read_bytes())
                file.unlink()
        except FileNotFoundError:
            pass  # Another process has sent it.
        except OSError as error:
            log.warning("a file of events cannot be read or deleted, and is skipped: %s", error)
            self._skipped.add(name)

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
            return sorted(file.name for file in self._folder.glob("[0-9]*.json"))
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


def _encoded(events: list[tuple[Event, Finish | None]]) -> Iterator[msgspec.Raw]:
    for event, finish in events:
        try:
            if finish:
                finish()
            yield msgspec.Raw(encode(event))
        except Exception:  # Kept, it would fail again and block all later events.
            log.exception("an event could not be encoded, and was dropped")


def _batches(events: list[msgspec.Raw]) -> Iterator[bytes]:
    """Yields request bodies within the limits."""
    batch = encode(RawBatch(events))
    if len(events) > 1 and (len(events) > limits.BATCH_EVENTS or len(batch) > BATCH_BYTES):
        yield from _batches(events[: len(events) // 2])
        yield from _batches(events[len(events) // 2 :])
    elif events:
        yield batch
