"""What the site reads about past and present rollouts."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store.tables import events, readings, refusals, rollouts
from skillramp.core.skill.names import key
from skillramp.rollout.plan import DEFAULTS, PLANS, plan_name
from skillramp.rollout.state import OPEN, Rollout

_LATEST_CALLS = 10_000

# A skill's rollouts are numbered from 1, since their ids would reveal how many are hidden.
_others = rollouts.alias()
_ATTEMPT = (
    sa.select(sa.func.count())
    .where(_others.c.skill == rollouts.c.skill, _others.c.id <= rollouts.c.id)
    .scalar_subquery()
)


def ids(connection: sa.Connection, skills: Container[str], *, ended: bool) -> Iterator[int]:
    """Yields the ids of these skills' open or ended rollouts, newest first."""
    phase = rollouts.c.phase.not_in(OPEN) if ended else rollouts.c.phase.in_(OPEN)
    query = sa.select(rollouts.c.id, rollouts.c.skill).where(phase).order_by(rollouts.c.id.desc())
    with connection.execute(query) as found:
        yield from (number for number, skill in found if skill in skills)


def with_attempts(connection: sa.Connection, ids: Sequence[int]) -> list[tuple[Rollout, int]]:
    """Returns each rollout with its number among its skill's rollouts, newest first."""
    query = sa.select(rollouts.c.data, _ATTEMPT).where(rollouts.c.id.in_(ids))
    found = connection.execute(query.order_by(rollouts.c.id.desc()))
    return [(msgspec.convert(data, Rollout), attempt) for data, attempt in found]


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
    end = now if rollout.live else rollout.state_at
    latest = (
        sa.select(events.c.error_code, events.c.outcome, events.c.version)
        .filter_by(skill=key(rollout.name), type="call")
        .where(events.c.at.between(rollout.started_at, end + 0.001))  # a batch spans up to 1 ms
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


def refused_plans(connection: sa.Connection, name: str) -> list[str]:
    """Returns why sync refused the skill's plan or the default plan."""
    plans = connection.execute(sa.select(refusals).where(refusals.c.path.startswith(f"{PLANS}/")))
    return [message for path, message in plans if plan_name(path) in (DEFAULTS, key(name))]


def refused_folder(connection: sa.Connection, folder: str | None) -> list[str]:
    """Returns why sync refused what the branch has in a skill's folder."""
    return list(connection.scalars(sa.select(refusals.c.message).filter_by(path=folder)))
