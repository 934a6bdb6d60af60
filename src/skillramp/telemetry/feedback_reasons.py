"""Reads the reasons that people gave with their feedback."""

from dataclasses import dataclass

import sqlalchemy as sa

from skillramp.package.names import key
from skillramp.snapshot.model import Caller
from skillramp.snapshot.view import View
from skillramp.store.database import Store
from skillramp.store.tables import HAS_REASON, events
from skillramp.telemetry.records import is_owner

MOST = 50


@dataclass(frozen=True)
class FeedbackReason:
    at: float
    skill: str
    version: str
    token: str
    good: bool
    reason: str


def latest_reasons(
    store: Store, view: View, caller: Caller, name: str = "", since: float = 0
) -> list[FeedbackReason]:
    """Returns the newest reasons for the skills that the caller owns, or for one of them."""
    visible = view.visible(caller)
    query = sa.select(events).where(HAS_REASON, events.c.at >= since)
    if name or not caller.reads_all:
        wanted = [key(name)] if name else visible
        owned = [each for each in wanted if each in visible and is_owner(caller, visible[each])]
        query = query.where(events.c.skill.in_(owned))
    with store.read() as connection:
        found = connection.execute(query.order_by(events.c.at.desc()).limit(MOST)).all()
    return [
        FeedbackReason(
            row.at,
            visible[row.skill].name,
            row.version,
            row.token,
            row.outcome == "good",
            row.detail["reason"],
        )
        for row in found
        if row.skill in visible
    ]
