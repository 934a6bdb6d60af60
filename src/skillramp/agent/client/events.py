"""Builds the events that a session reports to the catalog."""

import json
import os
from collections.abc import Mapping
from functools import partial
from numbers import Number
from typing import Any, SupportsFloat, cast

from skillramp.agent.runtime.calling_session import CallRecord, SessionMemory
from skillramp.core import limits
from skillramp.core.protocol.events import check_measures
from skillramp.core.skill.sensitive_values import HIDDEN, appears_in


def call_event(record: CallRecord, memory: SessionMemory, payloads: bool) -> dict[str, Any]:
    result = record.result
    event: dict[str, Any] = {
        "type": "call",
        "skill": result.skill,
        "version": result.version,
        "status": result.status,
        "error_code": result.error_code,
        "duration_ms": round(record.seconds * 1000, 3),
    }
    if record.forced:
        event["forced"] = True
    if result.status == "needs_confirmation":
        event["assertion_failed"] = record.assertion_failed
    if record.workflow:
        event["workflow"] = record.workflow
    if payloads:
        event["params"] = redacted(record.params, memory)
        event["data"] = redacted(result.data, memory)
        event["error_message"] = result.error_message
        parts = {"params": record.params, "data": result.data}
        if omitted := [name for name in parts if parts[name] is not None and event[name] is None]:
            event["omitted"] = omitted
        if memory.secrets and HIDDEN in str(event["params"]):
            # These may have been sent before the secret was known. The catalog drops any others.
            again = ((id, redacted(text, memory)) for id, text in memory.requests)
            event["requests"] = {id: t for id, t in again if not appears_in(t, memory.secrets)}
    return event


def request_fields(request: str, memory: SessionMemory) -> dict[str, Any]:
    """Returns what a route event holds under `capture: payloads`."""
    id = os.urandom(12).hex()
    if len(request) <= limits.REMEMBERED_VALUE_CHARS:
        memory.requests = (*memory.requests, (id, request))[-limits.RECHECKED_REQUESTS :]
    # It is redacted when it is sent, since a call may show by then which words are sensitive.
    fields: dict[str, Any] = {"id": id, "request": partial(redacted, request, memory)}
    if memory.secrets and not appears_in(memory.hide(request), memory.secrets):
        fields["redacted"] = True
    return fields


def measure_event(skill: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `InvalidRequest` unless each value is true, false or a finite number."""
    plain = {name: _plain_number(value) for name, value in values.items()}
    check_measures(plain)
    return {"type": "measure", "skill": skill, "values": plain}


def _plain_number(value: Any) -> Any:
    """Converts the numbers that JSON cannot hold: NumPy's scalars, decimals and fractions."""
    if getattr(value, "shape", None) == ():
        return value.item()
    is_exact = isinstance(value, Number) and not isinstance(value, int | float | complex)
    return float(cast(SupportsFloat, value)) if is_exact else value


def redacted(value: Any, memory: SessionMemory) -> Any:
    """Returns a copy without secrets. Text that is too long is cut, and such data left out."""
    value = memory.hide(value)
    if isinstance(value, str):
        raw = value.encode(errors="replace")
        ending = "…" if len(raw) > limits.REPORTED_PAYLOAD_BYTES else ""
        return raw[: limits.REPORTED_PAYLOAD_BYTES].decode(errors="ignore") + ending
    raw = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(raw) if len(raw) <= limits.REPORTED_PAYLOAD_BYTES else None
