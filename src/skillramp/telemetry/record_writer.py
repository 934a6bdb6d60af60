"""Builds the rows of the `events` table for one batch. `records.py` reads them."""

from typing import Any

import sqlalchemy as sa

from skillramp.package.names import key
from skillramp.package.result import Outcome
from skillramp.releases import queries
from skillramp.store import bulk
from skillramp.store.tables import events
from skillramp.telemetry import redaction
from skillramp.telemetry.batch import Target
from skillramp.telemetry.events import Call, Event, Feedback, Measure, Offered, Route

_BLANK = dict.fromkeys(events.columns.keys())


class RecordWriter:
    def __init__(self, connection: sa.Connection, token: str, now: float, capture: str) -> None:
        self._connection, self._token, self._now = connection, token, now
        self._keeps_payloads = capture == "payloads"
        self._rows: list[dict[str, Any]] = []

    def route(self, event: Route, offered: list[Offered]) -> None:
        first = Target(key(offered[0].name), offered[0].version, None) if offered else None
        payload = redaction.redact({"request": event.request}) if self._keeps_payloads else None
        self._add(event, "route", first, detail={"offered": offered}, payload=payload)

    def call(self, event: Call, target: Target, ended: Outcome, route_id: str | None) -> None:
        row = self._add(event, "call", target, outcome=ended, error_code=event.error_code)
        row["duration_ms"] = None if ended == "not_run" else event.duration_ms
        row["detail"] = {"status": event.status, "route": route_id}
        if self._keeps_payloads:
            parts = {name: getattr(event, name) for name in ("params", "data", "error_message")}
            manifest = queries.manifest_of(self._connection, target.skill, target.version)
            row["payload"] = redaction.redact(parts, manifest)

    def feedback(self, event: Feedback, target: Target) -> None:
        self._add(event, "feedback", target, outcome="good" if event.good else "bad")

    def measure(self, event: Measure, target: Target) -> None:
        self._add(event, "measure", target, detail={"values": event.values})

    def save(self) -> None:
        bulk.insert(self._connection, events, self._rows)

    def _add(self, event: Event, type: str, target: Target | None, **more: Any) -> dict[str, Any]:
        row = dict(_BLANK, token=self._token, id=event.id, session=event.session, type=type, **more)
        row["at"] = self._now + len(self._rows) * 1e-6  # keeps the batch's order, for paging
        if target:
            row["skill"], row["version"] = target.skill, target.version
        self._rows.append(row)
        return row
