"""Builds the events that a session reports to the catalog."""

import json
from typing import Any

from skillramp.runtime.scope import CallRecord
from skillramp.runtime.session_memory import SessionMemory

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
    if payloads:
        event["params"] = redacted(record.params, memory)
        event["data"] = redacted(result.data, memory)
        event["error_message"] = result.error_message
    return event


def redacted(value: Any, memory: SessionMemory) -> Any:
    """Returns a copy without secrets. Text that is too long is cut, and such data left out."""
    value = memory.hide(value)
    if isinstance(value, str):
        return value.encode(errors="replace")[:MAX_PAYLOAD_BYTES].decode(errors="ignore")
    raw = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(raw) if len(raw) <= MAX_PAYLOAD_BYTES else None
