"""Builds the rows of the `events` table for one batch. `records.py` reads them."""

from collections import defaultdict
from functools import cache, partial
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp import limits
from skillramp.package.contract.arguments import too_deep
from skillramp.package.names import key
from skillramp.package.result import Outcome
from skillramp.releases import queries
from skillramp.store import bulk
from skillramp.store.tables import events
from skillramp.telemetry.batch import Target
from skillramp.telemetry.events import Call, Event, Feedback, Measure, Offered, Route, time_of
from skillramp.telemetry.redaction import Payload, Redactor, without

_BLANK = dict.fromkeys(events.columns.keys())


class RecordWriter:
    def __init__(self, connection: sa.Connection, token: str, now: float, capture: str) -> None:
        self._connection, self._token, self._now = connection, token, now
        self._redactor = Redactor(connection, token) if capture == "payloads" else None
        self._manifest = cache(partial(queries.manifest_of, connection))
        self._rows: list[dict[str, Any]] = []
        self._times: defaultdict[float, int] = defaultdict(int)

    def route(self, event: Route, offered: list[Offered]) -> None:
        first = Target(key(offered[0].name), offered[0].version, None) if offered else None
        row = self._add(event, "route", first, detail={"offered": offered})
        if event.unavailable and not offered:
            row["outcome"] = "unavailable"
        if self._redactor:
            row["payload"] = _payload(event, "request")
            self._redactor.add_route(event, row)

    def call(self, event: Call, target: Target, ended: Outcome, route_id: str | None) -> None:
        row = self._add(event, "call", target, outcome=ended, error_code=event.error_code)
        row["duration_ms"] = None if ended == "not_run" else event.duration_ms
        row["detail"] = {"status": event.status, "route": route_id}
        if self._redactor:
            row["payload"] = _payload(event, "params", "data", "error_message")
            schema = self._manifest(target.skill, target.version).parameters
            self._redactor.add_call(event, schema, row)

    def feedback(self, event: Feedback, target: Target) -> None:
        detail = {"reason": event.reason} if event.reason else None
        self._add(event, "feedback", target, outcome="good" if event.good else "bad", detail=detail)

    def measure(self, event: Measure, target: Target) -> None:
        self._add(event, "measure", target, detail={"values": event.values})

    def save(self) -> None:
        if self._redactor:
            self._redactor.redact()
        bulk.insert(self._connection, events, self._rows)

    def _add(self, event: Event, type: str, target: Target | None, **more: Any) -> dict[str, Any]:
        row: dict[str, Any] = _BLANK | more
        row["type"] = type
        row["token"], row["id"], row["session"] = self._token, event.id, event.session
        # Records are ordered and paged by time, so no two may have the same one.
        at = time_of(event, self._now)
        row["at"] = at + self._times[at] * 1e-6
        if event.at and event.at.is_integer():  # other batches may have this whole second too
            row["at"] += self._now % 1 / 10
        self._times[at] += 1
        if target:
            row["skill"], row["version"] = target.skill, target.version
        self._rows.append(row)
        return row


def _payload(event: Call | Route, *names: str) -> Payload:
    """Returns these parts of an event, less any that is too large to store."""
    parts = {name: part for name in names if (part := getattr(event, name)) is not None}
    unsent = [name for name in names if name in event.omitted]
    too_large = [name for name, part in parts.items() if not _fits(part)]
    return without(parts | dict.fromkeys(unsent), [*unsent, *too_large], "too_large")


def _fits(part: Any) -> bool:
    # The list accounts for the payload around the part, which is one more level of nesting.
    return not too_deep([part]) and len(msgspec.json.encode(part)) <= limits.RECORDED_PAYLOAD_BYTES
