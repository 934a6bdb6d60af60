"""Daily counts for each skill and version. They are kept after the events have expired.

metric      label
outcome     fine, refusal, error or not_run
code        the error code of a call that has one
time        a `time_bucket`
team        each team of the token whose call ran; empty for a token without one
feedback    good or bad, each at most once for a session
measure     the name of a measure that was reported
offered     empty: a route offered it
taken       empty: the session then called it
instead     the skill that was called when this one had been ranked first
unmatched   empty, under the empty skill: a route offered nothing, since no skill fitted
unavailable empty, under the empty skill: a route offered nothing, although a skill fitted
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import totals
from skillramp.core.protocol.events import CallEvent, Event, FeedbackEvent, RouteEvent, time_of
from skillramp.core.skill.result import Outcome

DAY_S = 86400
_BUCKETS_PER_DOUBLING = 4


class DailyTotals:
    """Collects what one batch of events adds to the totals."""

    def __init__(self, now: float, teams: Sequence[str]) -> None:
        self._now, self._teams = now, teams or ("",)
        self._counts: defaultdict[tuple[str, int, str, str, str], int] = defaultdict(int)

    def add(self, event: Event, skill: str, version: str, metric: str, label: str = "") -> None:
        self._counts[skill, int(time_of(event, self._now) // DAY_S), version, metric, label] += 1

    def route(self, event: RouteEvent, offered_versions: Mapping[str, str]) -> None:
        for skill, version in offered_versions.items():
            self.add(event, skill, version, "offered")
        if not offered_versions:
            self.add(event, "", "", "unavailable" if event.unavailable else "unmatched")

    def call(self, event: CallEvent, skill: str, version: str, ended: Outcome) -> None:
        self.add(event, skill, version, "outcome", ended)
        if event.error_code and ended != "fine":
            self.add(event, skill, version, "code", event.error_code)
        if ended == "not_run":
            return
        if event.duration_ms is not None:
            self.add(event, skill, version, "time", time_bucket(event.duration_ms))
        for team in self._teams:
            self.add(event, skill, version, "team", team)

    def change_code(self, record: Mapping[str, Any], code: str | None) -> None:
        """Counts a call's record under another error code than the one that it has."""
        if code and record["outcome"] != "fine":
            where = record["skill"], int(record["at"] // DAY_S), record["version"], "code"
            self._counts[(*where, record["error_code"])] -= 1
            self._counts[(*where, code)] += 1

    def feedback(self, event: FeedbackEvent, skill: str, version: str) -> None:
        self.add(event, skill, version, "feedback", "good" if event.good else "bad")

    def save(self, connection: sa.Connection) -> None:
        bulk.add_counts(connection, totals, self._counts)
        for which in sorted(which for which, count in self._counts.items() if count < 0):
            is_this = sa.tuple_(*totals.primary_key) == which
            connection.execute(totals.delete().where(is_this, totals.c["count"] <= 0))


def time_bucket(duration_ms: float) -> str:
    """Returns the label of a histogram bucket. A percentile read from these is within 9%."""
    return str(round(math.log2(max(duration_ms, 0.01)) * _BUCKETS_PER_DOUBLING))


def bucket_ms(label: str) -> float:
    return math.pow(2, int(label) / _BUCKETS_PER_DOUBLING)
