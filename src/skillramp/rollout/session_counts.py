"""One row of evidence for each rollout and session, and the counts that are kept in step."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from skillramp.rollout import storage
from skillramp.rollout.analysis.evidence import FINISHED, SLOW, VERY_SLOW, Cell
from skillramp.rollout.latency import is_over
from skillramp.rollout.state import Rollout
from skillramp.snapshot.model import Caller
from skillramp.store import bulk
from skillramp.store.database import Store
from skillramp.store.tables import evidence, tallies

_CELL = (evidence.c.rollout, evidence.c.canary, evidence.c.share, evidence.c.marks)
_ROWS = sa.select(evidence).where(
    evidence.c.rollout.in_(sa.bindparam("rollouts", expanding=True)),
    evidence.c.token == sa.bindparam("token"),
    evidence.c.session.in_(sa.bindparam("sessions", expanding=True)),
)


class Observation(NamedTuple):
    """One call or piece of feedback, from a session that its bucket placed."""

    rollout: int
    session: str
    canary: bool
    share: int
    marks: int
    duration_ms: float | None


def counts(connection: sa.Connection, ids: Collection[int]) -> defaultdict[int, dict[Cell, int]]:
    found: defaultdict[int, dict[Cell, int]] = defaultdict(dict)
    for some in bulk.chunks(ids):
        query = sa.select(tallies).where(tallies.c.rollout.in_(some), tallies.c["count"] > 0)
        for rollout, canary, share, marks, count in connection.execute(query):
            found[rollout][Cell(canary, share, marks)] = count
    return found


def record(
    connection: sa.Connection, caller: Caller, seen: Sequence[Observation], now: float
) -> None:
    """Adds observations to live rollouts. One that has ended keeps its final counts."""
    if not seen:
        return
    live = storage.live_rollouts(connection, {each.rollout for each in seen}, lock=True)
    live = {number: rollout for number, rollout in live.items() if _reports_to(caller, rollout)}
    by_session = defaultdict(list)
    for each in seen:
        if each.rollout in live:
            by_session[each.rollout, each.session].append(each)
    keys = {"rollouts": list(live), "sessions": list({session for _, session in by_session})}
    stored = connection.execute(_ROWS, keys | {"token": caller.name})
    before = {(row.rollout, row.session): row._asdict() for row in stored}
    changed = []
    delta: Counter[tuple[Any, ...]] = Counter()
    for (number, session), observations in by_session.items():
        old = before.get((number, session))
        new = _observe(old or _first(observations[0], caller, now), observations, live[number])
        if new != old:
            changed.append(new)
            delta[number, new["canary"], new["share"], new["marks"]] += 1
            if old:
                delta[number, old["canary"], old["share"], old["marks"]] -= 1
    bulk.put(connection, evidence, changed)
    bulk.add_counts(connection, tallies, delta)


def close_windows(store: Store, live: Mapping[int, Rollout], now: float) -> None:
    by_window = defaultdict(list)
    for number, rollout in live.items():
        by_window[rollout.plan.window_s].append(number)
    for window_s, numbers in by_window.items():
        due = (evidence.c.rollout.in_(numbers), evidence.c.open_since <= now - window_s)
        with store.read() as connection:
            if connection.scalar(sa.select(evidence.c.rollout).where(*due).limit(1)) is None:
                continue
        finish = {"open_since": None, "marks": evidence.c.marks + FINISHED}
        with store.write() as connection:
            storage.live_rollouts(connection, numbers, lock=True)
            closed = connection.execute(
                evidence.update().where(*due).values(finish).returning(*_CELL)
            )
            delta = Counter(map(tuple, closed))
            delta.subtract({(*cell[:3], cell[3] - FINISHED): n for cell, n in delta.items()})
            bulk.add_counts(connection, tallies, delta)


def discard(connection: sa.Connection, token: str) -> int:
    """Takes a token's sessions out of every live rollout, and returns how many there were."""
    live = list(storage.live_rollouts(connection, lock=True))
    theirs = evidence.delete().where(evidence.c.rollout.in_(live), evidence.c.token == token)
    gone = Counter(map(tuple, connection.execute(theirs.returning(*_CELL))))
    bulk.add_counts(connection, tallies, {cell: -n for cell, n in gone.items()})
    return gone.total()


def _reports_to(caller: Caller, rollout: Rollout) -> bool:
    return rollout.plan.reporters is None or not set(rollout.plan.reporters).isdisjoint(
        caller.teams
    )


def _first(seen: Observation, caller: Caller, now: float) -> dict[str, Any]:
    identity = {"rollout": seen.rollout, "token": caller.name, "session": seen.session}
    blank = {"marks": 0, "timed": 0, "over_p50": 0, "over_p95": 0, "open_since": now}
    return {**identity, "canary": seen.canary, "share": seen.share, **blank}


def _observe(row: dict[str, Any], seen: list[Observation], rollout: Rollout) -> dict[str, Any]:
    row = dict(row)
    for each in seen:
        if each.canary != row["canary"]:
            continue
        row["marks"] |= each.marks
        if rollout.baseline and each.duration_ms is not None:
            over_p50, over_p95 = is_over(rollout.baseline, each.duration_ms, each.canary)
            row["timed"] += 1
            row["over_p50"] += over_p50
            row["over_p95"] += over_p95
    # A median is over a threshold when most calls are.
    for column, mark in (("over_p50", SLOW), ("over_p95", VERY_SLOW)):
        if 2 * row[column] > row["timed"]:
            row["marks"] |= mark
    return row
