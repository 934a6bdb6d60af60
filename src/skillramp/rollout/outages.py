"""Takes time in which the controller was not running out of every hold, window and deadline."""

from dataclasses import replace

import sqlalchemy as sa

from skillramp.rollout import storage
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
        running = [each for each in live.values() if each.state == "running"]
        shifted = [
            replace(
                each,
                step_at=min(each.step_at + gap, now),
                clock_at=min(each.clock_at + gap, now),
            )
            for each in running
        ]
        others = [each for each in live.values() if each.state != "running"]
        settled_at = now + min(gap, MAX_SETTLE_S)
        settling = [replace(each, settled_at=settled_at) for each in (*shifted, *others)]
        storage.save_rollouts(edit.connection, settling)
        was_open = sa.and_(evidence.c.rollout.in_(live), evidence.c.open_since <= since)
        later = evidence.update().where(was_open).values(open_since=evidence.c.open_since + gap)
        edit.connection.execute(later)
