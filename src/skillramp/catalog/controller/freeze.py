"""A freeze: while it lasts, nothing starts, advances or is promoted, in the whole catalog."""

import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.store.tables import rollouts
from skillramp.catalog.store.transaction import Edit
from skillramp.core.audit import LogEntry
from skillramp.core.errors import Refused
from skillramp.core.protocol.rollouts import Freeze
from skillramp.core.reasons import Reason, reason
from skillramp.rollout import commands
from skillramp.rollout.state import OPEN


def begin(edit: Edit, text: str, until: float | None) -> Freeze:
    """Freezes the catalog. A freeze that is in force gets the new reason and end."""
    if until is not None and until <= edit.now:
        raise Refused(reason("freeze_in_the_past", until=until))
    old = storage.freeze_in_force(edit.connection)
    freeze = Freeze(text, edit.actor, old.since if old else edit.now, until)
    if freeze != old:
        storage.save_freeze(edit.connection, freeze)
        why = reason("freeze_began", why=freeze.describe())
        edit.entries.append(LogEntry("freeze", why, state="frozen"))
    return freeze


def end(edit: Edit, why: Reason) -> None:
    """Ends the freeze, if there is one, and starts the versions that were merged meanwhile."""
    if not (freeze := storage.freeze_in_force(edit.connection)):
        return
    storage.save_freeze(edit.connection, None)
    edit.entries.append(LogEntry("unfreeze", reason("freeze_ended", why=why), state="unfrozen"))
    waiting = sa.select(rollouts.c.skill).where(rollouts.c.phase.in_(OPEN))
    updates = storage.load(edit.connection, edit.connection.scalars(waiting).all(), edit.now)
    for update in updates.values():
        commands.unfreeze(update, freeze.since)
    storage.save(edit, updates.values())


def is_over(freeze: Freeze | None, now: float) -> bool:
    return freeze is not None and freeze.until is not None and freeze.until <= now


def end_if_over(edit: Edit) -> None:
    if is_over(storage.freeze_in_force(edit.connection), edit.now):
        end(edit, reason("freeze_time_up"))
