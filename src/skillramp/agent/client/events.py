"""Builds the events that a session reports to the catalog."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Number
from pathlib import Path
from typing import Any, Self, SupportsFloat, cast

import msgspec

from skillramp.agent.client.session_revisions import OpenSession
from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime import tracing
from skillramp.agent.runtime.calling_session import CallRecord, PendingCall, SessionMemory
from skillramp.agent.spool import Finish
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest
from skillramp.core.judge import run_checks
from skillramp.core.protocol.events import (
    CallEvent,
    MeasureEvent,
    RouteEvent,
    check_measures,
    new_event_id,
)
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.result import CODES
from skillramp.core.skill.sensitive_values import HIDDEN, appears_in
from skillramp.core.snapshot import SkillState


def call_event(
    record: CallRecord, session: str, memory: SessionMemory, payloads: bool
) -> CallEvent:
    result = record.result
    event = CallEvent(
        id=record.event_id or new_event_id(),
        session=session,
        skill=result.skill or "",
        version=result.version,
        status=result.status,
        error_code=result.error_code,
        duration_ms=round(record.seconds * 1e6) / 1000,
        forced=record.forced,
        assertion_failed=record.assertion_failed if result.status == "needs_confirmation" else None,
        workflow=record.workflow,
        host_problem=record.host_problem,
        indirect=record.indirect,
    )
    if payloads:
        event.params, event.data = redacted(record.params, memory), redacted(result.data, memory)
        event.error_message = result.error_message
        parts = (("params", record.params, event.params), ("data", result.data, event.data))
        event.omitted = tuple(name for name, had, kept in parts if had is not None and kept is None)
    return event


def vouch_for(event: CallEvent, memory: SessionMemory, payloads: bool) -> Finish | None:
    """Tells the catalog which of the session's texts are free of its sensitive values.

    The catalog never learns those values, so it drops every text that it is not told about.
    """
    if memory.is_sensitive:
        event.redacted, secrets = True, memory.secrets
        if has_news := memory.take_news():
            event.clean_calls = tuple(
                id for id, raw in memory.calls if memory.is_harmless(json.loads(raw))
            )
        if payloads and secrets and (has_news or HIDDEN in str(event.params)):
            again = ((id, redacted(text, memory)) for id, text in memory.requests)
            event.requests = {id: t for id, t in again if not appears_in(t, secrets)}
    if not payloads and (event.error_code is None or event.error_code in CODES):
        return None
    parts = [event.params, event.data, event.error_message, event.error_code]
    if len(raw := msgspec.json.encode(parts)) <= limits.REMEMBERED_VALUE_CHARS:
        memory.calls = (*memory.calls, (event.id, raw))[-limits.RECHECKED_CALLS :]
    known = memory.secrets

    def finish() -> None:
        if memory.secrets is not known:  # A later call has shown more to be secret.
            event.params, event.data, event.error_message = memory.hide(parts[:3])
            event.error_code = memory.hide_in_code(event.error_code)

    return finish


@dataclass(slots=True)
class CallDrafts:
    """The drafts of one call, with those of its steps and fallbacks. Leaving it withdraws them."""

    source: SkillSource
    session: OpenSession
    ids: list[str] = field(default_factory=list)

    def add_running(self, manifest: Manifest, call: PendingCall) -> str:
        event = CallEvent(
            id=new_event_id(),
            session=self.session.id,
            skill=manifest.name,
            version=manifest.version,
            status="failed",
            error_code="HOST_STOPPED",
            forced=call.forced,
            indirect=bool(call.callers),
        )
        return self._add(event)

    def add_step(self, record: CallRecord) -> str:
        event = call_event(record, self.session.id, self.session.memory, payloads=False)
        event.workflow = "error"
        return self._add(event)

    def _add(self, event: CallEvent) -> str:
        if self.source.snapshot.caller.role == "agent":
            event.revision, event.trace_id = self.session.revision, tracing.current_trace_id()
            self.ids.append(event.id)
            self.source.add_draft(event)
        return event.id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for event_id in self.ids:
            self.source.withdraw_draft(event_id)


def add_request(event: RouteEvent, request: str, memory: SessionMemory) -> Finish:
    """Gives a route event its text late, since a call may show by then which words are secret."""
    if len(request) <= limits.REMEMBERED_VALUE_CHARS:
        memory.requests = (*memory.requests, (event.id, request))[-limits.RECHECKED_REQUESTS :]
    event.redacted = bool(memory.secrets) and not appears_in(memory.hide(request), memory.secrets)

    def finish() -> None:
        event.request = redacted(request, memory)

    return finish


def measure_event(session: str, skill: str | None, values: Mapping[str, Any]) -> MeasureEvent:
    """Raises `InvalidRequest` unless each value is true, false or a finite number."""
    for keyword in ("skill", "name"):  # Either is a good name for a measure that is a number.
        if isinstance(text := values.get(keyword), str):
            raise InvalidRequest(
                f"give the skill first and with no keyword, as in measure({text[:100]!r}, ...)"
            )
    plain = {name: _plain_number(value) for name, value in values.items()}
    check_measures(plain)
    return MeasureEvent(id=new_event_id(), session=session, skill=skill, values=plain)


def checked_answer(
    session: str, skill: SkillState, version: str, answer: str, project: Path | None = None
) -> MeasureEvent | None:
    """Runs the checks of a skill's judge on an answer. Returns None if the plan has no checks."""
    if not (skill.judge and (found := run_checks(skill.judge, answer, project))):
        return None
    return MeasureEvent(
        id=new_event_id(), session=session, skill=skill.name, version=version, **found
    )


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
