"""Reads the records of calls, requests and feedback, without what the caller may not see."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.ingest.daily_totals import DAY_S
from skillramp.catalog.insight.usage import first_day
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import HAS_REASON, events, tokens
from skillramp.catalog.store.view import View
from skillramp.core.errors import InvalidRequest
from skillramp.core.protocol.events import Offered
from skillramp.core.protocol.usage import (
    FeedbackQuery,
    FeedbackReason,
    FeedbackReasons,
    PrivateFields,
    Record,
    RecordsQuery,
)
from skillramp.core.reasons import reason
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState

_UNMATCHED_SHOWN = 20

_Row = sa.Row[Any]
_EventKey = tuple[str, str]  # the token's name and the event's id


def is_owner(caller: Caller, skill: SkillState) -> bool:
    return caller.reads_all or skill.owner in caller.teams


def records(store: Store, view: View, caller: Caller, query: RecordsQuery) -> list[Record]:
    """Returns the newest records of one skill, or else of every skill that the caller owns."""
    visible = view.visible(caller)
    with store.read() as connection:
        found = _page(connection, _select(view, caller, query), query.before, query.limit)
        history = _session_history(connection, found)
        routes = _routes(connection, found)
        teams = _teams(connection, found)
    feedback = _feedback_by_call(history)

    def owns(skill: str | None) -> bool:
        state = visible.get(skill or "")
        return caller.reads_all or (state is not None and is_owner(caller, state))

    calls = (row for row in history if row.type == "call" and owns(row.skill))
    led_to_own_call = {(row.token, row.detail["route"]) for row in calls if _has_request(row)}

    def may_read(row: _Row) -> bool:
        if row.type == "call" or caller.reads_all:
            return owns(row.skill)
        # Being ranked first is not enough: the request may have been meant for another skill.
        is_own_request = not set(teams.get(row.token, ())).isdisjoint(caller.teams)
        return (row.token, row.id) in led_to_own_call or (is_own_request and owns(row.skill))

    def record(row: _Row) -> Record:
        route = row if row.type == "route" else routes.get((row.token, row.detail["route"]))
        offered = [Offered(**each) for each in route.detail["offered"]] if route else []
        asked = (route.payload or {}) if route and _has_request(row) else {}
        called = row.payload or {}
        parts = asked | called | {"omitted": asked.get("omitted", {}) | called.get("omitted", {})}
        if caller.role == "auditor":
            parts = {}
        # Only `skillramp mcp` on a local database reports without a token. It is in every team.
        caller_teams = teams.get(row.token, view.teams)
        good, why = feedback.get((row.token, row.id), (None, None))
        trace = row.trace_id, view.settings.link_to_trace(row.trace_id)
        private = PrivateFields(row.token, caller_teams, row.session, why, *trace, **parts)
        return Record(
            row.id,
            row.at,
            visible[row.skill].name if row.skill in visible else row.skill,
            row.version,
            [each for each in offered if key(each.name) in visible],
            row.detail.get("status"),
            row.outcome,
            row.error_code,
            row.duration_ms,
            good,
            private if may_read(row) else None,
        )

    return [record(row) for row in found]


def unmatched_requests(store: Store, caller: Caller, since: float) -> dict[str, int]:
    """Returns the commonest requests that no skill fitted. Only operators get any."""
    if caller.role != "operator":
        return {}
    payload, times = sa.cast(events.c.payload, sa.Text), sa.func.count()
    query = sa.select(payload, times).where(events.c.skill.is_(None), events.c.at >= since)
    query = query.where(events.c.outcome.is_(None), payload.startswith('{"request"'))
    query = query.group_by(payload).order_by(times.desc(), sa.func.max(events.c.at).desc())
    texts: Counter[str] = Counter()
    with store.read() as connection:
        for text, count in connection.execute(query.limit(_UNMATCHED_SHOWN)):
            texts[msgspec.json.decode(text)["request"]] += count
    return dict(texts)


def _select(view: View, caller: Caller, query: RecordsQuery) -> sa.Select[Any]:
    filters = {
        name: getattr(query, name) for name in ("version", "outcome", "error_code", "session")
    }
    chosen = sa.select(events).filter_by(type=query.type, **{n: v for n, v in filters.items() if v})
    if query.skill:
        skill = view.find(caller, query.skill)
        if query.session and not is_owner(caller, skill):
            raise InvalidRequest(reason("session_filter_is_private", name=skill.name))
        chosen = chosen.where(events.c.skill == key(skill.name))
    elif not caller.reads_all:
        owned = [name for name, skill in view.visible(caller).items() if is_owner(caller, skill)]
        chosen = chosen.where(events.c.skill.in_(owned))
    return chosen


def _page(
    connection: sa.Connection, chosen: sa.Select[Any], before: float, limit: int
) -> list[_Row]:
    """Returns the newest rows before a time, and past `limit` those that share the last one's.

    The next page begins below that time, so it would skip them.
    """
    older = chosen.where(events.c.at < before) if before else chosen
    rows = list(connection.execute(older.order_by(events.c.at.desc()).limit(limit)))
    if len(rows) < limit:
        return rows
    last = rows[-1].at
    tied = connection.execute(chosen.where(events.c.at == last))
    return [*(row for row in rows if row.at > last), *tied] or rows


def _has_request(row: _Row) -> bool:
    return not row.detail.get("without_request")


def _teams(connection: sa.Connection, rows: Sequence[_Row]) -> dict[str, tuple[str, ...]]:
    query = sa.select(tokens).where(tokens.c.name.in_({row.token for row in rows}))
    return {t.name: tuple(t.teams) for t in connection.execute(query.order_by(tokens.c.created_at))}


def _routes(connection: sa.Connection, rows: Sequence[_Row]) -> dict[_EventKey, _Row]:
    """Returns the routes that led to these calls."""
    ids = {row.detail.get("route") for row in rows} - {None}
    query = sa.select(events).where(events.c.token.in_({row.token for row in rows}))
    return {(r.token, r.id): r for r in connection.execute(query.where(events.c.id.in_(ids)))}


def _session_history(connection: sa.Connection, rows: Sequence[_Row]) -> list[_Row]:
    """Returns the calls and the feedback of these records' sessions, oldest first."""
    query = sa.select(*events.c["token", "id", "session", "type", "skill", "version"])
    query = query.add_columns(*events.c["at", "outcome", "detail"]).where(events.c.type != "route")
    found = connection.execute(query.where(events.c.session.in_({row.session for row in rows})))
    return sorted(found, key=lambda row: row.at)


def _feedback_by_call(history: Sequence[_Row]) -> dict[_EventKey, tuple[bool, str | None]]:
    """Gives each piece of feedback to the session's latest call of that release before it."""

    def subject(row: _Row) -> tuple[str, ...]:
        return row.token, row.session, row.skill, row.version

    # Feedback that was reported before any call belongs to the first one.
    latest = {subject(row): row.id for row in reversed(history) if row.type == "call"}
    found = {}
    for row in history:
        if row.type == "call":
            latest[subject(row)] = row.id
        elif row.type == "feedback" and subject(row) in latest:
            why = row.detail["reason"] if row.detail else None
            found[row.token, latest[subject(row)]] = row.outcome == "good", why
    return found


def latest_reasons(
    store: Store, view: View, caller: Caller, query: FeedbackQuery
) -> FeedbackReasons:
    """Returns the newest reasons for the skills that the caller owns, or for one of them."""
    visible = view.visible(caller)
    wanted = [key(view.find(caller, query.skill).name)] if query.skill else visible
    owned = {each for each in wanted if is_owner(caller, visible[each])}
    if not owned:
        return FeedbackReasons([], 0)
    is_first = events.c.detail["repeated"].as_boolean().is_not(True)
    since = first_day(store, query.days) * DAY_S
    given = sa.select(events).where(HAS_REASON, is_first, events.c.at >= since)
    # As an expression it has no index. With one, SQLite may read all of a busy skill's calls.
    given = given.where(events.c.skill.concat("").in_(owned))
    with store.read_together() as connection:
        found = _page(connection, given, query.before, query.limit)
        total = connection.scalar(given.with_only_columns(sa.func.count(events.c.at)))
    reasons = [
        FeedbackReason(
            row.at,
            visible[row.skill].name,
            row.version,
            row.token,
            row.outcome == "good",
            row.detail["reason"],
        )
        for row in found
    ]
    return FeedbackReasons(reasons, total or 0)
