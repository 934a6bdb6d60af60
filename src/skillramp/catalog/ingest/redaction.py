"""Removes sensitive values from the payloads that are stored under `capture: payloads`.

Only a call shows which values are sensitive, and a request that holds one may arrive before or
after that call. So a session's stored records are redacted again when such a call arrives.

The values themselves are never stored, and the Python client does not even send them. Without the
value, the server cannot tell whether a request holds it. It then keeps only the requests that the
reporter says it has redacted, and drops the text of the others.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import events
from skillramp.core import limits
from skillramp.core.protocol.events import CallEvent, RouteEvent
from skillramp.core.skill.arguments import too_deep
from skillramp.core.skill.schema_parts import holds_secret, maybe_applying, secret_fields
from skillramp.core.skill.sensitive_values import HIDDEN, appears_in, hide, mask, sensitive_values

Payload = dict[str, Any]
Row = dict[str, Any]


def without(payload: Payload, parts: Collection[str], why: str) -> Payload:
    """Returns the payload without these parts, and notes under `omitted` why they are missing."""
    omitted = payload.get("omitted", {}) | {part: why for part in parts if part in payload}
    kept = {name: part for name, part in payload.items() if name not in parts}
    return kept | {"omitted": omitted} if omitted else kept


class Redactor:
    """Redacts one batch. Give it each event with its row, and call `redact` before saving them."""

    def __init__(self, connection: sa.Connection, token: str) -> None:
        self._connection, self._token = connection, token
        self._routes: list[tuple[RouteEvent, Row]] = []
        self._calls: list[Row] = []
        self._values: defaultdict[str, set[str]] = defaultdict(set)  # by session
        # For each session with a value that was not reported: the requests that were sent again.
        self._resent: dict[str, Mapping[str, str]] = {}

    def add_route(self, route: RouteEvent, row: Row) -> None:
        self._routes.append((route, row))

    def add_call(self, call: CallEvent, schema: Mapping[str, Any], row: Row) -> None:
        """Notes the call's sensitive values, and masks them in its parameters."""
        self._calls.append(row)
        if not holds_secret(schema):
            return
        values: set[str] = set()
        if too_deep([call.params]):
            row["payload"] = without(row["payload"], ("data", "error_message"), "sensitive")
        elif call.params is not None:
            values = sensitive_values(schema, call.params)
            if "params" in row["payload"]:
                row["payload"]["params"] = mask(schema, call.params)
        # A value that came as JSON text is only a part of that text.
        is_unclear = any(
            HIDDEN in value or value.lstrip().startswith(("{", "[")) for value in values
        )
        if is_unclear or (not values and _may_omit(call, schema)):
            self._resent[call.session] = call.requests or {}
        elif not values:
            return
        self._values[call.session] |= values - {HIDDEN}
        row["detail"]["sensitive"] = True

    def redact(self) -> None:
        """Redacts the batch's rows in place, and the stored records of their sessions."""
        at_risk = self._resent.keys() | self._had_sensitive_call()
        for route, row in self._routes:
            is_redacted = route.redacted or HIDDEN in (route.request or "")
            resent = self._resent.get(route.session, {})
            if route.session in at_risk and (route.id in resent or not is_redacted):
                row["payload"] = _with_request(row["payload"], resent.get(route.id))
        for row in (*self._calls, *(row for _, row in self._routes)):
            row["payload"] = _hidden(row["payload"], self._values.get(row["session"], ())) or None
        for session in sorted(self._values):
            self._redact_stored(session)

    def _had_sensitive_call(self) -> set[str]:
        if not (sessions := {route.session for route, _ in self._routes if route.request}):
            return set()
        is_sensitive = events.c.detail["sensitive"].as_boolean()
        query = sa.select(events.c.session).distinct().filter_by(token=self._token)
        query = query.where(events.c.session.in_(sessions), is_sensitive)
        return set(self._connection.scalars(query))

    def _redact_stored(self, session: str) -> None:
        query = sa.select(events).filter_by(session=session, token=self._token)
        query = query.where(events.c.payload.is_not(None))
        latest = query.order_by(events.c.at.desc()).limit(limits.RECHECKED_RECORDS)
        rows, changed = self._connection.execute(latest).mappings().all(), []
        for row in rows:
            payload = row["payload"]
            if session in self._resent:
                payload = _with_request(payload, self._resent[session].get(row["id"]))
            if (payload := _hidden(payload, self._values[session])) != row["payload"]:
                changed.append({**row, "payload": payload})
        bulk.put(self._connection, events, changed)
        if len(rows) == limits.RECHECKED_RECORDS:
            older = events.update().filter_by(session=session, token=self._token, type="route")
            older = older.where(events.c.at <= rows[-1]["at"], events.c.payload.is_not(None))
            self._connection.execute(older.values(payload={"omitted": {"request": "sensitive"}}))


def _with_request(payload: Payload, text: str | None) -> Payload:
    """Returns the payload with `text` in place of its request, or without one if there is none."""
    if text is None or "request" not in payload:
        return without(payload, ["request"], "sensitive")
    return payload | {"request": text}


def _may_omit(call: CallEvent, schema: Mapping[str, Any]) -> bool:
    """Whether a call that shows no sensitive value may have been about one all the same."""
    if call.params is None or call.error_code == "INVALID_INPUT" or too_deep([call.params]):
        return True
    parts = maybe_applying(schema, schema, without=("not", "if"))
    missing = {name for part in parts for name in part.get("required", ())} - set(call.params)
    return bool(missing and missing & secret_fields(schema))


def _hidden(payload: Payload, values: Collection[str]) -> Payload:
    if not values:
        return payload
    parts = payload.keys() - {"omitted"}
    if len(values) > limits.REDACTED_VALUES:
        return without(payload, parts, "sensitive")
    payload = payload | {name: hide(payload[name], values) for name in parts}
    if appears_in(payload.get("request", ""), values):
        return without(payload, ["request"], "sensitive")
    return payload
