"""Decodes a batch of events, and checks each one against the published skills."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.ingest.daily_totals import DAY_S
from skillramp.catalog.search import router_of
from skillramp.catalog.store import releases
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import totals
from skillramp.catalog.store.view import View
from skillramp.core import limits
from skillramp.core.assign import Assignment, assign, may_see
from skillramp.core.errors import InvalidRequest
from skillramp.core.protocol.events import (
    CallEvent,
    Event,
    FeedbackEvent,
    MeasureEvent,
    Offered,
    Rejection,
    RouteEvent,
    ShadowEvent,
    check_measures,
)
from skillramp.core.routing.router import Router
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState
from skillramp.rollout.signals import KNOWN_MEASURES

_MOST_IGNORED = 20
# This decoder is tried first. Only an event that it refuses is searched for unknown fields.
_STRICT: msgspec.json.Decoder[Any] = msgspec.json.Decoder(
    reduce(or_, (type(k.__name__, (k,), {}, forbid_unknown_fields=True) for k in get_args(Event)))
)
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class DecodedBatch(NamedTuple):
    events: dict[int, Event]  # by position in the batch
    malformed: list[Rejection]
    ignored: set[str]  # the names of fields that this server does not know


class Target(msgspec.Struct, frozen=True):
    """The release that an event is about."""

    skill: str  # a `names.key`
    version: str
    assignment: Assignment | None  # what the server gives this session, whatever was reported


def decode(raws: Sequence[msgspec.Raw]) -> DecodedBatch:
    batch = DecodedBatch({}, [], set())
    for index, raw in enumerate(raws):
        try:
            batch.events[index] = _decode_one(raw, batch.ignored)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InvalidRequest) as error:
            batch.malformed.append(Rejection(index, str(error)[:200]))
    return batch


def _decode_one(raw: msgspec.Raw, ignored: set[str]) -> Event:
    try:
        event: Event = _STRICT.decode(raw)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
        is_measure = fields.get("type") == msgspec.Raw(b'"measure"')
        if is_measure and "values" in fields and "not_judged" not in fields:
            check_measures(msgspec.json.decode(fields["values"], type=dict))  # names the measure
        event = _DECODER.decode(raw)
        for name in fields.keys() - {"type", *event.__struct_fields__}:
            if len(ignored) < _MOST_IGNORED:
                ignored.add(name[:100])
    if isinstance(event, MeasureEvent):
        if (event.judge or event.not_judged) and not (event.judge and event.skill):
            raise InvalidRequest("a judge's report must name the judge and the skill")
        if event.not_judged and event.values:
            raise InvalidRequest("a report with `not_judged` cannot have values")
        if not event.not_judged:
            check_measures(event.values)
    return event


@dataclass(frozen=True)
class Checker:
    """Raises `InvalidRequest` for an event about a release that the caller cannot know of."""

    connection: sa.Connection
    view: View
    caller: Caller

    def target(
        self, event: CallEvent | FeedbackEvent | MeasureEvent | ShadowEvent, stored_revision: int
    ) -> Target:
        if (state := self._skill(name := event.skill or "")) is None:
            raise InvalidRequest(f"there is no skill named {name[:100]!r}")
        revision = self.view.revisions.get(event.revision or "", stored_revision)
        assignment = assign(state, self.caller, event.session, revision)
        version = event.version or (assignment and assignment.version) or ""
        if not self._is_released(state, version):
            raise InvalidRequest(f"{state.name} has no version {version[:100]!r}")
        return Target(key(state.name), version, assignment)

    def known_offers(self, event: RouteEvent) -> list[Offered]:
        known = [e for e in event.offered if self._is_released(self._skill(e.name), e.version)]
        if event.offered and not known:
            raise InvalidRequest("it offers no known release")
        return known

    def _skill(self, name: str) -> SkillState | None:
        state = self.view.skills.get(key(name))
        is_seen = state and may_see(self.caller, state)
        return self.view.offered_to(self.caller, state) if state and is_seen else None

    def _is_released(self, state: SkillState | None, version: str) -> bool:
        return state is not None and (
            version in state.offers or version in releases.releases_of(self.connection, state.name)
        )


_EVERYONE = Caller(role="operator")


def mark_unavailable(store: Store, view: View, caller: Caller, batch: DecodedBatch) -> None:
    """Routes each request without an offer again, over all skills. A client cannot do that."""

    def build() -> Router:
        skills = view.visible(_EVERYONE).values()
        return router_of(store, _EVERYONE, (skill for skill in skills if skill.active_version))

    routes = (event for event in batch.events.values() if isinstance(event, RouteEvent))
    for event in routes:
        if event.offered or event.unavailable or not event.request:
            continue
        if len(visible := view.visible(caller)) < len(view.visible(_EVERYONE)):
            best = view.memo(_EVERYONE, "offered router", build).search(event.request, k=1)
            event.unavailable = any(key(match.listing.name) not in visible for match in best)


KEEP_DAYS = 30  # a name that nobody reports for this long makes room for another


class MeasureNames:
    """The names in use, read once for each skill in a batch."""

    def __init__(self, connection: sa.Connection, now: float) -> None:
        self._connection, self._now = connection, now
        self._by_skill: dict[str, set[str]] = {}

    def admit(self, skill: str, names: Collection[str]) -> None:
        """Raises `InvalidRequest` if a name is one too many. Known and planned ones always fit."""
        if skill not in self._by_skill:
            query = sa.select(totals.c.label).distinct().filter_by(skill=skill, metric="measure")
            recent = query.where(totals.c.day >= int(self._now // DAY_S) - KEEP_DAYS)
            self._by_skill[skill] = set(self._connection.scalars(recent))
        known = self._by_skill[skill]
        if len(known | set(names)) > limits.MEASURES_PER_SKILL and (new := set(names) - known):
            stored = storage.load(self._connection, [skill], self._now).values()
            planned = {each.name for update in stored for each in update.history.plan.measures}
            if refused := sorted(new - planned - KNOWN_MEASURES.keys()):
                raise InvalidRequest(
                    f"a skill has at most {limits.MEASURES_PER_SKILL} measures, "
                    f"and {refused[0]} is one more"
                )
        known.update(names)
