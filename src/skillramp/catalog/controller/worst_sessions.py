"""Lists a version's worst sessions, from its rollouts' evidence and from the sessions' records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from urllib.parse import urlencode

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import shadow
from skillramp.catalog.controller.evidence import assess_one
from skillramp.catalog.store.tables import events, evidence, shadow_findings
from skillramp.core import limits
from skillramp.core.protocol.failures import WorstSession
from skillramp.core.settings import Settings
from skillramp.core.skill.names import key
from skillramp.rollout.evidence import (
    Calls,
    Measures,
    ReportedValues,
    SessionEvidence,
    badness,
    failures,
)
from skillramp.rollout.signals import ERRORS, FLAGS, LATENCY, MEASURE_PREFIX
from skillramp.rollout.state import Rollout

_RECORDS_READ = 10_000
_MOST_DETAILS = 10


@dataclass(frozen=True)
class _Session:
    id: str
    calls: Calls
    values: Mapping[str, ReportedValues]
    failed: list[str]
    numbers: dict[str, float]  # by signal: the latency, and each measure


def worst_sessions(
    connection: sa.Connection, rollouts: Sequence[Rollout], settings: Settings, most: int
) -> list[WorstSession]:
    """`rollouts` are those of one version, newest first.

    A re-check is a rollout of its own, and the sessions that raised its alarm are in the one
    before it.
    """
    if not rollouts:
        return []
    latest, measures = rollouts[0], rollouts[0].plan.measures_by_signal()
    found = {
        (each.id, each.calls.token): each
        for rollout in reversed(rollouts)
        for each in _candidates(connection, rollout, measures)
    }
    if found:
        ranked = _ranked(list(found.values()), measures, _blamed(connection, rollouts))[:most]
        listed = [_describe(each, latest.canary, measures) for each in ranked]
        judges = {each.id: {value.token for value in each.values.values()} for each in ranked}
    else:
        listed, judges = _of_shadow(connection, latest)[:most], {}
    # In a shadow, the calls on record are those that stable answered.
    records = _records(connection, latest, listed, latest.canary if found else latest.stable)
    for each in listed:
        tokens = {each.token, *judges.get(each.session, ())}
        own = [row for row in records[each.session] if row.token in tokens]
        _add_records(each, own, latest.name, settings)
    return listed


def _candidates(
    connection: sa.Connection, rollout: Rollout, measures: Measures
) -> Iterator[_Session]:
    """Yields the sessions with the most failures, and the latest of those without any."""
    row = evidence.c
    query = sa.select(row.session, row.data).where(
        row.rollout == rollout.id, row.badness.is_not(None)
    )
    query = query.order_by(row.badness.desc(), row.last_at.desc()).limit(limits.RANKED_SESSIONS)
    for which in (row.badness > 0, row.badness == 0):
        for session, data in connection.execute(query.where(which)).all():
            for calls, values in msgspec.json.decode(data, type=SessionEvidence).sessions():
                if calls.canary:
                    numbers = {s: each.value(measures.get(s)) for s, each in values.items()}
                    numbers |= {LATENCY: calls.median_ms} if calls.durations else {}
                    failed = failures(calls, values, measures)
                    yield _Session(session, calls, values, failed, numbers)


def _blamed(connection: sa.Connection, rollouts: Sequence[Rollout]) -> str | None:
    """Returns the signal that last rolled the version back or raised an alarm, if one did."""
    for rollout in rollouts:
        found = assess_one(connection, rollout)
        alarms = (signal for signal, test in found.watch.items() if test.evidence >= test.limit)
        if signal := found.crossed or next(alarms, None):
            return signal
    return None


def _ranked(sessions: list[_Session], measures: Measures, blamed: str | None) -> list[_Session]:
    """Puts first those that show what the version is blamed for, and then the most failures.

    Among equals, the worse values come first. Latency is the last of them, since it is noisy.
    """
    means = {}
    for signal in (s for s, measure in measures.items() if measure.better):
        if values := [each.numbers[signal] for each in sessions if signal in each.numbers]:
            means[signal] = fmean(values), fmean(map(abs, values)) or 1

    def rank(session: _Session) -> tuple[float, ...]:
        excess = {
            signal: measures[signal].sign * (session.numbers[signal] - mean) / size
            for signal, (mean, size) in means.items()
            if signal in session.numbers
        }
        shows_it = blamed in session.failed, max(excess.get(blamed or "", 0), 0)
        went_wrong = badness(session.failed), ERRORS in session.failed
        slowness = excess.pop(LATENCY, 0)
        return *shows_it, *went_wrong, sum(excess.values()), slowness, session.calls.last_at

    return sorted(sessions, key=rank, reverse=True)


def _describe(session: _Session, version: str, measures: Measures) -> WorstSession:
    signals: dict[str, bool | float | str] = {f: True for f in FLAGS if f in session.failed}
    for signal, number in session.numbers.items():
        values, measure = session.values.get(signal), measures.get(signal)
        is_sum = measure and measure.per_session == "sum"
        is_bool = values and not values.numbers and number in (0, 1) and not is_sum
        signals[_shown_name(signal)] = bool(number) if is_bool else number
    if cause := session.calls.host_problem:
        signals["host_problem"] = cause
    failed = list(map(_shown_name, session.failed))
    return WorstSession(session.id, version, session.calls.token, signals, failed)


def _shown_name(signal: str) -> str:
    """A measure keeps its prefix only if it has the name of one of skillramp's own signals."""
    name = signal.removeprefix(MEASURE_PREFIX)
    return signal if name in (*FLAGS, LATENCY) else name


def _of_shadow(connection: sa.Connection, rollout: Rollout) -> list[WorstSession]:
    """Returns the sessions in which only the new version failed, and then those that differed."""
    row, counted = shadow_findings.c, shadow.counts(connection, rollout).paths
    query = sa.select(row.token, row.session, row.kind, row.path).filter_by(rollout=rollout.id)
    query = query.where(row.kind.in_(("session", "failed", "error_code", "differs")))
    seen: defaultdict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for token, hashed, kind, path in connection.execute(
        query.order_by(*shadow_findings.primary_key)
    ):
        if kind != "differs" or path in counted:
            seen[token, hashed].setdefault(kind, []).append(path)
    listed = []
    for (token, _), kinds in sorted(seen.items(), key=lambda e: -len(e[1].get("differs", ()))):
        signals: dict[str, bool | float | str] = {}
        if "failed" in kinds:
            signals["shadow_error"] = ", ".join(kinds.get("error_code", ())) or True
        if "differs" in kinds:
            signals["shadow_differs"] = ", ".join(kinds["differs"])
        if signals and "session" in kinds:
            (session,) = kinds["session"]
            listed.append(WorstSession(session, rollout.canary, token, signals, list(signals)))
    return sorted(listed, key=lambda each: "shadow_error" not in each.signals)


def _records(
    connection: sa.Connection, rollout: Rollout, listed: list[WorstSession], version: str | None
) -> defaultdict[str, list[sa.Row[Any]]]:
    """Returns each session's records of this version, newest first."""
    row = events.c
    query = sa.select(*row["token", "session", "at", "type", "outcome", "error_code"])
    query = query.add_columns(row.detail, row.trace_id).where(row.type != "route")
    # As an expression the skill has no index, so the sessions' is used.
    skill = sa.func.coalesce(row.skill, "")
    is_ours = sa.or_(skill == "", sa.and_(skill == key(rollout.name), row.version == version))
    query = query.where(row.session.in_({each.session for each in listed}), is_ours)
    found = defaultdict(list)
    for record in connection.execute(query.order_by(row.at.desc()).limit(_RECORDS_READ)):
        found[record.session].append(record)
    return found


def _add_records(
    session: WorstSession, records: list[sa.Row[Any]], skill: str, settings: Settings
) -> None:
    if not records:
        return
    bad = [row for row in records if _went_wrong(row, session.failures)]
    details = [row.detail for row in bad if row.detail]
    session.at = records[0].at
    session.trace_id = next((row.trace_id for row in (*bad, *records) if row.trace_id), None)
    session.trace_url = settings.link_to_trace(session.trace_id)
    session.failed_checks = _distinct([text for each in details for text in each.get("failed", ())])
    session.error_codes = _distinct([row.error_code for row in bad])
    session.reasons = _distinct([each.get("reason") for each in details])
    session.records = f"/api/v1/records?{urlencode({'skill': skill, 'session': session.session})}"


def _went_wrong(record: sa.Row[Any], failed_signals: list[str]) -> bool:
    if record.type == "measure":
        values = record.detail["values"].items()
        return any(name in failed_signals and not value for name, value in values)
    is_asserted = record.type == "call" and record.detail.get("assertion_failed")
    return record.outcome not in ("fine", "good") or bool(is_asserted)


def _distinct(texts: list[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))[:_MOST_DETAILS]
