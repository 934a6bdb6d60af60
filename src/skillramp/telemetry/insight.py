"""Reports how skills are used and which need fixing, from the daily totals."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import accumulate

import sqlalchemy as sa

from skillramp.package.names import key, newest_first
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.view import View
from skillramp.store.database import Store
from skillramp.store.tables import totals
from skillramp.telemetry.daily_totals import DAY_S, bucket_ms
from skillramp.telemetry.records import unmatched_requests

WORST = 3
CONFUSED = 10

# For each metric, the count of each label.
_Metrics = defaultdict[str, Counter[str]]


@dataclass(frozen=True)
class Usage:
    skill: str
    version: str | None  # None: all versions together
    calls: int  # As in a canary, a call that was rate-limited or unavailable does not count.
    errors: int
    refusals: int
    error_rate: float | None
    refusal_rate: float | None
    p50_ms: float | None
    p95_ms: float | None
    good: int
    bad: int
    offered: int
    not_called: int  # of those offered
    teams: dict[str, int]  # calls by team, most first; the empty name is a token without a team
    codes: dict[str, int]  # calls by error code, most first


@dataclass(frozen=True)
class Confusion:
    ranked_first: str
    called: str
    times: int


@dataclass(frozen=True)
class UsageReport:
    days: int
    rows: list[Usage]
    worst: list[Usage]
    confused: list[Confusion]
    unused: list[str]
    deprecated_in_use: list[Usage]
    unmatched: int  # requests for which nothing fitted
    unmatched_requests: dict[str, int]  # for operators, under `capture: payloads`


@dataclass(frozen=True)
class Day:
    date: date
    calls: int
    errors: int


def report(
    store: Store, view: View, caller: Caller, days: int = 30, *, timed: bool = True
) -> UsageReport:
    """Returns the report. Percentiles cost the most to read: `timed=False` leaves them out."""
    visible = view.visible(caller)
    found = _read(store, days, None, sa.true() if timed else totals.c.metric != "time")
    unmatched = found[""][""]["unmatched"].total()
    used = {skill: versions for skill, versions in sorted(found.items()) if skill in visible}
    merged = {skill: _merge(versions.values()) for skill, versions in used.items()}
    whole = {skill: _usage(visible[skill].name, None, each) for skill, each in merged.items()}
    called = {skill: each for skill, each in whole.items() if each.calls}
    troubled = [each for each in called.values() if _trouble(each)]
    return UsageReport(
        days,
        rows=[row for skill in used for row in _by_version(visible[skill].name, used[skill])],
        worst=sorted(troubled, key=_trouble, reverse=True)[:WORST],
        confused=_confusions(merged, visible),
        unused=[
            each.name
            for name, each in visible.items()
            if each.active_version and name not in called
        ],
        deprecated_in_use=[u for name, u in called.items() if visible[name].status == "deprecated"],
        unmatched=unmatched,
        unmatched_requests=unmatched_requests(store, caller, _first_day(store, days) * DAY_S),
    )


def with_times(store: Store, rows: Sequence[Usage], days: int) -> list[Usage]:
    """Returns `rows` with their percentiles filled in."""
    found = _read(store, days, [key(row.skill) for row in rows], totals.c.metric == "time")
    times = (found[key(row.skill)][row.version or ""]["time"] for row in rows)
    return [
        replace(row, p50_ms=_percentile(each, 0.5), p95_ms=_percentile(each, 0.95))
        for row, each in zip(rows, times, strict=True)
    ]


def usage(store: Store, name: str, days: int = 30) -> tuple[Usage, list[Usage]]:
    """Returns the usage of a skill as a whole, and of each of its versions, newest first."""
    versions = _read(store, days, [key(name)], sa.true())[key(name)]
    return _usage(name, None, _merge(versions.values())), _by_version(name, versions)


def health(store: Store, names: Collection[str], days: int = 7) -> dict[str, Usage]:
    """Returns only the call counts and rates of these skills, by name."""
    found = _read(store, days, [key(name) for name in names], totals.c.metric == "outcome")
    return {name: _usage(name, None, _merge(found[key(name)].values())) for name in names}


def daily(store: Store, name: str, days: int = 30) -> list[Day]:
    """Returns a skill's calls on every day of the period, oldest first."""
    first, columns = _first_day(store, days), (totals.c.day, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).group_by(*columns)
    query = query.filter_by(skill=key(name), metric="outcome")
    ended: defaultdict[int, Counter[str]] = defaultdict(Counter)
    with store.read() as connection:
        for day, outcome, count in connection.execute(query.where(totals.c.day >= first)):
            ended[day][outcome] = int(count)
    return [
        Day(datetime.fromtimestamp(day * DAY_S, UTC).date(), _ran(ended[day]), ended[day]["error"])
        for day in range(first, first + days)
    ]


def _ran(outcomes: Counter[str]) -> int:
    return outcomes.total() - outcomes["not_run"]


def _first_day(store: Store, days: int) -> int:
    return int(store.clock() // DAY_S) - days + 1


def _read(
    store: Store, days: int, skills: list[str] | None, metrics: sa.ColumnElement[bool]
) -> defaultdict[str, defaultdict[str, _Metrics]]:
    """Returns the totals of the period, by skill and then by version."""
    columns = (totals.c.skill, totals.c.version, totals.c.metric, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).group_by(*columns)
    query = query.where(totals.c.day >= _first_day(store, days), metrics)
    if skills is not None:
        query = query.where(totals.c.skill.in_(skills))
    found: defaultdict[str, defaultdict[str, _Metrics]]
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    with store.read() as connection:
        for skill, version, name, label, count in connection.execute(query):
            found[skill][version][name][label] = int(count)
    return found


def _merge(versions: Collection[_Metrics]) -> _Metrics:
    if len(versions) == 1:
        return next(iter(versions))
    merged: _Metrics = defaultdict(Counter)
    for metrics in versions:
        for name, counts in metrics.items():
            merged[name].update(counts)
    return merged


def _by_version(name: str, versions: Mapping[str, _Metrics]) -> list[Usage]:
    return [_usage(name, version, versions[version]) for version in newest_first(versions)]


def _usage(name: str, version: str | None, metrics: _Metrics) -> Usage:
    ended, offered = metrics["outcome"], metrics["offered"].total()
    calls = _ran(ended)
    return Usage(
        name,
        version,
        calls,
        errors=ended["error"],
        refusals=ended["refusal"],
        error_rate=ended["error"] / calls if calls else None,
        refusal_rate=ended["refusal"] / calls if calls else None,
        p50_ms=_percentile(metrics["time"], 0.5),
        p95_ms=_percentile(metrics["time"], 0.95),
        good=metrics["feedback"]["good"],
        bad=metrics["feedback"]["bad"],
        offered=offered,
        not_called=max(0, offered - metrics["taken"].total()),
        teams=dict(metrics["team"].most_common()),
        codes=dict(metrics["code"].most_common()),
    )


def _percentile(buckets: Counter[str], part: float) -> float | None:
    labels = sorted(buckets, key=int)
    below = zip(labels, accumulate(buckets[label] for label in labels), strict=True)
    return next((round(bucket_ms(b), 2) for b, n in below if n >= part * buckets.total()), None)


def _trouble(usage: Usage) -> float:
    """Returns the share of calls that went badly, damped so that one failure does not lead."""
    return (usage.errors + usage.refusals + usage.bad) / (usage.calls + 10)


def _confusions(merged: dict[str, _Metrics], visible: dict[str, SkillState]) -> list[Confusion]:
    pairs = [
        Confusion(visible[skill].name, visible[other].name, times)
        for skill, metrics in merged.items()
        for other, times in metrics["instead"].items()
        if other in visible
    ]
    return sorted(pairs, key=lambda pair: -pair.times)[:CONFUSED]
