"""Stores a batch of events in one transaction: records, daily totals and rollout evidence."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import shadow
from skillramp.catalog.ingest.attribution import BatchEvidence
from skillramp.catalog.ingest.checks import (
    Checker,
    DecodedBatch,
    MeasureNames,
    Target,
    mark_unavailable,
)
from skillramp.catalog.ingest.daily_totals import DailyTotals
from skillramp.catalog.ingest.redaction import Payload, Redactor, without
from skillramp.catalog.ingest.repeated_feedback import EarlierFeedback
from skillramp.catalog.store import bulk, releases, sessions, tables
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import events
from skillramp.catalog.store.view import View
from skillramp.core import limits, patterns
from skillramp.core.errors import InvalidRequest
from skillramp.core.judge import Judge, id_of, words_of
from skillramp.core.protocol.events import (
    CallEvent,
    Event,
    FeedbackEvent,
    MeasureEvent,
    Offered,
    Receipt,
    Rejection,
    RouteEvent,
    ShadowEvent,
    time_of,
)
from skillramp.core.skill.arguments import too_deep
from skillramp.core.skill.names import key
from skillramp.core.skill.result import Outcome, outcome
from skillramp.core.snapshot import Caller, StoredSession

_RARE_FIELDS = ("assertion_failed", "workflow", "host_problem")
_BLANK = dict.fromkeys(events.columns.keys())


class Taken(NamedTuple):
    """An offer that a call took up."""

    route: str
    is_answer: bool  # False: the session called another skill first, which the request was for


class RecordWriter:
    def __init__(self, connection: sa.Connection, view: View, token: str, now: float) -> None:
        self._connection, self._token, self._now = connection, token, now
        self._redactor = Redactor(connection, view, token)
        self._keeps_payloads = view.settings.capture == "payloads"
        self._rows: list[dict[str, Any]] = []
        self._times: defaultdict[float, int] = defaultdict(int)

    def route(self, event: RouteEvent, offered: list[Offered]) -> None:
        first = Target(key(offered[0].name), offered[0].version, None) if offered else None
        row = self._add(event, "route", first, detail={"offered": offered})
        if event.unavailable and not offered:
            row["outcome"] = "unavailable"
        if self._keeps_payloads:
            row["payload"] = _payload(event, "request")
            self._redactor.add_route(event, row)

    def call(self, event: CallEvent, target: Target, ended: Outcome, taken: Taken | None) -> None:
        row = self._add(event, "call", target, outcome=ended, error_code=event.error_code)
        row["duration_ms"] = None if ended == "not_run" else event.duration_ms
        row["detail"] = {"status": event.status, "route": taken and taken.route}
        if taken and not taken.is_answer:
            row["detail"]["without_request"] = True
        if event.assertion_failed or event.workflow or event.host_problem:  # for a later watch
            row["detail"] |= {name: getattr(event, name) for name in _RARE_FIELDS}
        if self._keeps_payloads:
            row["payload"] = _payload(event, "params", "data", "error_message") or None
        self._redactor.add_call(event, row)

    def feedback(self, event: FeedbackEvent, target: Target, is_repeated: bool) -> None:
        detail = {"reason": event.reason, "repeated": is_repeated} if event.reason else None
        verdict = "good" if event.good else "bad"
        row = self._add(event, "feedback", target, outcome=verdict, detail=detail)
        if event.reason:
            self._redactor.add_reason(event, row)

    def shadow(self, event: ShadowEvent) -> None:
        self._redactor.add_shadow(event)

    def measure(self, event: MeasureEvent, target: Target, judge: Judge | None) -> None:
        detail: dict[str, Any] = {"values": event.values}
        if event.judge:
            # The words are the plan's own, so a reporter cannot put any text here.
            tests = words_of(judge) if judge and id_of(judge) == event.judge else ()
            failed = [test for position, test in enumerate(tests) if position in event.failed]
            detail |= {"judge": event.judge, "failed": failed, "not_judged": event.not_judged}
        self._add(event, "measure", target, detail=detail)

    def measure_of_session(self, event: MeasureEvent, caller: Caller) -> None:
        self._add(event, "measure", None, detail={"values": event.values, "by": caller})

    def save(self, totals: DailyTotals) -> None:
        self._redactor.redact(totals)
        bulk.insert(self._connection, events, self._rows)

    def _add(self, event: Event, type: str, target: Target | None, **more: Any) -> dict[str, Any]:
        row: dict[str, Any] = _BLANK | more
        row["type"], row["trace_id"] = type, event.trace_id
        row["token"], row["id"], row["session"] = self._token, event.id, event.session
        # Records are ordered by time, so those of one batch must each have their own.
        at = time_of(event, self._now)
        row["at"] = at + self._times[at] * 1e-6
        if event.at and event.at.is_integer():  # other batches may have this whole second too
            row["at"] += self._now % 1 / 10
        self._times[at] += 1
        if target:
            row["skill"], row["version"] = target.skill, target.version
        self._rows.append(row)
        return row


def _payload(event: CallEvent | RouteEvent, *names: str) -> Payload:
    """Returns these parts of an event, less any that is too large to store."""
    parts = {name: part for name in names if (part := getattr(event, name)) is not None}
    unsent = [name for name in names if name in event.omitted]
    too_large = [name for name, part in parts.items() if not _fits(part)]
    return without(parts | dict.fromkeys(unsent), [*unsent, *too_large], "too_large")


def _fits(part: Any) -> bool:
    # The list accounts for the payload around the part, which is one more level of nesting.
    return not too_deep([part]) and len(msgspec.json.encode(part)) <= limits.RECORDED_PAYLOAD_BYTES


def receive(store: Store, view: View, caller: Caller, batch: DecodedBatch) -> Receipt:
    mark_unavailable(store, view, caller, batch)
    # Duplicates are rare, so they are looked up only after the table has refused one.
    stored: set[str] = set()
    while True:
        try:
            with store.write() as connection, patterns.shared_limit():
                return _Ingestion(connection, view, caller, store.clock()).run(batch, set(stored))
        except sa.exc.IntegrityError:
            assumed, stored = stored, _stored_ids(store, caller, batch)
            if stored == assumed:
                raise


def _stored_ids(store: Store, caller: Caller, batch: DecodedBatch) -> set[str]:
    column, ids = tables.events.c.id, [event.id for event in batch.events.values()]
    query = sa.select(column).filter_by(token=caller.name).where(column.in_(ids))
    with store.read() as connection:
        return set(connection.scalars(query))


class _Ingestion:
    def __init__(self, connection: sa.Connection, view: View, caller: Caller, now: float) -> None:
        self._connection, self._view, self._caller, self._now = connection, view, caller, now
        self._checker = Checker(connection, view, caller)
        self._records = RecordWriter(connection, view, caller.name, now)
        self._totals = DailyTotals(now, caller.teams)
        self._measure_names = MeasureNames(connection, now)
        self._evidence = BatchEvidence(connection, view, caller, now)
        self._comparisons: list[shadow.ShadowComparison] = []
        self._sessions: dict[str, StoredSession] = {}
        self._changed_sessions: set[str] = set()

    def run(self, batch: DecodedBatch, seen_ids: set[str]) -> Receipt:
        connection, view, token = self._connection, self._view, self._caller.name
        revisions = {  # a new session keeps the revision of its first event
            event.session: view.revisions.get(event.revision or "", view.number)
            for event in reversed(batch.events.values())
        }
        self._sessions = sessions.open_locked(connection, token, revisions, self._now, view.numbers)
        self._feedback = EarlierFeedback(connection, token, batch.events.values())
        receipt = Receipt(0, rejected=list(batch.malformed), ignored=sorted(batch.ignored))
        for index, event in batch.events.items():
            if event.id in seen_ids:
                receipt.duplicates += 1
                continue
            try:
                self._add(event)
            except InvalidRequest as error:
                receipt.rejected.append(Rejection(index, str(error)))
            else:
                seen_ids.add(event.id)
                receipt.accepted += 1
        receipt.rejected.sort(key=lambda each: each.index)
        self._records.save(self._totals)
        sessions.save(
            connection, token, {each: self._sessions[each] for each in self._changed_sessions}
        )
        self._evidence.save()
        shadow.record(connection, self._caller, self._comparisons)
        self._totals.save(connection)
        return receipt

    def _add(self, event: Event) -> None:
        if isinstance(event, RouteEvent):
            self._add_route(event)
            return
        if isinstance(event, MeasureEvent) and event.skill is None:
            self._add_measure_of_session(event)
            return
        target = self._checker.target(event, self._sessions[event.session].revision)
        if isinstance(event, ShadowEvent):
            self._records.shadow(event)
            self._comparisons.append(shadow.ShadowComparison(target.skill, target.version, event))
            return
        if isinstance(event, MeasureEvent):
            self._add_measure(event, target)
            return
        if isinstance(event, CallEvent):
            ended = outcome(event.status, event.error_code)
            self._totals.call(event, target.skill, target.version, ended)
            self._records.call(event, target, ended, self._take_offer(event, target))
        else:
            repeated = self._feedback.add(event, target)
            if not repeated.verdict:
                self._totals.feedback(event, target.skill, target.version)
            self._records.feedback(event, target, repeated.reason)
        self._evidence.add(event, target)

    def _add_measure(self, event: MeasureEvent, target: Target) -> None:
        self._measure_names.admit(target.skill, event.values)
        for name in event.values:
            self._totals.add(event, target.skill, target.version, "measure", name)
        self._records.measure(event, target, self._view.skills[target.skill].judge)
        self._evidence.add(event, target)

    def _add_measure_of_session(self, event: MeasureEvent) -> None:
        if event.version:
            raise InvalidRequest("a measure that names a version must also name its skill")
        # No skill's limit on names applies yet, so the token has one. No skill's key has an @.
        owner = f"@{self._caller.name}"
        self._measure_names.admit(owner, event.values)
        for name in event.values:
            self._totals.add(event, owner, "", "measure", name)
        self._records.measure_of_session(event, self._caller)
        self._evidence.add_for_every_skill(event)

    def _add_route(self, event: RouteEvent) -> None:
        offered = self._checker.known_offers(event)
        versions = {key(each.name): each.version for each in offered}
        self._totals.route(event, versions)
        self._records.route(event, offered)
        first = next(iter(versions), None)
        offer = {"route": event.id, "at": time_of(event, self._now), "first": first}
        self._set_offer(event.session, offer | {"left": versions, "called": []})

    def _take_offer(self, event: CallEvent, target: Target) -> Taken | None:
        """Returns the route that has just offered the skill, if this is its first call since."""
        offer, skill = self._sessions[event.session].offer, target.skill
        if not offer or event.indirect or event.workflow:
            return None
        began = time_of(event, self._now) - (event.duration_ms or 0) / 1000
        if began - offer.get("at", 0) > limits.OFFER_S:  # An old database's has no time.
            return None
        called = offer["called"]
        if skill not in called:
            self._set_offer(event.session, offer := offer | {"called": [*called, skill]})
        if skill not in offer["left"]:
            return None
        left = dict(offer["left"])
        self._totals.add(event, skill, left.pop(skill), "taken")
        if offer["first"] in left:
            self._totals.add(event, offer["first"], left[offer["first"]], "instead", skill)
        self._set_offer(event.session, offer | {"first": None, "left": left})
        if not called:
            return Taken(offer["route"], is_answer=True)
        requires = releases.manifest_of(self._connection, skill, target.version).requires
        return Taken(offer["route"], is_answer=set(called) <= set(map(key, requires)))

    def _set_offer(self, session: str, offer: dict[str, Any]) -> None:
        self._sessions[session] = self._sessions[session]._replace(
            offer=offer if offer["left"] else None
        )
        self._changed_sessions.add(session)
