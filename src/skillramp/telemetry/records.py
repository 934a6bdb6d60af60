"""Reads the records of calls and routed requests, without what the caller may not see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from skillramp.package.names import key
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.view import View
from skillramp.store.database import Store
from skillramp.store.tables import events, tokens
from skillramp.telemetry.daily_totals import DAY_S
from skillramp.telemetry.events import Offered

PAGE = 50
_UNMATCHED_READ = 1000
_UNMATCHED_SHOWN = 20


@dataclass(frozen=True)
class PrivateFields:
    """For the skill's owner and for operators. The last four exist under `capture: payloads`."""

    token: str
    teams: tuple[str, ...]
    session: str
    request: str | None = None
    params: dict[str, Any] | None = None
    data: Any = None
    error_message: str | None = None


@dataclass(frozen=True)
class Record:
    id: str
    at: float
    skill: str | None  # of a request: the one ranked first
    version: str | None
    offered: list[Offered]
    status: str | None
    outcome: str | None
    error_code: str | None
    duration_ms: float | None
    good: bool | None  # the session's feedback on this skill
    private: PrivateFields | None


def is_owner(caller: Caller, skill: SkillState) -> bool:
    return caller.role == "operator" or skill.owner in caller.teams


def records(
    store: Store,
    view: View,
    caller: Caller,
    name: str | None,
    *,
    type: Literal["call", "route"] = "call",
    before: float | None = None,
    version: str | None = None,
    outcome: str | None = None,
    most: int = PAGE,
) -> list[Record]:
    """Returns the newest records of one skill, or else of every skill that the caller owns."""
    visible = view.visible(caller)
    query = sa.select(events).filter_by(type=type).order_by(events.c.at.desc()).limit(most)
    if name:
        query = query.where(events.c.skill == key(view.find(caller, name).name))
    elif caller.role != "operator":
        owned = [skill for skill, state in visible.items() if is_owner(caller, state)]
        query = query.where(events.c.skill.in_(owned))
    if before:
        query = query.where(events.c.at < before)
    if version:
        query = query.where(events.c.version == version)
    if outcome:
        query = query.where(events.c.outcome == outcome)
    with store.read() as connection:
        found = connection.execute(query).all()
        routes = _routes(connection, found) if type == "call" else {}
        feedback = _feedback(connection, found) if found and type == "call" else {}
        teams = _teams(connection, found)

    def record(row: sa.Row[Any]) -> Record:
        route = row if type == "route" else routes.get((row.token, row.detail["route"]))
        offered = [Offered(**each) for each in route.detail["offered"]] if route else []
        skill = visible.get(row.skill)
        payload = ((route and route.payload) or {}) | (row.payload or {})
        mine = caller.role == "operator" or (skill and is_owner(caller, skill))
        return Record(
            row.id,
            row.at,
            skill.name if skill else row.skill,
            row.version,
            [each for each in offered if key(each.name) in visible],
            row.detail.get("status"),
            row.outcome,
            row.error_code,
            row.duration_ms,
            feedback.get((row.token, row.session, row.skill)),
            PrivateFields(row.token, teams[row.token], row.session, **payload) if mine else None,
        )

    return [record(row) for row in found]


def unmatched_requests(store: Store, caller: Caller, since: float) -> dict[str, int]:
    """Returns the commonest recent requests that no skill fitted. Only operators get any."""
    if caller.role != "operator":
        return {}
    query = sa.select(events.c.payload).where(events.c.skill.is_(None), events.c.at >= since)
    with store.read() as connection:
        latest = connection.scalars(query.order_by(events.c.at.desc()).limit(_UNMATCHED_READ))
        texts = Counter(payload["request"] for payload in latest if payload)
    return dict(texts.most_common(_UNMATCHED_SHOWN))


def _teams(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> dict[str, tuple[str, ...]]:
    query = sa.select(tokens).where(tokens.c.name.in_({row.token for row in rows}))
    return {t.name: tuple(t.teams) for t in connection.execute(query.order_by(tokens.c.created_at))}


def _routes(
    connection: sa.Connection, calls: Sequence[sa.Row[Any]]
) -> dict[tuple[str, str], sa.Row[Any]]:
    ids = {row.detail["route"] for row in calls} - {None}
    tokens = {row.token for row in calls}
    query = sa.select(events).where(events.c.token.in_(tokens), events.c.id.in_(ids))
    return {(row.token, row.id): row for row in connection.execute(query)}


def _feedback(
    connection: sa.Connection, calls: Sequence[sa.Row[Any]]
) -> dict[tuple[str, str, str], bool]:
    query = sa.select(events.c.token, events.c.session, events.c.skill, events.c.outcome).where(
        events.c.skill.in_({row.skill for row in calls}),
        events.c.at.between(calls[-1].at, calls[0].at + DAY_S),
        events.c.type == "feedback",
        events.c.session.in_({row.session for row in calls}),
    )
    found = connection.execute(query.order_by(events.c.at))
    return {(token, session, skill): label == "good" for token, session, skill, label in found}
