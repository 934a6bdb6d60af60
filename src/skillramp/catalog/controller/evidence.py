"""Stores a row of evidence for each rollout and session, with the counts and scores of those rows.

Ingest changes rows and counts. The tick reads only the rows that are due, and changes the scores.
Both lock the rollout first.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import (
    ABOUT_EVERY_SKILL,
    blocks,
    events,
    evidence,
    scores,
    tallies,
)
from skillramp.core.protocol.events import CallEvent, FeedbackEvent, MeasureEvent
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller
from skillramp.rollout.assessment import Assessment
from skillramp.rollout.evidence import (
    ArmEvent,
    Counts,
    Measures,
    SessionEvidence,
    badness,
    failures,
    is_evidence,
)
from skillramp.rollout.scores import Blocks, Judging, Scores
from skillramp.rollout.signals import LEFT_OUT_PREFIX, MEASURE_PREFIX, LeftOut
from skillramp.rollout.state import Rollout
from skillramp.rollout.watch import Watch

EvidenceKey = tuple[int, str]  # a rollout's id and a session's

_DUE_BATCH = 5000  # so that no writer waits long
_HISTORY_EVENTS = 5000
_RECORD_ONLY = ("route", "sensitive")  # in a call's `detail`, and no fields of its event
_DUE = sa.select(*evidence.c["rollout", "session", "data"])
_DUE = _DUE.where(evidence.c.due_at <= sa.bindparam("now"))
_DUE = _DUE.order_by(evidence.c.due_at).limit(_DUE_BATCH)
_DUE_ROLLOUTS = _DUE.with_only_columns(evidence.c.rollout)
_RULES = sa.select(scores.c.rollout, scores.c.rules).where(
    scores.c.rollout.in_(sa.bindparam("ids", expanding=True))
)

_decode_session = msgspec.json.Decoder(SessionEvidence).decode
_decode_scores = msgspec.json.Decoder(Scores).decode
_encode = msgspec.json.Encoder().encode


def why_not_counted(caller: Caller, rollout: Rollout) -> LeftOut | None:
    if not caller.gives_evidence:
        return "personal_token"
    reporters = rollout.plan.reporters
    return (
        "not_a_reporter"
        if reporters is not None and {*reporters}.isdisjoint(caller.teams)
        else None
    )


class EvidenceWriter:
    """Adds a batch of reports to live and watched rollouts. An ended one keeps its counts."""

    def __init__(
        self,
        connection: sa.Connection,
        ids: Collection[int],
        keys: Collection[EvidenceKey],
        now: float,
    ) -> None:
        self._connection, self._now = connection, now
        self.rollouts = storage.judged_rollouts(connection, ids, lock=True)
        self._measures = {n: each.plan.measures_by_signal() for n, each in self.rollouts.items()}
        stored = bulk.find(connection, evidence, [k for k in keys if k[0] in self.rollouts])
        self._stored = {(row[0], row[1]): _decode_session(row[3]) for row in stored}
        self._changed: dict[EvidenceKey, SessionEvidence] = {}
        self.counts: defaultdict[int, Counts] = defaultdict(Counts)

    def has_calls(self, which: EvidenceKey) -> bool:
        return which in self._stored and bool(self._stored[which].calls)

    def add(self, which: EvidenceKey, token: str, reports: Iterable[ArmEvent]) -> None:
        if (session := self._stored.get(which)) is None:
            session = self._stored[which] = SessionEvidence()
        number, now = which[0], self._now
        measures, window_s = self._measures[number], self.rollouts[number].plan.window_s
        at_once = session.add(token, reports, measures, self.counts[number], now)
        session.schedule(measures, window_s, now, at_once=at_once)
        self._changed[which] = session

    def save(self) -> None:
        _save_sessions(self._connection, self.rollouts, self._changed)
        add_counts(self._connection, self.counts)


def assess(
    connection: sa.Connection, rollouts: Mapping[int, Rollout], known: Mapping[int, Scores] = {}
) -> dict[int, Assessment]:
    """`known` are scores that the caller has just saved, and that need not be read again."""
    stored = bulk.find(connection, scores, [(n,) for n in rollouts if n not in known])
    found = {row.rollout: _decode_scores(row.data) for row in stored} | dict(known)
    counts = counts_of(connection, rollouts)
    return {n: Assessment(r, counts[n], found.get(n) or Scores()) for n, r in rollouts.items()}


def assess_one(connection: sa.Connection, rollout: Rollout) -> Assessment:
    return assess(connection, {rollout.id or 0: rollout})[rollout.id or 0]


def counts_of(connection: sa.Connection, ids: Collection[int]) -> dict[int, Counts]:
    found = {number: Counts() for number in ids}
    stored = bulk.find(connection, tallies, [(number,) for number in ids])
    for number, signal, canary, share, failed, sessions, bad, total in stored:
        if sessions:
            found[number].cells.setdefault(signal, {})[canary, share, failed] = [
                sessions,
                bad,
                total,
            ]
    return found


def add_counts(connection: sa.Connection, by_rollout: Mapping[int, Counts]) -> None:
    rows = [
        (number, signal, *group, *cell)
        for number, counts in by_rollout.items()
        for signal, groups in counts.cells.items()
        for group, cell in groups.items()
        if any(cell)
    ]
    bulk.add(connection, tallies, sorted(rows))


def judge_due(store: Store, live: Mapping[int, Rollout], now: float) -> dict[int, Scores]:
    """Judges the sessions that are due, and returns their live or watched rollouts' scores."""
    judged: dict[int, Scores] = {}
    with store.read() as connection:
        current = dict(connection.execute(_RULES, {"ids": list(live)}).all())
        ids = {number for number, each in live.items() if current.get(number) != each.plan.rules}
        ids |= set(connection.scalars(_DUE_ROLLOUTS, {"now": now}))
    while ids:
        with store.write() as connection:
            rollouts = storage.judged_rollouts(connection, ids, lock=True)
            if ended := ids - rollouts.keys():
                leftover = evidence.update().where(evidence.c.due_at.is_not(None))
                connection.execute(
                    leftover.where(evidence.c.rollout.in_(ended)).values(due_at=None)
                )
            judged |= _judge(connection, rollouts, now)
            ids = set(connection.scalars(_DUE_ROLLOUTS, {"now": now}))
    return judged


def _judge(
    connection: sa.Connection, rollouts: Mapping[int, Rollout], now: float
) -> dict[int, Scores]:
    stored = {row.rollout: row for row in bulk.find(connection, scores, [(n,) for n in rollouts])}
    judging, judged, finished = {}, {}, defaultdict[int, Counts](Counts)
    for number, rollout in rollouts.items():
        if (row := stored.get(number)) and row.rules == rollout.plan.rules:
            judged[number] = found = _decode_scores(row.data)
            _start_watch(connection, rollout, found)
            judging[number] = Judging(rollout, found, finished[number])
        else:
            floors = _decode_scores(row.data).floors if row else {}
            kept = {name: each for name, each in floors.items() if MEASURE_PREFIX not in name}
            judged[number] = Scores(floors=kept)
            _start_over(connection, rollout, judged[number], now)
    changed = {}
    for number, session_id, data in connection.execute(_DUE, {"now": now}).all():
        if number in judging:
            session = changed[number, session_id] = _decode_session(data)
            judging[number].take(session, now)
    _save_sessions(connection, rollouts, changed)
    add_counts(connection, finished)
    flagged = counts_of(connection, [n for n, each in judging.items() if each.has_flags])
    worth = {}
    for number, each in judging.items():
        each.update_values()
        if number in flagged:
            each.update_flags(flagged[number])
        # A watched rollout may not be read again for a long time.
        tests, is_watched = each.scores.values.values(), rollouts[number].phase == "watched"
        if any(test.is_worth_scoring or (is_watched and test.unscored) for test in tests):
            worth[number] = each.scores
    _score_values(connection, rollouts, worth)
    _save_scores(connection, rollouts, {number: judged[number] for number in judging})
    return judged


def catch_up(connection: sa.Connection, ids: Collection[int]) -> dict[int, Assessment]:
    """Locks live or watched rollouts, scores the values that have waited, and assesses them."""
    locked = storage.judged_rollouts(connection, ids, lock=True)
    # One whose plan has just changed waits for the next tick, which judges its sessions afresh.
    current = dict(connection.execute(_RULES, {"ids": list(locked)}).all())
    rollouts = {n: each for n, each in locked.items() if current.get(n) == each.plan.rules}
    found = assess(connection, rollouts)
    behind = {n: each.scores for n, each in found.items() if each.scores.has_unscored_values}
    _score_values(connection, rollouts, behind)
    _save_scores(connection, rollouts, behind)
    return found


def _score_values(
    connection: sa.Connection, rollouts: Mapping[int, Rollout], found: Mapping[int, Scores]
) -> None:
    by_rollout: defaultdict[int, Blocks] = defaultdict(dict)
    keys = [(n, s) for n, each in found.items() for s, test in each.values.items() if test.unscored]
    for number, signal, data in bulk.find(connection, blocks, keys):
        by_rollout[number][signal] = np.frombuffer(data, "<f8")
    for number, each in found.items():
        each.score_values(rollouts[number].plan.measures_by_signal(), by_rollout[number])
    bulk.put(
        connection, blocks, [(n, s, by_rollout[n][s].astype("<f8").tobytes()) for n, s in keys]
    )


def _start_over(
    connection: sa.Connection, rollout: Rollout, fresh: Scores, now: float, without: str = ""
) -> int:
    """Judges the sessions by new rules, or without a token's. Returns how many those were."""
    assert rollout.id
    counts, measures = Counts(), rollout.plan.measures_by_signal()
    _start_watch(connection, rollout, fresh)
    judging = Judging(rollout, fresh, counts)
    sessions = dict(_sessions_of(connection, rollout))
    discarded = sum(each.discard(without) for each in sessions.values())
    for session in sorted(sessions.values(), key=lambda s: [each.last_at for each in s.calls]):
        session.keep_only_judge(rollout.plan.judge_id)
        session.forget_judgement()
        session.count(counts, measures, 1)
        judging.take(session, now)
    judging.update_values()
    connection.execute(blocks.delete().filter_by(rollout=rollout.id))
    _score_values(connection, {rollout.id: rollout}, {rollout.id: fresh})
    judging.update_flags(counts)
    # The other reports that were left out have no row to be counted from.
    of_rows = ~tallies.c.signal.startswith(LEFT_OUT_PREFIX, autoescape=True)
    of_rows |= tallies.c.signal == f"{LEFT_OUT_PREFIX}no_call"
    connection.execute(tallies.delete().where(tallies.c.rollout == rollout.id, of_rows))
    add_counts(connection, {rollout.id: counts})
    _save_sessions(connection, {rollout.id: rollout}, sessions)
    _save_scores(connection, {rollout.id: rollout}, {rollout.id: fresh})
    return discarded


def discard(connection: sa.Connection, token: str, now: float) -> int:
    """Takes a token's sessions out of every live or watched rollout, and returns how many."""
    # These records are kept only to become evidence when their session first uses a skill.
    connection.execute(events.delete().where(ABOUT_EVERY_SKILL, events.c.token == token))
    named = evidence.c.data.contains(_encode(token).decode(), autoescape=True)
    ids = connection.scalars(sa.select(evidence.c.rollout).distinct().where(named)).all()
    rollouts = storage.judged_rollouts(connection, ids, lock=True).values()
    return sum(_start_over(connection, each, Scores(), now, token) for each in rollouts)


def _start_watch(connection: sa.Connection, rollout: Rollout, found: Scores) -> None:
    if rollout.phase == "watched" and found.watch is None:
        own = (session for _, session in _sessions_of(connection, rollout))
        found.watch = Watch.of(rollout, own, _earlier_sessions(connection, rollout))


def _earlier_sessions(connection: sa.Connection, rollout: Rollout) -> Iterator[SessionEvidence]:
    """Yields stable's sessions from before the rollout, latest first, from their records."""
    query = sa.select(events).filter_by(skill=key(rollout.name), version=rollout.stable)
    query = query.where(events.c.at <= (rollout.started_at or rollout.state_at) + 0.001)
    by_session = defaultdict(list)
    for row in connection.execute(query.order_by(events.c.at.desc()).limit(_HISTORY_EVENTS)):
        judge = row.detail.get("judge") if row.type == "measure" else None
        if judge in (None, rollout.plan.judge_id) and (event := _event_of(row)):
            by_session[row.session].append(ArmEvent(event, False))
    for some in bulk.chunks(by_session):
        query = sa.select(events).where(events.c.session.in_(some), ABOUT_EVERY_SKILL)
        for row in connection.execute(query):
            event = MeasureEvent(id=row.id, session=row.session, values=row.detail["values"])
            by_session[row.session].append(ArmEvent(event))
    for reports in by_session.values():
        session = SessionEvidence()
        session.add("", reports, {}, Counts(), 0)
        if session.calls:
            yield session


def _event_of(row: sa.Row[Any]) -> CallEvent | FeedbackEvent | MeasureEvent | None:
    about = {"id": row.id, "session": row.session, "skill": row.skill}
    if row.type == "measure":
        return MeasureEvent(values=row.detail["values"], **about)
    if row.type == "feedback":
        return FeedbackEvent(good=row.outcome == "good", **about)
    if row.type != "call":
        return None
    fields = {name: value for name, value in row.detail.items() if name not in _RECORD_ONLY}
    call = CallEvent(error_code=row.error_code, duration_ms=row.duration_ms, **about, **fields)
    return call if is_evidence(call) else None


def _sessions_of(
    connection: sa.Connection, rollout: Rollout
) -> Iterator[tuple[EvidenceKey, SessionEvidence]]:
    """Yields a rollout's sessions. It reads them in pages, so a caller may stop early."""
    query = sa.select(evidence).filter_by(rollout=rollout.id).order_by(evidence.c.session)
    rows = connection.execute(query.limit(_DUE_BATCH)).all()
    while rows:
        yield from (((row.rollout, row.session), _decode_session(row.data)) for row in rows)
        later = query.where(evidence.c.session > rows[-1].session)
        rows = connection.execute(later.limit(_DUE_BATCH)).all()


def _save_sessions(
    connection: sa.Connection,
    rollouts: Mapping[int, Rollout],
    sessions: Mapping[EvidenceKey, SessionEvidence],
) -> None:
    measures = {number: each.plan.measures_by_signal() for number, each in rollouts.items()}
    rows = [
        (*which, each.due_at, _encode(each).decode(), *_rank(each, measures[which[0]]))
        for which, each in sessions.items()
    ]
    bulk.put(connection, evidence, rows)


def _rank(session: SessionEvidence, measures: Measures) -> tuple[int | None, float | None]:
    """Returns a row's `badness` and `last_at`."""
    if len(session.calls) == 1 and not session.calls[0].canary:  # most rows, so it comes first
        return None, None
    ranks = [
        (badness(failures(calls, values, measures)), calls.last_at)
        for calls, values in session.sessions()
        if calls.canary
    ]
    return max(ranks, default=(None, None))


def _save_scores(
    connection: sa.Connection, rollouts: Mapping[int, Rollout], found: Mapping[int, Scores]
) -> None:
    rows = [(n, rollouts[n].plan.rules, _encode(each).decode()) for n, each in found.items()]
    bulk.put(connection, scores, rows)
