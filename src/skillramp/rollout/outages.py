"""Takes time in which the controller was not running out of every hold, window and deadline."""

from dataclasses import replace

import sqlalchemy as sa

from skillramp.rollout import storage
from skillramp.rollout.shadow import shadowing
from skillramp.rollout.state import Rollout
from skillramp.store.database import Store
from skillramp.store.tables import evidence
from skillramp.store.transaction import editing

MIN_OUTAGE_S = 5  # the controller ticks every second
# Agents keep their events during an outage. They get as long again to send them, up to this.
MAX_SETTLE_S = 120


def discount(store: Store, since: float, leader: str | None = None) -> None:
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
