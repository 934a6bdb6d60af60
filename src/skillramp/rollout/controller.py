"""A tick: read each live rollout's counts, and take at most one step for it."""

from collections.abc import Mapping

import sqlalchemy as sa

from skillramp.rollout import commands, session_counts, storage
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.decide import decide
from skillramp.rollout.analysis.evidence import Counts
from skillramp.rollout.state import Rollout
from skillramp.store import bulk
from skillramp.store.database import Store
from skillramp.store.tables import readings
from skillramp.store.transaction import editing

# The gap between a chart's points is this share of the rollout's age, so two weeks take about 300.
_CHART_GAP = 0.04


def tick(store: Store, leader: str | None = None) -> list[str]:
    """Returns a sentence for each step taken."""
    now = store.clock()
    with store.read() as connection:
        live = storage.live_rollouts(connection)
    session_counts.close_windows(store, live, now)
    with store.read() as connection:
        counts = session_counts.counts(connection, live)
    due = {number for number in live if decide(live[number], counts[number], now).step != "hold"}
    steps = [_step(store, live[number].name, leader) for number in sorted(due)]
    _chart(store, live, counts, due, now)
    return [sentence for sentence in steps if sentence]


def _step(store: Store, name: str, leader: str | None) -> str | None:
    """Decides again under the lock, since an operator or another node may have acted meanwhile."""
    with editing(store, "controller", leader=leader) as edit:
        update = storage.load_one(edit.connection, name, edit.now)
        if not (update.rollout and update.rollout.live and (number := update.rollout.id)):
            return None
        storage.live_rollouts(edit.connection, [number], lock=True)
        decision = decide(
            update.rollout, session_counts.counts(edit.connection, [number])[number], edit.now
        )
        if decision.step == "hold":
            return None
        commands.apply(update, decision)
        storage.save(edit, [update])
        return update.rollout.reason


def _chart(
    store: Store,
    live: dict[int, Rollout],
    counts: Mapping[int, Counts],
    due: set[int],
    now: float,
) -> None:
    latest = sa.select(readings.c.rollout, sa.func.max(readings.c.at)).group_by(readings.c.rollout)
    with store.read() as connection:
        last = dict(connection.execute(latest.where(readings.c.rollout.in_(live))).all())
    points = [
        {"rollout": number, "at": now, "data": evidence.read(rollout, counts[number])}
        for number, rollout in live.items()
        if number in due
        or (counts[number] and now - last.get(number, 0) >= _CHART_GAP * (now - rollout.created_at))
    ]
    if points:
        with store.write() as connection:
            bulk.insert_missing(connection, readings, points)
