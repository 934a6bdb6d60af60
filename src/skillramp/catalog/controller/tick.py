"""The controller's tick: it reads each live rollout's counts, and takes at most one step for it."""

from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa

from skillramp.catalog.controller import calibration, session_counts, shadow, storage
from skillramp.catalog.controller.shadow import shadowing
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import evidence, readings, score_floors
from skillramp.catalog.store.transaction import editing
from skillramp.rollout import assessment, commands
from skillramp.rollout.assessment import AnalysisResult, Counts
from skillramp.rollout.decide import decide, decide_shadow
from skillramp.rollout.state import Rollout

# The gap between a chart's points is this share of the rollout's age, so two weeks take about 300.
_CHART_GAP = 0.04


def tick(store: Store, leader: str | None = None) -> list[str]:
    """Returns a sentence for each step taken."""
    now = store.clock()
    with store.read() as connection:
        live = storage.live_rollouts(connection)
    session_counts.close_windows(store, live, now)
    with store.read_together() as connection:
        counts = session_counts.counts(connection, live)
    for number, rollout in live.items():
        if calibration.signals_due(rollout, counts[number]):
            live[number], counts[number] = _calibrate(store, number, leader) or (rollout, Counts())
    results = {number: assessment.read(live[number], counts[number]) for number in live}
    due = {n for n in live if decide(live[n], counts[n], now, results[n]).step != "hold"}
    steps = [_step(store, live[number].name, leader, now) for number in sorted(due)]
    _save_results(store, live, counts, results, due, now)
    with store.read_together() as connection:
        shadows = [(each, shadow.counts(connection, each)) for each in shadow.shadowing(connection)]
    ended = (each for each, found in shadows if decide_shadow(each, found, now).step != "hold")
    steps += [_step(store, each.name, leader, now) for each in ended]
    return [sentence for sentence in steps if sentence]


def _calibrate(store: Store, number: int, leader: str | None) -> tuple[Rollout, Counts] | None:
    with editing(store, "controller", leader=leader) as edit:
        connection = edit.connection
        if not (rollout := storage.live_rollouts(connection, [number], lock=True).get(number)):
            return None
        due = calibration.signals_due(rollout, session_counts.counts(connection, [number])[number])
        rollout = calibration.calibrate(connection, rollout, due)
        storage.save_rollouts(connection, [rollout])
        return rollout, session_counts.counts(connection, [number])[number]


def _step(store: Store, name: str, leader: str | None, began_at: float) -> str | None:
    """Decides again under the lock, since an operator or another node may have acted meanwhile.

    It judges by the time at which the tick began, in case the process was frozen since.
    """
    with editing(store, "controller", leader=leader) as edit:
        update = storage.load_one(edit.connection, name, edit.now)
        if (rollout := update.rollout) and rollout.state == "shadowing":
            decision = decide_shadow(rollout, shadow.counts(edit.connection, rollout), began_at)
        elif rollout and rollout.live and (number := rollout.id):
            storage.live_rollouts(edit.connection, [number], lock=True)
            counts = session_counts.counts(edit.connection, [number])[number]
            decision = decide(rollout, counts, began_at)
        else:
            return None
        if decision.step == "hold":
            return None
        commands.apply(update, decision)
        storage.save(edit, [update])
        return str(update.entries[-1].reason)


def _save_results(
    store: Store,
    live: Mapping[int, Rollout],
    counts: Mapping[int, Counts],
    results: Mapping[int, AnalysisResult],
    due: set[int],
    now: float,
) -> None:
    """Saves the charts' points that are due, and the floors that have moved."""
    latest = sa.select(readings.c.rollout, sa.func.max(readings.c.at)).group_by(readings.c.rollout)
    with store.read() as connection:
        last = dict(connection.execute(latest.where(readings.c.rollout.in_(live))).all())
    points, first_floors, moved_floors = [], [], []
    for number, result in results.items():
        gap = _CHART_GAP * (now - live[number].created_at)
        if number in due or (counts[number].cells and now - last.get(number, 0) >= gap):
            data = {"guards": result.guards, **result.safety_by_test()}
            points.append({"rollout": number, "at": now, "data": data})
        if not counts[number].floors:
            first_floors.append({"rollout": number, "data": result.floors})
        elif counts[number].floors != result.floors:
            moved_floors.append({"number": number, "data": result.floors})
    if points or first_floors or moved_floors:
        with store.write() as connection:
            bulk.insert_missing(connection, readings, points)
            bulk.insert_missing(connection, score_floors, first_floors)
            if moved_floors:  # an update, so that floors which were dropped meanwhile stay dropped
                which = score_floors.c.rollout == sa.bindparam("number")
                connection.execute(score_floors.update().where(which), moved_floors)


MIN_OUTAGE_S = 5  # the controller ticks every second
# Agents keep their events during an outage. They get as long again to send them, up to this.
MAX_SETTLE_S = 120


def discount_outage(store: Store, since: float, leader: str | None = None) -> None:
    """Discounts the time from the last tick, at `since`, until now."""
    with editing(store, "controller", leader=leader) as edit:
        now, gap = edit.now, edit.now - since
        live = storage.live_rollouts(edit.connection, lock=True)
        changed = [
            _discounted(each, gap, now) for each in (*live.values(), *shadowing(edit.connection))
        ]
        storage.save_rollouts(edit.connection, changed)
        was_open = sa.and_(evidence.c.rollout.in_(live), evidence.c.open_since <= since)
        later = evidence.update().where(was_open).values(open_since=evidence.c.open_since + gap)
        edit.connection.execute(later)


def _discounted(rollout: Rollout, gap: float, now: float) -> Rollout:
    rollout = replace(rollout, settled_at=now + min(gap, MAX_SETTLE_S))
    if rollout.state == "running":
        rollout = replace(rollout, step_at=min(rollout.step_at + gap, now))
    if rollout.state in ("running", "shadowing"):  # in the others, the deadline stands still
        rollout = replace(rollout, clock_at=min(rollout.clock_at + gap, now))
    return rollout
