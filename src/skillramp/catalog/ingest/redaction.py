"""Removes sensitive values from what is stored: payloads, error codes and feedback's reasons.

Only a call shows which values are sensitive, and a text that holds one may arrive before or after
that call. So a session's stored records are redacted again when such a call arrives.

The values themselves are never stored, and the Python client does not even send them. Without the
value, the server cannot tell whether a text holds it. It then keeps only the texts that the
reporter says it has redacted, and drops the others.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.ingest.daily_totals import DailyTotals
from skillramp.catalog.store import bulk, releases
from skillramp.catalog.store.tables import HAS_REASON, events
from skillramp.catalog.store.view import View
from skillramp.core import limits
from skillramp.core.formats.coerce import Schema
from skillramp.core.protocol.events import CallEvent, FeedbackEvent, RouteEvent, ShadowEvent
from skillramp.core.skill.arguments import too_deep
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.passed_secrets import PassedSecrets
from skillramp.core.skill.result import CODES
from skillramp.core.skill.schema_parts import holds_secret, maybe_applying, secret_fields
from skillramp.core.skill.sensitive_values import HIDDEN, appears_in, hide, mask, sensitive_values
from skillramp.core.snapshot import Caller

Payload = dict[str, Any]
Row = dict[str, Any]

_SENSITIVE_CALLS = (
    sa.select(events.c.session, events.c.token)
    .distinct()
    .where(events.c.session.in_(sa.bindparam("sessions", expanding=True)))
    .where(events.c.detail["sensitive"].as_boolean())
)
_RESULTS = ("data", "error_message")
_PARTS_OF_CALL = ("params", *_RESULTS)
# The start of an error code that reads as a constant, such as `BAD_PIN_` in `BAD_PIN_4821`.
_PLAIN_WORDS = re.compile(r"(?:[A-Z]+(?:[_.-]|\Z))+|(?:[a-z]+(?:[_.-]|\Z))*")


def without(payload: Payload, parts: Collection[str], why: str) -> Payload:
    """Returns the payload without these parts, and notes under `omitted` why they are missing."""
    omitted = payload.get("omitted", {}) | {part: why for part in parts if part in payload}
    kept = {name: part for name, part in payload.items() if name not in parts}
    return kept | {"omitted": omitted} if omitted else kept


@dataclass
class _Session:
    """What one batch shows of a session's sensitive values."""

    values: set[str] = field(default_factory=set)
    # If a value may exist that was not reported: the requests that were sent again without it.
    resent: Mapping[str, str] | None = None
    is_unchecked: bool = False  # Nobody has looked for such a value in its earlier reasons.
    is_withheld: bool = False  # A call had such a value, and nobody checked the calls before it.
    clean_calls: set[str] | None = None  # If the reporter did check them: those that lack it.


@dataclass(slots=True)
class _Call:
    event: CallEvent
    row: Row
    shows_values: bool = False
    doubted: Collection[str] = ()  # the parts that may hold a value which was not reported


class Redactor:
    """Redacts one batch. Give it each event with its row, and call `redact` before saving them."""

    def __init__(self, connection: sa.Connection, view: View, token: str) -> None:
        self._connection, self._view, self._token = connection, view, token
        self._schemas: dict[tuple[str, str], Schema | None]
        self._schemas = view.memo(Caller(), "sensitive parameters", dict)
        self._calls: defaultdict[str, list[_Call]] = defaultdict(list)  # by session
        self._routes: list[tuple[RouteEvent, Row]] = []
        self._reasons: list[tuple[FeedbackEvent, Row]] = []
        self._shadows: list[ShadowEvent] = []
        self._sessions: dict[str, _Session] = {}  # only those with a sensitive call in the batch

    def add_route(self, route: RouteEvent, row: Row) -> None:
        self._routes.append((route, row))

    def add_reason(self, feedback: FeedbackEvent, row: Row) -> None:
        self._reasons.append((feedback, row))

    def add_shadow(self, shadow: ShadowEvent) -> None:
        """It has no record, so `redact` changes the event itself."""
        if shadow.error_code or shadow.paths:
            self._shadows.append(shadow)

    def add_call(self, event: CallEvent, row: Row) -> None:
        if (release := (row["skill"], row["version"])) not in self._schemas:
            self._schemas[release] = self._read_schema(*release)
        is_sensitive = (schema := self._schemas[release]) or event.clean_calls is not None
        has_own_code = event.error_code and event.error_code not in CODES
        if not (is_sensitive or row["payload"] or has_own_code):
            return
        call, earlier = _Call(event, row), self._sessions.get(event.session)
        follows_unseen = earlier is not None and earlier.resent is not None
        if is_sensitive:
            self._note_values(call, schema)
        if follows_unseen:
            _doubt_unless_checked(call)
        self._calls[event.session].append(call)

    def redact(self, totals: DailyTotals) -> None:
        """Redacts the batch in place, and the stored records of its sessions."""
        stored = self._earlier_sensitive_calls()
        had = {session for session, token in stored if token == self._token}
        unseen = {name for name, each in self._sessions.items() if each.resent is not None}
        at_risk = had | unseen
        for name in self._calls.keys() & {*had, *self._sessions}:
            for call in self._calls[name]:
                if name in had:
                    _doubt_unless_checked(call)
                _redact_call(call.row, call.doubted, self._values(name), totals)
        for route, row in self._routes:
            is_redacted = route.redacted or HIDDEN in (route.request or "")
            resent = self._sessions.get(route.session, _NO_SECRETS).resent or {}
            if route.session in at_risk and (route.id in resent or not is_redacted):
                row["payload"] = _with_request(row["payload"], resent.get(route.id))
            row["payload"] = _hidden(row["payload"], self._values(route.session)) or None
        # Feedback may come from another program than the calls, with a token of its own.
        at_risk |= {session for session, _ in stored}
        for feedback, row in self._reasons:
            is_doubted = feedback.session in at_risk and not feedback.redacted
            _redact_reason(row, is_doubted, self._values(feedback.session))
        for shadow in self._shadows:
            is_doubted = shadow.session in at_risk and not shadow.redacted
            _redact_shadow(shadow, is_doubted, self._values(shadow.session))
        for name in sorted(self._sessions):
            self._redact_stored(name, totals)

    def _read_schema(self, skill: str, version: str) -> Schema | None:
        """Returns a release's parameters, if it has a sensitive one or passes one on."""

        def manifests_of(name: str) -> Iterator[Manifest]:
            state = self._view.skills.get(key(name))
            for each in state.offers if state else ():
                yield releases.manifest_of(self._connection, name, each)

        manifest = releases.manifest_of(self._connection, skill, version)
        schema = PassedSecrets(manifests_of).parameters(manifest)
        return schema if holds_secret(schema) else None

    def _note_values(self, call: _Call, schema: Schema | None) -> None:
        """Notes the call's sensitive values, and masks them in its parameters."""
        event, row, values = call.event, call.row, set[str]()
        is_withheld = event.params is None or too_deep([event.params])
        if schema and not is_withheld:
            values = sensitive_values(schema, event.params)
            if "params" in (row["payload"] or ()):
                row["payload"]["params"] = mask(schema, event.params)
        # A value that came as JSON text is only a part of that text.
        is_withheld |= event.clean_calls is not None or any(
            HIDDEN in value or value.lstrip().startswith(("{", "[")) for value in values
        )
        is_unseen = is_withheld or (not values and _may_omit(event, schema or {}))
        if not (values or is_unseen):
            return
        row["detail"]["sensitive"], call.shows_values = True, not is_unseen
        session = self._sessions.setdefault(event.session, _Session())
        session.values |= values - {HIDDEN}
        if is_unseen:
            session.resent = event.requests or {}
            session.is_unchecked |= event.clean_calls is not None or not event.redacted
        if event.clean_calls is not None:
            clean, so_far = set(event.clean_calls), session.clean_calls
            session.clean_calls = clean if so_far is None else clean & so_far
            for each in self._calls[event.session]:
                each.doubted = each.doubted if each.event.id in clean else _PARTS_OF_CALL
        elif is_withheld and not event.redacted:
            session.is_withheld = True
            for each in (*self._calls[event.session], call):
                each.doubted = each.doubted or _unchecked_parts(each.row)

    def _values(self, session: str) -> set[str]:
        return self._sessions.get(session, _NO_SECRETS).values

    def _earlier_sensitive_calls(self) -> set[tuple[str, str]]:
        """Returns the session and token of each, in the sessions that have a text to check."""
        sessions = {*self._calls, *(shadow.session for shadow in self._shadows)}
        sessions.update(event.session for event, _ in (*self._routes, *self._reasons))
        return {
            (session, token)
            for some in bulk.chunks(sessions)
            for session, token in self._connection.execute(_SENSITIVE_CALLS, {"sessions": some})
        }

    def _redact_stored(self, name: str, totals: DailyTotals) -> None:
        session, changed = self._sessions[name], []
        has_text = events.c.payload.is_not(None) | events.c.error_code.not_in(sorted(CODES))
        query = sa.select(events).filter_by(session=name, token=self._token)
        query = query.where(sa.or_(has_text, sa.and_(HAS_REASON))).order_by(events.c.at.desc())
        for number, stored in enumerate(self._connection.execute(query).mappings().all()):
            row = {**stored, "detail": dict(stored["detail"])}
            is_too_old = number >= limits.RECHECKED_RECORDS and bool(session.values)
            values = () if is_too_old else session.values
            if row["type"] == "feedback":
                _redact_reason(row, is_too_old or session.is_unchecked, values)
            elif row["type"] == "route":
                if is_too_old or session.resent is not None:
                    resent = None if is_too_old else (session.resent or {}).get(row["id"])
                    row["payload"] = _with_request(row["payload"], resent)
                row["payload"] = _hidden(row["payload"], values)
            else:
                is_named = session.clean_calls is None or row["id"] in session.clean_calls
                doubted = _unchecked_parts(row) if session.is_withheld else ()
                doubted = _PARTS_OF_CALL if is_too_old or not is_named else doubted
                _redact_call(row, doubted, values, totals)
            if row != dict(stored):
                changed.append(row)
        bulk.put(self._connection, events, changed)


_NO_SECRETS = _Session()


def _doubt_unless_checked(call: _Call) -> None:
    """Use it for a call that comes after a sensitive value which the server does not have."""
    if not (call.event.redacted or call.shows_values):
        call.doubted = call.doubted or _unchecked_parts(call.row)


def _unchecked_parts(row: Row) -> Collection[str]:
    """The parameters of a sensitive call stay, since its schema says which of them to mask."""
    return _RESULTS if row["detail"].get("sensitive") else _PARTS_OF_CALL


def _redact_call(
    row: Row, doubted: Collection[str], values: Collection[str], totals: DailyTotals
) -> None:
    if row["payload"]:
        row["payload"] = _hidden(without(row["payload"], doubted, "sensitive"), values)
    if (code := _hidden_code(row["error_code"], bool(doubted), values)) != row["error_code"]:
        totals.change_code(row, code)
        row["error_code"] = code


def _redact_reason(row: Row, is_doubted: bool, values: Collection[str]) -> None:
    row["detail"]["reason"] = (
        HIDDEN if is_doubted else _hidden_text(row["detail"]["reason"], values)
    )


def _redact_shadow(shadow: ShadowEvent, is_doubted: bool, values: Collection[str]) -> None:
    shadow.error_code = _hidden_code(shadow.error_code, is_doubted, values)
    if len(values) <= limits.REDACTED_VALUES:
        shadow.paths = tuple(hide(list(shadow.paths), values))


def _hidden_code(code: str | None, is_doubted: bool, values: Collection[str]) -> str | None:
    if code is None or code in CODES:  # A built-in code holds no value.
        return code
    code = _hidden_text(code, values)
    words = _PLAIN_WORDS.match(code)
    return words[0] + HIDDEN if is_doubted and words and words[0] != code else code


def _hidden_text(text: str, values: Collection[str]) -> str:
    if len(values) > limits.REDACTED_VALUES or appears_in(text := hide(text, values), values):
        return HIDDEN
    return text


def _with_request(payload: Payload, text: str | None) -> Payload:
    """Returns the payload with `text` in place of its request, or without one if there is none."""
    if text is None or "request" not in payload:
        return without(payload, ["request"], "sensitive")
    return payload | {"request": text}


def _may_omit(call: CallEvent, schema: Mapping[str, Any]) -> bool:
    """Whether a call that shows no sensitive value may have been about one all the same."""
    if call.params is None or call.error_code == "INVALID_INPUT":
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
