"""Stores what hosts report from shadow runs, and counts it.

A row says that something was seen in a session, so order and duplicates cannot matter. Rows are
added only while a rollout is `shadowing`, so a tick reads no more than the sessions of that time.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller.evidence import add_counts, why_not_counted
from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import rollouts, shadow_findings
from skillramp.core import limits
from skillramp.core.protocol.events import HostCause, ShadowEvent
from skillramp.core.protocol.rollouts import ShadowCounts
from skillramp.core.result_paths import outside, parse_path
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller
from skillramp.rollout.decide import harm_evidence
from skillramp.rollout.evidence import Counts
from skillramp.rollout.state import OPEN, Rollout


class ShadowComparison(NamedTuple):
    """One call that a host ran on both versions."""

    skill: str  # a `names.key`
    version: str
    event: ShadowEvent


def shadowing(connection: sa.Connection) -> list[Rollout]:
    query = sa.select(rollouts.c.data).filter_by(phase="shadow").order_by(rollouts.c.id)
    found = msgspec.convert(connection.scalars(query).all(), list[Rollout])
    return [each for each in found if not each.hold]


def record(connection: sa.Connection, caller: Caller, seen: Sequence[ShadowComparison]) -> None:
    if not seen:
        return
    ids, left_out = {}, {}
    for rollout in shadowing(connection):
        which = key(rollout.name), rollout.canary
        if cause := why_not_counted(caller, rollout):
            left_out[rollout.id or 0] = counts = Counts()
            counts.leave_out(cause, sum((each.skill, each.version) == which for each in seen))
        else:
            ids[which] = rollout.id
    add_counts(connection, left_out)
    rows = {
        (number, caller.name, _hashed(each.event.session), kind, path)
        for each in seen
        if (number := ids.get((each.skill, each.version)))
        for kind, path in _findings(each.event)
    }
    names = shadow_findings.columns.keys()
    ordered = [dict(zip(names, row, strict=True)) for row in sorted(rows)]  # against deadlocks
    bulk.insert_missing(connection, shadow_findings, ordered)


def _findings(seen: ShadowEvent) -> list[tuple[str, str]]:
    if seen.not_compared:
        return [("not_compared", seen.not_compared)]
    if seen.failed and seen.stable_failed:  # A shared outage must not pass for a comparison.
        return [("not_compared", "both_failed")]
    if seen.stable_failed:
        return [("compared", ""), ("stable_failed", "")]
    if seen.failed:
        found = [("failed", ""), *([("error_code", seen.error_code)] if seen.error_code else [])]
    else:
        found = [("differs", path) for path in seen.paths]
    return [("compared", ""), *found, *([("session", seen.session)] if found else [])]


def _hashed(session: str) -> str:
    """These rows outlive the events, for the rollout's page, so they hold no session's id.

    Only a row of the kind `session` has one, for the list of the worst sessions, and it expires.
    """
    return hashlib.sha256(session.encode()).hexdigest()[:16]


def counts(connection: sa.Connection, rollout: Rollout) -> ShadowCounts:
    """The plan's `ignore` is applied here too, so that a change to it needs no new runs."""
    row, ours = shadow_findings.c, shadow_findings.c.rollout == rollout.id
    query = sa.select(row.kind, row.path, sa.func.count()).where(ours).group_by(row.kind, row.path)
    query = query.where(row.kind != "session")
    found = {(kind, path): count for kind, path, count in connection.execute(query)}
    if not found:
        return ShadowCounts()
    reported = {path: parse_path(path) for kind, path in found if kind == "differs"}
    ignore = rollout.plan.shadow.ignore if rollout.plan.shadow else ()
    kept = outside(reported.values(), [parse_path(each) for each in ignore])
    by_path = {text: found["differs", text] for text, path in reported.items() if path in kept}
    sessions = sa.select(row.token, row.session).distinct().where(ours, row.kind == "differs")
    sessions = sessions.where(row.path.not_in(reported.keys() - by_path.keys()))
    differing = connection.scalar(sa.select(sa.func.count()).select_from(sessions.subquery()))
    paths = sorted(by_path, key=lambda path: (-by_path[path], path))[: limits.SHADOW_STATUS_PATHS]
    failed, stable_failed = found.get(("failed", ""), 0), found.get(("stable_failed", ""), 0)
    not_compared = _without_comparison(connection, rollout, "session")
    unable = _without_comparison(connection, rollout, "token")
    return ShadowCounts(
        sessions=found.get(("compared", ""), 0),
        differing=differing or 0,
        failed=failed,
        stable_failed=stable_failed,
        paths=paths,
        sessions_by_path={path: by_path[path] for path in paths},
        evidence=harm_evidence(failed, stable_failed),
        not_compared=not_compared,
        host_problem=next((cause for cause in unable if cause in get_args(HostCause)), None),
    )


def _without_comparison(connection: sa.Connection, rollout: Rollout, by: str) -> dict[str, int]:
    """Counts, by cause, the findings of each `token` or `session` that has compared nothing."""
    row, other = shadow_findings.c, shadow_findings.alias().c
    compared = sa.exists().where(
        other.kind == "compared", *(other[name] == row[name] for name in {"rollout", "token", by})
    )
    query = sa.select(row.path, sa.func.count()).filter_by(rollout=rollout.id, kind="not_compared")
    query = query.where(~compared).group_by(row.path).order_by(sa.func.count().desc(), row.path)
    return dict(connection.execute(query).all())


def discard(connection: sa.Connection, token: str) -> int:
    """Takes a token's sessions out of every open rollout's shadow, and returns how many."""
    row, still_open = shadow_findings.c, sa.select(rollouts.c.id).where(rollouts.c.phase.in_(OPEN))
    theirs = shadow_findings.delete().where(row.rollout.in_(still_open), row.token == token)
    return list(connection.scalars(theirs.returning(row.kind))).count("compared")
