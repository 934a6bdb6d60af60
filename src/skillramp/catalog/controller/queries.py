"""What the site reads about past and present rollouts."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store.tables import events, readings, refusals, rollouts, shadow_findings
from skillramp.core.skill.names import key
from skillramp.rollout.plan import DEFAULTS, PLANS, plan_name
from skillramp.rollout.state import OPEN, Rollout

_LATEST_CALLS = 10_000
_SLOWEST_CLOCK_S = 86400  # a reporter may even be in the wrong time zone

# A skill's rollouts are numbered from 1, since their ids would reveal how many are hidden.
_others = rollouts.alias()
_ATTEMPT = (
    sa.select(sa.func.count())
    .where(_others.c.skill == rollouts.c.skill, _others.c.id <= rollouts.c.id)
    .scalar_subquery()
)
_IDS = sa.select(rollouts.c.id, rollouts.c.skill)
_LATEST_CHANGE = rollouts.c.state_at.desc(), rollouts.c.id.desc()


def open_ids(connection: sa.Connection, skills: Container[str]) -> list[int]:
    """Returns the ids of these skills' open rollouts, newest first."""
    query = _IDS.where(rollouts.c.phase.in_(OPEN)).order_by(rollouts.c.id.desc())
    return [number for number, skill in connection.execute(query) if skill in skills]


def ended_ids(connection: sa.Connection, skills: Container[str], most: int) -> list[int]:
    """Returns the ids of these skills' rollouts that ended last, and that are not watched."""
    with connection.execute(_IDS.filter_by(phase="ended").order_by(*_LATEST_CHANGE)) as found:
        return list(islice((number for number, skill in found if skill in skills), most))


def watched_ids(connection: sa.Connection, skills: Container[str]) -> tuple[list[int], list[int]]:
    """Returns the ids of these skills' watched rollouts: those with an alarm, and the others."""
    query = _IDS.add_columns(rollouts.c.data).filter_by(phase="watched").order_by(*_LATEST_CHANGE)
    found = connection.execute(query)
    alarms = {number: data["alarm_at"] for number, skill, data in found if skill in skills}
    latest_first = sorted(alarms, key=alarms.__getitem__, reverse=True)
    return [n for n in latest_first if alarms[n]], [n for n in latest_first if not alarms[n]]


def with_attempts(connection: sa.Connection, ids: Sequence[int]) -> dict[int, tuple[Rollout, int]]:
    """Returns each rollout by its id, with its number among its skill's rollouts."""
    query = sa.select(rollouts.c.id, rollouts.c.data, _ATTEMPT).where(rollouts.c.id.in_(ids))
    found = connection.execute(query)
    return {number: (msgspec.convert(data, Rollout), attempt) for number, data, attempt in found}


def attempts(connection: sa.Connection, name: str) -> dict[int, Rollout]:
    """Returns a skill's rollouts by their numbers, newest first."""
    query = sa.select(rollouts.c.data).filter_by(skill=key(name)).order_by(rollouts.c.id)
    found = enumerate(msgspec.convert(connection.scalars(query).all(), list[Rollout]), 1)
    return dict(reversed(list(found)))


def evidence_over_time(
    connection: sa.Connection, rollout: Rollout
) -> list[tuple[float, dict[str, float]]]:
    query = sa.select(readings.c.at, readings.c.data).filter_by(rollout=rollout.id)
    found = connection.execute(query.order_by(readings.c.at))
    return [(at, data) for at, data in found]


class Errors(NamedTuple):
    codes: list[tuple[str, int, int]]  # each with its calls on the canary and on stable
    canary_outcomes: set[str]
    calls_read: int


def error_codes(connection: sa.Connection, rollout: Rollout, now: float) -> Errors:
    """Returns the error codes among the rollout's latest calls, commonest first."""
    end = rollout.state_at if rollout.ending in ("rolled_back", "superseded") else now
    start = rollout.started_at or rollout.created_at
    calls = sa.and_(events.c.skill == key(rollout.name), events.c.type == "call")
    # A record has its reporter's time, by which the canary's first calls may precede its start.
    first = sa.select(events.c.at).where(calls, events.c.version == rollout.canary)
    first = first.where(events.c.at.between(start - _SLOWEST_CLOCK_S, start))
    start = connection.scalar(first.order_by(events.c.at).limit(1)) or start
    latest = (
        sa.select(events.c.error_code, events.c.outcome, events.c.version)
        .where(calls, events.c.at.between(start, end + 0.001))  # a batch spans up to 1 ms
        .where(events.c.version.in_([rollout.canary, rollout.stable or ""]))
        .order_by(events.c.at.desc())
        .limit(_LATEST_CALLS)
        .subquery()
    )
    grouped = connection.execute(sa.select(latest, sa.func.count()).group_by(*latest.c)).all()
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for code, outcome, version, count in grouped:
        if code and outcome != "fine":
            counts[code][version != rollout.canary] += count
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)
    return Errors(
        [(code, counts[code][0], counts[code][1]) for code in commonest],
        {outcome for _, outcome, version, _ in grouped if version == rollout.canary},
        sum(row[-1] for row in grouped),
    )


def shadow_error_codes(connection: sa.Connection, rollout: Rollout) -> list[tuple[str, int]]:
    """Returns the codes with which only the new version failed, each with its sessions."""
    code, sessions = shadow_findings.c.path, sa.func.count()
    query = sa.select(code, sessions).filter_by(rollout=rollout.id, kind="error_code")
    found = connection.execute(query.group_by(code).order_by(sessions.desc(), code))
    return [(code, count) for code, count in found]


def refused_plans(connection: sa.Connection, name: str) -> list[str]:
    """Returns why sync refused the skill's plan or the default plan."""
    plans = connection.execute(sa.select(refusals).where(refusals.c.path.startswith(f"{PLANS}/")))
    return [message for path, message in plans if plan_name(path) in (DEFAULTS, key(name))]


def refused_folder(connection: sa.Connection, folder: str | None) -> list[str]:
    """Returns why sync refused what the branch has in a skill's folder."""
    return list(connection.scalars(sa.select(refusals.c.message).filter_by(path=folder)))
