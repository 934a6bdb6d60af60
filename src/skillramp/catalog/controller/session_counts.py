"""Keeps a row of evidence for each rollout and session, and keeps their counts in step.

A row's `signals` is JSON: for each signal that the session reported, its level, its value and the
state of its fold. The level is stored so that a change takes from the counts just what was added.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import evidence, score_floors, tallies
from skillramp.core.snapshot import Caller
from skillramp.rollout import signals
from skillramp.rollout.assessment import Cell, Counts
from skillramp.rollout.signals import BASELINE, ERRORS, FINISHED, VERY_BAD, Value
from skillramp.rollout.state import Rollout

_DECODER = msgspec.json.Decoder(dict[str, tuple[int, bool | float, Any]])


class Observation(msgspec.Struct, frozen=True):
    """What one event reports about its session."""

    rollout: int
    session: str
    # Whether it is on the canary, and the canary's share. A measure has none: it may come long
    # after the call, so it takes the arm of the session's calls, and counts only if there are any.
    arm: tuple[bool, int] | None
    reports: Mapping[str, Value]  # by signal


class SessionEvidence(msgspec.Struct):
    """A row of the `evidence` table."""

    rollout: int
    session: str
    token: str
    canary: bool | None = None  # None while only measures have arrived
    share: int = 0
    open_since: float | None = None
    signals: dict[str, tuple[int, Value, Any]] = {}

    @classmethod
    def of(cls, row: Sequence[Any]) -> "SessionEvidence":
        return cls(*row[:-1], _DECODER.decode(row[-1]))  # type: ignore[call-arg]

    def values(self) -> tuple[Any, ...]:
        return *msgspec.structs.astuple(self)[:-1], msgspec.json.encode(self.signals).decode()

    def judge(self, name: str, state: Any, rollout: Rollout) -> None:
        """Sets a signal's value and level from the state of its fold."""
        signal, rule, old = signals.named(name), rollout.rules.get(name), self.signals.get(name)
        value = signal.fold.value(state, rule)
        stays_out = old and old[0] == BASELINE and rule and rule.cuts
        level = BASELINE if stays_out else signal.level(value, rule, bool(self.canary))
        self.signals[name] = level, value, state


class Changes:
    """Collects changed rows and what they add to the counts, to write both at once."""

    def __init__(self) -> None:
        self._rows: list[SessionEvidence] = []
        self._delta: defaultdict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0.0])

    def remove(self, row: SessionEvidence) -> None:
        """Takes a row out of the counts. Call it before changing the row, and `put` afterwards."""
        self._count(row, -1)

    def put(self, row: SessionEvidence) -> None:
        self._count(row, 1)
        self._rows.append(row)

    def _count(self, row: SessionEvidence, sign: int) -> None:
        if row.canary is None:
            return
        errors = row.signals.get(ERRORS.name)
        failed = bool(errors and errors[1])
        for name, (level, value, _) in row.signals.items():
            delta = self._delta[row.rollout, name, row.canary, row.share, level, failed]
            delta[0] += sign
            if name.startswith(signals.MEASURE_PREFIX):
                delta[1] += sign * value

    def save(self, connection: sa.Connection) -> None:
        bulk.put(connection, evidence, [row.values() for row in self._rows])
        changed = [(*cell, *delta) for cell, delta in sorted(self._delta.items()) if any(delta)]
        bulk.add(connection, tallies, changed)


def counts(connection: sa.Connection, ids: Collection[int]) -> dict[int, Counts]:
    cells: dict[int, dict[Cell, int]] = {number: {} for number in ids}
    totals: dict[int, defaultdict[Any, float]] = {number: defaultdict(float) for number in ids}
    floors: dict[int, Any] = {}
    for some in bulk.chunks(ids):
        query = sa.select(tallies).where(tallies.c.rollout.in_(some), tallies.c["count"] > 0)
        for number, *cell, count, total in connection.execute(query):
            cells[number][Cell(*cell)] = count
            totals[number][cell[0], cell[1]] += total
        query = sa.select(score_floors).where(score_floors.c.rollout.in_(some))
        floors |= dict(connection.execute(query).all())
    return {number: Counts(cells[number], totals[number], floors.get(number, {})) for number in ids}


def record(
    connection: sa.Connection, caller: Caller, seen: Sequence[Observation], now: float
) -> None:
    """Adds observations to live rollouts. One that has ended keeps its final counts."""
    if not seen:
        return
    live = storage.live_rollouts(connection, {each.rollout for each in seen}, lock=True)
    live = {number: rollout for number, rollout in live.items() if reports_to(caller, rollout)}
    by_session = defaultdict(list)
    for each in seen:
        if each.rollout in live:
            by_session[each.rollout, each.session].append(each)
    own, others = {}, {}
    for stored in bulk.find(connection, evidence, list(by_session)):
        if stored.token == caller.name:
            own[stored.rollout, stored.session] = stored
        elif stored.canary is not None:
            others[stored.rollout, stored.session] = stored.canary, stored.share
    changes = Changes()
    for key, observations in by_session.items():
        row = SessionEvidence.of(own[key]) if key in own else SessionEvidence(*key, caller.name)
        changes.remove(row)
        _place(row, observations, others.get(key), live[row.rollout], now)
        _fold(row, observations, live[row.rollout])
        changes.put(row)
    changes.save(connection)


def _place(
    row: SessionEvidence,
    seen: list[Observation],
    arm_under_other_token: tuple[bool, int] | None,
    rollout: Rollout,
    now: float,
) -> None:
    """Gives a session the arm of its first call. A judge with its own token has made no call."""
    if ERRORS.name in row.signals:
        return
    arm = next((each.arm for each in seen if each.arm), None)
    row.open_since = now if arm else None
    if arm := arm or arm_under_other_token:
        row.canary, row.share = arm
        for name, (_, _, state) in row.signals.items():
            row.judge(name, state, rollout)


def _fold(row: SessionEvidence, seen: Iterable[Observation], rollout: Rollout) -> None:
    states: dict[str, Any] = {}
    for each in seen:
        if each.arm is None or each.arm[0] == row.canary:
            for name, report in each.reports.items():
                if name not in states:
                    states[name] = row.signals[name][2] if name in row.signals else None
                states[name] = signals.named(name).fold.add(states[name], report)
    for name, state in states.items():
        row.judge(name, state, rollout)


def close_windows(store: Store, live: Mapping[int, Rollout], now: float) -> None:
    """Marks as finished the sessions whose first report is a whole window ago."""
    by_window = defaultdict(list)
    for number, rollout in live.items():
        by_window[rollout.plan.window_s].append(number)
    for window_s, numbers in by_window.items():
        due = evidence.c.rollout.in_(numbers), evidence.c.open_since <= now - window_s
        some = sa.select(evidence).where(*due).limit(5000)  # so that no writer waits long
        while _has_rows(store, some):
            with store.write() as connection:
                storage.live_rollouts(connection, numbers, lock=True)
                changes = Changes()
                for row in map(SessionEvidence.of, connection.execute(some)):
                    changes.remove(row)
                    row.open_since, row.signals[FINISHED.name] = None, (VERY_BAD, True, True)
                    changes.put(row)
                changes.save(connection)


def _has_rows(store: Store, query: sa.Select[Any]) -> bool:
    with store.read() as connection:
        return connection.execute(query.limit(1)).first() is not None


def discard(connection: sa.Connection, token: str) -> int:
    """Takes a token's sessions out of every live rollout, and returns how many there were."""
    live = list(storage.live_rollouts(connection, lock=True))
    theirs = evidence.delete().where(evidence.c.rollout.in_(live), evidence.c.token == token)
    gone = list(map(SessionEvidence.of, connection.execute(theirs.returning(evidence))))
    changes = Changes()
    for row in gone:
        changes.remove(row)
    changes.save(connection)
    forget_floors(connection, {row.rollout for row in gone})
    return len(gone)


def forget_floors(connection: sa.Connection, ids: Collection[int]) -> None:
    """Restarts the tests of recent sessions, which would take a recount for new harm."""
    connection.execute(score_floors.delete().where(score_floors.c.rollout.in_(ids)))


def reports_to(caller: Caller, rollout: Rollout) -> bool:
    reporters = rollout.plan.reporters
    is_reporter = reporters is None or not set(reporters).isdisjoint(caller.teams)
    return is_reporter and caller.gives_evidence
