"""Decodes a batch of events, and checks each one against the published skills."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from skillramp.errors import InvalidRequest
from skillramp.package.names import key
from skillramp.releases import queries
from skillramp.snapshot.assign import Assignment, assign, may_see
from skillramp.snapshot.measures import check_measures
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.view import View
from skillramp.telemetry.events import Call, Event, Feedback, Measure, Offered, Route, ShadowRun

_MOST_IGNORED = 20
# This decoder is tried first. Only an event that it refuses is searched for unknown fields.
_STRICT: msgspec.json.Decoder[Any] = msgspec.json.Decoder(
    reduce(or_, (type(k.__name__, (k,), {}, forbid_unknown_fields=True) for k in get_args(Event)))
)
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


@dataclass(frozen=True)
class Rejection:
    index: int
    reason: str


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
        if fields.get("type") == msgspec.Raw(b'"measure"') and "values" in fields:
            check_measures(msgspec.json.decode(fields["values"], type=dict))  # names the measure
        event = _DECODER.decode(raw)
        for name in fields.keys() - {"type", *event.__struct_fields__}:
            if len(ignored) < _MOST_IGNORED:
                ignored.add(name[:100])
    if isinstance(event, Measure):
        check_measures(event.values)
    return event


@dataclass(frozen=True)
class Checker:
    """Raises `InvalidRequest` for an event about a release that the caller cannot know of."""

    connection: sa.Connection
    view: View
    caller: Caller

    def target(self, event: Call | Feedback | Measure | ShadowRun, pinned_revision: int) -> Target:
        if (state := self._skill(event.skill)) is None:
            raise InvalidRequest(f"there is no skill named {event.skill[:100]!r}")
        revision = self.view.revisions.get(event.revision or "", pinned_revision)
        assignment = assign(state, self.caller, event.session, revision)
        version = event.version or (assignment and assignment.version) or ""
        if not self._is_released(state, version):
            raise InvalidRequest(f"{state.name} has no version {version[:100]!r}")
        return Target(key(state.name), version, assignment)

    def known_offers(self, event: Route) -> list[Offered]:
        known = [e for e in event.offered if self._is_released(self._skill(e.name), e.version)]
        if event.offered and not known:
            raise InvalidRequest("it offers no known release")
        return known

    def _skill(self, name: str) -> SkillState | None:
        state = self.view.skills.get(key(name))
        return state if state and may_see(self.caller, state) else None

    def _is_released(self, state: SkillState | None, version: str) -> bool:
        return state is not None and (
            version in state.offers or version in queries.releases_of(self.connection, state.name)
        )
