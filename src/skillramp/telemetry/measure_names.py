"""Limits how many measure names a skill has, since each adds to the cost of every tick."""

from collections.abc import Collection

import sqlalchemy as sa

from skillramp import limits
from skillramp.errors import InvalidRequest
from skillramp.rollout import storage
from skillramp.store.tables import totals
from skillramp.telemetry.daily_totals import DAY_S

KEEP_DAYS = 30  # a name that nobody reports for this long makes room for another


class MeasureNames:
    """The names in use, read once for each skill in a batch."""

    def __init__(self, connection: sa.Connection, now: float) -> None:
        self._connection, self._now = connection, now
        self._by_skill: dict[str, set[str]] = {}

    def admit(self, skill: str, names: Collection[str]) -> None:
        """Raises `InvalidRequest` if a name is one too many. The plan's names always fit."""
        if skill not in self._by_skill:
            query = sa.select(totals.c.label).distinct().filter_by(skill=skill, metric="measure")
            recent = query.where(totals.c.day >= int(self._now // DAY_S) - KEEP_DAYS)
            self._by_skill[skill] = set(self._connection.scalars(recent))
        known = self._by_skill[skill]
        if len(known | set(names)) > limits.MEASURES_PER_SKILL and (new := set(names) - known):
            plan = storage.load_one(self._connection, skill, self._now).history.plan
            if refused := sorted(new - {each.name for each in plan.measures}):
                raise InvalidRequest(
                    f"a skill has at most {limits.MEASURES_PER_SKILL} measures, "
                    f"and {refused[0]} is one more"
                )
        known.update(names)
