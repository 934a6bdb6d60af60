"""Queues events for the catalog: in memory for seconds, then on disk until they are accepted."""

import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from operator import call
from pathlib import Path
from typing import Any

from skillramp.client.disk_cache import write_atomically
from skillramp.client.http import Api
from skillramp.errors import InvalidRequest, Refused, SkillrampError

log = logging.getLogger("skillramp")

BATCH_EVENTS = 1000
BATCH_BYTES = 3 << 20
MAX_SPOOL_BYTES = 64 << 20
MAX_SPOOL_FILES = 10_000


class Spool:
    """Processes may share a folder: an event keeps its id, so one sent twice counts once."""

    def __init__(self, folder: Path, api: Api) -> None:
        self._folder, self._api = folder, api
        self.closed = False  # Once closed, no thread saves events, so `add` must.
        self._start_empty()

    def _start_empty(self) -> None:
        self._pid = os.getpid()
        self._pending: deque[dict[str, Any]] = deque()
        self._saving, self._sending = threading.Lock(), threading.Lock()
        self._unsaved: deque[bytes] = deque(maxlen=20)  # Batches that could not be written.

    def add(self, event: dict[str, Any]) -> None:
        if self._pid != os.getpid():  # The parent sends what was pending at a fork.
            self._start_empty()
        self._pending.append(event)
        if len(self._pending) >= BATCH_EVENTS or self.closed:
            self.save()

    def save(self) -> None:
        if self._pid != os.getpid():
            self._start_empty()
        with self._saving:
            if not self._pending:
                return
            events = [self._pending.popleft() for _ in range(len(self._pending))]
            prefix = os.urandom(12).hex()
            for number, event in enumerate(events):
                event["id"] = f"{prefix}{number}"
            for number, batch in enumerate(_batches(events)):
                name = f"{time.time_ns():020}-{prefix}-{number:04}.json"
                try:
                    write_atomically(self._folder / name, batch)
                except OSError:
                    self._unsaved.append(batch)

    def send(self) -> bool:
        """Sends the oldest batch first, since the catalog joins a call to the route before it."""
        self.save()
        with self._sending:
            self.trim()
            try:
                for file in self._files():
                    with suppress(FileNotFoundError):
                        self._post(file.read_bytes())
                        file.unlink()
                while self._unsaved:
                    self._post(self._unsaved[0])
                    self._unsaved.popleft()
            except (SkillrampError, OSError) as error:
                log.info("events wait for later: %s", error)
                return False
        return True

    def _post(self, batch: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        try:
            answer = self._api.json("POST", "events", content=batch, headers=headers)
        except (
            Refused,
            InvalidRequest,
        ) as error:  # Sent again, it would block the rest.
            log.warning("a batch of events was dropped: %s", error)
            return
        if "accepted" not in answer:
            raise self._api.not_a_catalog()
        if rejected := answer.get("rejected"):
            log.warning("the catalog rejected %d events, such as %s", len(rejected), rejected[0])

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.json"))

    def trim(self) -> None:
        size = dropped = 0
        for count, file in enumerate(reversed(self._files())):
            with suppress(OSError):
                size += file.stat().st_size
                if size > MAX_SPOOL_BYTES or count >= MAX_SPOOL_FILES:
                    file.unlink()
                    dropped += 1
        if dropped:
            log.warning("the spool is full, so its %d oldest batches were dropped", dropped)


def _batches(events: list[dict[str, Any]]) -> Iterator[bytes]:
    """Yields request bodies within the limits. A field that is a function is called now."""
    batch = json.dumps({"events": events}, separators=(",", ":"), default=call).encode()
    if len(events) > 1 and (len(events) > BATCH_EVENTS or len(batch) > BATCH_BYTES):
        yield from _batches(events[: len(events) // 2])
        yield from _batches(events[len(events) // 2 :])
    else:
        yield batch
