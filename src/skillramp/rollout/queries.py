"""What the site reads about past and present rollouts."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import msgspec
import sqlalchemy as sa

from skillramp.package.names import key
from skillramp.rollout.state import OPEN, Rollout
from skillramp.store.tables import readings, rollouts, totals

_DAY_S = 86400

# A skill's rollouts are numbered from 1, since their ids would reveal how many are hidden.
_others = rollouts.alias()
_ATTEMPT = (
    sa.select(sa.func.count())
    .where(_others.c.skill == rollouts.c.skill, _others.c.id <= rollouts.c.id)
    .scalar_subquery()
)


def ids(connection: sa.Connection, skills: Container[str], *, ended: bool) -> Iterator[int]:
    """Yields the ids of these skills' open or ended rollouts, newest first."""
    state = rollouts.c.state.not_in(OPEN) if ended else rollouts.c.state.in_(OPEN)
    query = sa.select(rollouts.c.id, rollouts.c.skill).where(state).order_by(rollouts.c.id.desc())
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
    return [(at, data.pop("guards") | data) for at, data in found]


def error_codes(
    connection: sa.Connection, rollout: Rollout, now: float
) -> list[tuple[str, int, int]]:
    """Returns each error code with its calls on the canary and on stable, commonest first."""
    end = now if rollout.live else rollout.state_at
    query = (
        sa.select(totals.c.label, totals.c.version, sa.func.sum(totals.c.count))
        .filter_by(skill=key(rollout.name), metric="code")
        .where(totals.c.day.between(int(rollout.created_at // _DAY_S), int(end // _DAY_S)))
        .where(totals.c.version.in_([rollout.canary, rollout.stable or ""]))
        .group_by(totals.c.label, totals.c.version)
    )
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for code, version, count in connection.execute(query):
        counts[code][version != rollout.canary] += int(count)
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)
    return [(code, counts[code][0], counts[code][1]) for code in commonest]
