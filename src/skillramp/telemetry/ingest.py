"""Records a batch of events in one transaction: raw rows, daily totals and a canary's evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.sessions import latest
from skillramp.package.names import key
from skillramp.package.result import outcome
from skillramp.releases import queries
from skillramp.rollout import session_counts
from skillramp.rollout.analysis import evidence
from skillramp.snapshot.assign import assign, may_see, share
from skillramp.snapshot.model import Pin, SkillState
from skillramp.snapshot.view import View
from skillramp.store import bulk, sessions
from skillramp.store.tables import events, totals
from skillramp.telemetry import redaction
from skillramp.telemetry.daily_totals import DAY_S, time_bucket
from skillramp.telemetry.events import Call, Event, Feedback, Route

_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_SEEN = sa.select(events.c.id).where(
    events.c.token == sa.bindparam("token"), events.c.id.in_(sa.bindparam("ids", expanding=True))
)
_BLANK = dict.fromkeys(events.columns.keys())
_MARKS = {"fine": 0, "refusal": evidence.REFUSED, "error": evidence.FAILED}


@dataclass(frozen=True)
class Rejection:
    index: int
    reason: str


@dataclass
class Receipt:
    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)


def receive(context: RequestContext, raws: Sequence[msgspec.Raw]) -> Receipt:
    read: dict[int, Event] = {}
    malformed = []
    for index, raw in enumerate(raws):
        try:
            read[index] = _DECODER.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            malformed.append(Rejection(index, str(error)[:200]))
    named = {event.revision for event in read.values() if event.revision}
    view = context.view if named <= context.view.revisions.keys() else latest(context)
    # An event is seldom sent twice, so nobody looks for it until the table refuses one.
    seen: set[str] = set()
    while True:
        try:
            with context.node.store.write() as connection:
                receipt = _Intake(context, view, connection).take(read, set(seen))
            break
        except sa.exc.IntegrityError:
            with context.node.store.read() as connection:
                assumed, seen = seen, _seen(connection, context, read)
            if seen == assumed:
                raise
    receipt.rejected = sorted([*malformed, *receipt.rejected], key=lambda each: each.index)
    return receipt


def _seen(connection: sa.Connection, context: RequestContext, read: dict[int, Event]) -> set[str]:
    ids = [event.id for event in read.values()]
    return set(connection.scalars(_SEEN, {"token": context.caller.name, "ids": ids}))


class _Intake:
    def __init__(self, context: RequestContext, view: View, connection: sa.Connection) -> None:
        self._context, self._view, self._connection = context, view, connection
        self._caller = context.caller
        self._now = context.node.store.clock()
        self._day = int(self._now // DAY_S)
        self._keeps_payloads = view.settings.capture == "payloads"
        self._rows: list[dict[str, Any]] = []
        self._totals: Counter[tuple[str, int, str, str, str]] = Counter()
        self._observations: list[session_counts.Observation] = []
        self._pins: dict[str, Pin] = {}
        self._offers_changed: set[str] = set()

    def take(self, read: dict[int, Event], seen: set[str]) -> Receipt:
        connection, view, token = self._connection, self._view, self._caller.name
        wanted = {
            event.session: view.revisions.get(event.revision or "", view.number)
            for event in reversed(read.values())
        }
        self._pins = sessions.pin(connection, token, wanted, self._now, view.numbers)
        receipt = Receipt()
        for index, event in read.items():
            if event.id in seen:
                receipt.duplicates += 1
            elif reason := self._route(event) if isinstance(event, Route) else self._use(event):
                receipt.rejected.append(Rejection(index, reason))
            else:
                seen.add(event.id)
        receipt.accepted = len(self._rows)
        bulk.insert(connection, events, self._rows)
        sessions.save(connection, token, {s: self._pins[s] for s in self._offers_changed})
        session_counts.record(connection, self._caller, self._observations, self._now)
        bulk.add_counts(connection, totals, self._totals)
        return receipt

    def _route(self, event: Route) -> str | None:
        offered = [each for each in event.offered if self._has(each.name, each.version)]
        versions = {key(each.name): each.version for each in offered}
        if event.offered and not offered:
            return "it offers no known release"
        for skill, version in versions.items():
            self._count(skill, version, "offered")
        if not offered:
            self._count("", "", "unmatched")
        first = next(iter(versions), None)
        self._hold_offer(event.session, {"route": event.id, "first": first, "left": versions})
        payload = redaction.kept({"request": event.request}) if self._keeps_payloads else None
        about = {"skill": first, "version": versions.get(first or ""), "payload": payload}
        self._keep(event, "route", detail={"offered": offered}, **about)
        return None

    def _use(self, event: Call | Feedback) -> str | None:
        if (state := self._skill(event.skill)) is None:
            return f"there is no skill named {event.skill[:100]!r}"
        skill = key(state.name)
        number = self._view.revisions.get(event.revision or "", self._pins[event.session].revision)
        given = assign(state, self._caller, event.session, number)
        version = event.version or (given and given.version) or ""
        if version not in state.offers and not self._has(skill, version):
            return f"{state.name} has no version {version[:100]!r}"
        if isinstance(event, Call):
            marks, duration_ms = self._call(event, skill, version), event.duration_ms
        else:
            label = "good" if event.good else "bad"
            self._count(skill, version, "feedback", label)
            self._keep(event, "feedback", skill=skill, version=version, outcome=label)
            marks, duration_ms = 0 if event.good else evidence.DISLIKED, None
        # The server works out the arm itself, and a report of another version is no evidence.
        trial = given.trial if given and given.version == version else None
        if marks is not None and trial and trial.rollout:
            canary, placed = version == trial.canary, share(trial.percent)
            self._observations.append(
                session_counts.Observation(
                    trial.rollout, event.session, canary, placed, marks, duration_ms
                )
            )
        return None

    def _call(self, event: Call, skill: str, version: str) -> int | None:
        """Answers the marks that it gives its session, or None where it is no evidence."""
        ended = outcome(event.status, event.error_code)
        duration_ms = None if ended == "not_run" else event.duration_ms
        self._count(skill, version, "outcome", ended)
        if event.error_code and ended != "fine":
            self._count(skill, version, "code", event.error_code)
        if duration_ms is not None:
            self._count(skill, version, "time", time_bucket(duration_ms))
        for team in self._caller.teams or ("",):
            self._count(skill, version, "team", team)
        payload = None
        if self._keeps_payloads:
            parts = {name: getattr(event, name) for name in ("params", "data", "error_message")}
            payload = redaction.kept(parts, queries.manifest_of(self._connection, skill, version))
        self._keep(
            event,
            "call",
            skill=skill,
            version=version,
            outcome=ended,
            error_code=event.error_code,
            duration_ms=duration_ms,
            detail={"status": event.status, "route": self._take_offer(event.session, skill)},
            payload=payload,
        )
        return None if event.forced else _MARKS.get(ended)

    def _take_offer(self, session: str, skill: str) -> str | None:
        """The id of the route that offered this skill, for the first call that follows it."""
        offer = self._pins[session].offer
        if not offer or skill not in offer["left"]:
            return None
        left = dict(offer["left"])
        self._count(skill, left.pop(skill), "taken")
        if offer["first"] in left:
            self._count(offer["first"], left[offer["first"]], "instead", skill)
        self._hold_offer(session, offer | {"first": None, "left": left})
        return str(offer["route"])

    def _hold_offer(self, session: str, offer: dict[str, Any]) -> None:
        self._pins[session] = self._pins[session]._replace(offer=offer if offer["left"] else None)
        self._offers_changed.add(session)

    def _skill(self, name: str) -> SkillState | None:
        state = self._view.skills.get(key(name))
        return state if state and may_see(self._caller, state) else None

    def _has(self, name: str, version: str) -> bool:
        if (state := self._skill(name)) is None:
            return False
        return version in state.offers or version in queries.releases_of(self._connection, name)

    def _count(self, skill: str, version: str, metric: str, label: str = "") -> None:
        self._totals[skill, self._day, version, metric, label] += 1

    def _keep(self, event: Event, type: str, **columns: Any) -> None:
        identity = {"token": self._caller.name, "id": event.id, "session": event.session}
        at = self._now + len(self._rows) * 1e-6  # keeps the batch's order, for paging
        self._rows.append({**_BLANK, **identity, "at": at, "type": type, **columns})
