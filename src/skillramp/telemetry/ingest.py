"""Stores a batch of events in one transaction: records, daily totals and rollout evidence."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from skillramp.errors import InvalidRequest
from skillramp.package.names import key
from skillramp.package.result import outcome
from skillramp.rollout import session_counts, shadow
from skillramp.snapshot.model import Caller, Pin
from skillramp.snapshot.view import View
from skillramp.store import sessions, tables
from skillramp.store.database import Store
from skillramp.telemetry import evidence
from skillramp.telemetry.batch import Checker, DecodedBatch, Rejection, Target
from skillramp.telemetry.daily_totals import DailyTotals
from skillramp.telemetry.events import Call, Event, Measure, Route, ShadowRun
from skillramp.telemetry.measure_names import MeasureNames
from skillramp.telemetry.record_writer import RecordWriter
from skillramp.telemetry.unshared_skills import mark_unavailable


@dataclass
class Receipt:
    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # fields that this server does not know


def receive(store: Store, view: View, caller: Caller, batch: DecodedBatch) -> Receipt:
    mark_unavailable(view, caller, batch)
    # Duplicates are rare, so they are looked up only after the table has refused one.
    stored: set[str] = set()
    while True:
        try:
            with store.write() as connection:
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
        self._records = RecordWriter(connection, caller.name, now, view.settings.capture)
        self._totals = DailyTotals(now, caller.teams)
        self._measure_names = MeasureNames(connection, now)
        self._observations: list[session_counts.Observation] = []
        self._comparisons: list[shadow.Comparison] = []
        self._pins: dict[str, Pin] = {}
        self._changed_pins: set[str] = set()

    def run(self, batch: DecodedBatch, seen_ids: set[str]) -> Receipt:
        connection, view, token = self._connection, self._view, self._caller.name
        revisions = {  # a new session is pinned to the revision of its first event
            event.session: view.revisions.get(event.revision or "", view.number)
            for event in reversed(batch.events.values())
        }
        self._pins = sessions.pin(connection, token, revisions, self._now, view.numbers)
        receipt = Receipt(rejected=list(batch.malformed), ignored=sorted(batch.ignored))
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
        self._records.save()
        sessions.save(connection, token, {each: self._pins[each] for each in self._changed_pins})
        session_counts.record(connection, self._caller, self._observations, self._now)
        shadow.record(connection, self._caller, self._comparisons)
        self._totals.save(connection)
        return receipt

    def _add(self, event: Event) -> None:
        if isinstance(event, Route):
            self._add_route(event)
            return
        target = self._checker.target(event, self._pins[event.session].revision)
        if isinstance(event, ShadowRun):
            found = event.session, event.failed, event.stable_failed, event.paths
            self._comparisons.append(shadow.Comparison(target.skill, target.version, *found))
            return
        if isinstance(event, Measure):
            self._add_measure(event, target)
            return
        if isinstance(event, Call):
            ended = outcome(event.status, event.error_code)
            self._totals.call(event, target.skill, target.version, ended)
            self._records.call(event, target, ended, self._take_offer(event, target.skill))
        else:
            self._totals.feedback(event, target.skill, target.version)
            self._records.feedback(event, target)
        if observation := evidence.observation(self._connection, event, target):
            self._observations.append(observation)

    def _add_measure(self, event: Measure, target: Target) -> None:
        self._measure_names.admit(target.skill, event.values)
        for name in event.values:
            self._totals.add(event, target.skill, target.version, "measure", name)
        self._records.measure(event, target)
        if observation := evidence.of_measure(event, target, self._view.skills[target.skill]):
            self._observations.append(observation)

    def _add_route(self, event: Route) -> None:
        offered = self._checker.known_offers(event)
        versions = {key(each.name): each.version for each in offered}
        self._totals.route(event, versions)
        self._records.route(event, offered)
        first = next(iter(versions), None)
        self._set_offer(event.session, {"route": event.id, "first": first, "left": versions})

    def _take_offer(self, event: Call, skill: str) -> str | None:
        """Returns the id of the route that offered `skill`, if this is its first call since."""
        offer = self._pins[event.session].offer
        if not offer or skill not in offer["left"]:
            return None
        left = dict(offer["left"])
        self._totals.add(event, skill, left.pop(skill), "taken")
        if offer["first"] in left:
            self._totals.add(event, offer["first"], left[offer["first"]], "instead", skill)
        self._set_offer(event.session, offer | {"first": None, "left": left})
        return str(offer["route"])

    def _set_offer(self, session: str, offer: dict[str, Any]) -> None:
        self._pins[session] = self._pins[session]._replace(offer=offer if offer["left"] else None)
        self._changed_pins.add(session)
