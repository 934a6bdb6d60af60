"""Builds the events that a session reports to the catalog."""

import json
from collections.abc import Mapping
from numbers import Number
from typing import Any, SupportsFloat, cast

from skillramp.runtime.scope import CallRecord
from skillramp.runtime.session_memory import SessionMemory
from skillramp.snapshot.measures import check_measures

MAX_PAYLOAD_BYTES = 16_000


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
    return event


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
        return value.encode(errors="replace")[:MAX_PAYLOAD_BYTES].decode(errors="ignore")
    raw = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(raw) if len(raw) <= MAX_PAYLOAD_BYTES else None
