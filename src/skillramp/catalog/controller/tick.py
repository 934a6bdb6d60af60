"""The controller's tick: it judges the sessions that are due, and takes at most one step a rollout.

A watched rollout is read only when it has new sessions, or when its watch ends.
"""

from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa

from skillramp.catalog.controller import evidence, freeze, shadow, storage
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import readings, rollouts
from skillramp.catalog.store.transaction import editing
from skillramp.rollout import commands
from skillramp.rollout.assessment import Assessment
from skillramp.rollout.decide import decide, decide_shadow
from skillramp.rollout.state import Rollout

MIN_OUTAGE_S = 5  # the controller ticks every second
# Agents keep their events during an outage. They get as long again to send them, up to this.
MAX_SETTLE_S = 120

# The gap between a chart's points is this share of the rollout's age, so two weeks take about 300.
_CHART_GAP = 0.04

_LAST_READING = (
    sa.select(sa.func.max(readings.c.at))
    .where(readings.c.rollout == rollouts.c.id)
    .scalar_subquery()
)


def tick(store: Store, leader: str | None = None) -> list[str]:
    """Returns a sentence for each step taken."""
    now, said = store.clock(), []
    with store.read() as connection:
        in_force = storage.freeze_in_force(connection)
    if freeze.is_over(in_force, now):
        with editing(store, "controller", leader=leader) as edit:
            freeze.end_if_over(edit)
            said, in_force = [str(each.reason) for each in edit.entries], None
    frozen = in_force.describe() if in_force else None
    with store.read() as connection:
        judged = storage.live_rollouts(connection)
        judged |= storage.watches_ending(connection, now)
    busy = evidence.judge_due(store, judged, now)
    with store.read_together() as connection:
        if watched := busy.keys() - judged.keys():
            judged |= storage.judged_rollouts(connection, watched)
        found = evidence.assess(connection, judged, busy)
        shadows = [(each, shadow.counts(connection, each)) for each in shadow.shadowing(connection)]
    if quiet := [n for n in found.keys() - busy.keys() if found[n].scores.has_unscored_values]:
        with store.write() as connection:
            found |= evidence.catch_up(connection, quiet)
    due = {number for number in found if decide(found[number], now, frozen).step != "hold"}
    names = [judged[number].name for number in sorted(due)]
    names += [
        r.name for r, counts in shadows if decide_shadow(r, counts, now, frozen).step != "hold"
    ]
    steps = {name: _step(store, name, leader, now) for name in names}
    _save_readings(store, found, {n for n in due if steps[judged[n].name]}, now)
    return [*said, *filter(None, steps.values())]


def _step(store: Store, name: str, leader: str | None, began_at: float) -> str | None:
    """Decides again under the lock, since an operator or another node may have acted meanwhile.

    It judges by the time at which the tick began, in case the process was suspended since.
    """
    with editing(store, "controller", leader=leader) as edit:
        connection = edit.connection
        update = storage.load_one(connection, name, edit.now)
        if (rollout := update.rollout) and rollout.state == "shadowing":
            counts = shadow.counts(connection, rollout)
            decision = decide_shadow(rollout, counts, began_at, update.frozen)
        elif rollout and rollout.id and (found := evidence.catch_up(connection, [rollout.id])):
            decision = decide(found[rollout.id], began_at, update.frozen)
        else:
            return None
        commands.apply(update, decision)
        if not update.entries:
            return None
        storage.save(edit, [update])
        return str(update.entries[-1].reason)


def _save_readings(
    store: Store, found: Mapping[int, Assessment], stepped: set[int], now: float
) -> None:
    """Saves a point for the charts of each rollout that took a step, or whose last point is old."""
    query = sa.select(rollouts.c.id, _LAST_READING).where(rollouts.c.id.in_(found))
    with store.read() as connection:
        last = dict(connection.execute(query).all())
    points = []
    for number, each in found.items():
        gap = _CHART_GAP * (now - each.rollout.created_at)
        if number in stepped or (each.counts.cells and now - (last[number] or 0) >= gap):
            points.append((number, now, {name: test[0] for name, test in each.tests().items()}))
    if points:
        with store.write() as connection:
            bulk.insert_missing(connection, readings, points)


def discount_outage(store: Store, since: float, leader: str | None = None) -> None:
    """Takes the time from the last tick, at `since`, until now out of every hold and deadline."""
    with editing(store, "controller", leader=leader) as edit:
        now, gap = edit.now, edit.now - since
        live = storage.live_rollouts(edit.connection).values()
        started = (*live, *shadow.shadowing(edit.connection))
        storage.save_rollouts(edit.connection, [_discounted(each, gap, now) for each in started])


def _discounted(rollout: Rollout, gap: float, now: float) -> Rollout:
    rollout = replace(rollout, settled_at=now + min(gap, MAX_SETTLE_S))
    if rollout.hold or rollout.lowered:  # its deadline stands still anyway
        return rollout
    rollout = replace(rollout, clock_at=min(rollout.clock_at + gap, now))
    return replace(rollout, step_at=min(rollout.step_at + gap, now)) if rollout.live else rollout
