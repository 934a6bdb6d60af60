"""Reads how skills and their versions were used, from the daily totals."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import accumulate

import sqlalchemy as sa

from skillramp.catalog.ingest.daily_totals import DAY_S, bucket_ms
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import audit, totals
from skillramp.core.protocol.usage import Usage
from skillramp.core.skill.names import key, newest_first

# For each metric, the count of each label.
Metrics = defaultdict[str, Counter[str]]


@dataclass(frozen=True)
class Day:
    date: date
    calls: int
    errors: int


def of_versions(store: Store, rows: Sequence[Usage], days: int) -> list[Usage]:
    """Returns the current and complete figures for the versions in `rows`."""
    found = read_totals(store, days, [key(row.skill) for row in rows], sa.true())
    return [summarize(r.skill, r.version, found[key(r.skill)][r.version or ""]) for r in rows]


def of_skill(store: Store, name: str, days: int = 30) -> tuple[Usage, list[Usage]]:
    """Returns the usage of a skill as a whole, and of each of its versions, newest first."""
    versions = read_totals(store, days, [key(name)], sa.true())[key(name)]
    return summarize(name, None, merge(versions.values())), by_version(name, versions)


def health(store: Store, names: Collection[str], days: int = 7) -> dict[str, Usage]:
    """Returns only the call counts and rates of these skills, by name."""
    found = read_totals(store, days, [key(name) for name in names], totals.c.metric == "outcome")
    return {name: summarize(name, None, merge(found[key(name)].values())) for name in names}


def daily(store: Store, name: str, days: int = 30) -> list[Day]:
    """Returns a skill's calls on every day of the period, oldest first."""
    first, columns = first_day(store, days), (totals.c.day, totals.c.label)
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


def first_day(store: Store, days: int) -> int:
    return int(store.clock() // DAY_S) - days + 1


def read_totals(
    store: Store, days: int, skills: list[str] | None, metrics: sa.ColumnElement[bool]
) -> defaultdict[str, defaultdict[str, Metrics]]:
    """Returns the totals of the period, by skill and then by version."""
    columns = (totals.c.skill, totals.c.version, totals.c.metric, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).group_by(*columns)
    query = query.where(totals.c.day >= first_day(store, days), metrics)
    if skills is not None:
        query = query.where(totals.c.skill.in_(skills))
    found: defaultdict[str, defaultdict[str, Metrics]]
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    with store.read() as connection:
        for skill, version, name, label, count in connection.execute(query):
            found[skill][version][name][label] = int(count)
    return found


def merge(versions: Collection[Metrics]) -> Metrics:
    if len(versions) == 1:
        return next(iter(versions))
    merged: Metrics = defaultdict(Counter)
    for metrics in versions:
        for name, counts in metrics.items():
            merged[name].update(counts)
    return merged


def by_version(name: str, versions: Mapping[str, Metrics]) -> list[Usage]:
    return [summarize(name, version, versions[version]) for version in newest_first(versions)]


def summarize(name: str, version: str | None, metrics: Metrics) -> Usage:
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
        not_run=ended["not_run"],
    )


def _percentile(buckets: Counter[str], part: float) -> float | None:
    labels = sorted(buckets, key=int)
    below = zip(labels, accumulate(buckets[label] for label in labels), strict=True)
    return next((round(bucket_ms(b), 2) for b, n in below if n >= part * buckets.total()), None)


def call_counts(store: Store) -> list[sa.Row[str, str, str, int]]:
    """Returns the number of calls for each skill, version and outcome."""
    columns = (totals.c.skill, totals.c.version, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).filter_by(metric="outcome")
    with store.read() as connection:
        return list(connection.execute(query.group_by(*columns)))


def unannounced_changes(store: Store, last_announced: int) -> int:
    waiting = (audit.c.id > last_announced, audit.c.state.is_not(None))
    with store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).where(*waiting)) or 0
