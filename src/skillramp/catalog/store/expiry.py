"""Deletes what has expired, in small transactions so that no writer waits long."""

import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import (
    blocks,
    events,
    evidence,
    idempotency_keys,
    logins,
    revisions,
    rollouts,
    sessions,
    shadow_findings,
    shared_failures,
)
from skillramp.core import limits
from skillramp.core.snapshot import TOUCH_S

_BATCH = 5000


def sweep(store: Store, keep_events_s: float = limits.DEFAULT_KEEP_RECORDS_S) -> None:
    now = store.clock()
    # A session past its seven days needs no rule: it starts anew if it returns, or goes idle.
    delete_where(store, sessions, sessions.c.seen_at < now - limits.SESSION_IDLE_S - TOUCH_S)
    delete_where(store, events, events.c.at < now - keep_events_s)
    delete_where(store, logins, logins.c.started_at < now - limits.LOGIN_S)
    claimed_at = idempotency_keys.c.claimed_at
    delete_where(store, idempotency_keys, claimed_at < now - limits.CLAIMED_KEY_S)
    delete_where(store, shared_failures, shared_failures.c.at < now - keep_events_s)
    ended = sa.select(rollouts.c.id).filter_by(phase="ended")
    delete_where(store, blocks, blocks.c.rollout.in_(ended))
    # An owner looks at the worst sessions after the rollback, so they stay as long as records do.
    long_ended = ended.where(rollouts.c.state_at < now - keep_events_s)
    delete_where(store, evidence, evidence.c.rollout.in_(long_ended))
    is_id = shadow_findings.c.kind == "session"
    delete_where(store, shadow_findings, sa.and_(shadow_findings.c.rollout.in_(long_ended), is_id))
    # The newest revision of a week ago stays: new sessions got it until the next one came.
    old = sa.select(sa.func.max(revisions.c.number)).where(
        revisions.c.at < now - limits.SESSION_LIFE_S
    )
    delete_where(store, revisions, revisions.c.number < old.correlate(None).scalar_subquery())


def delete_where(store: Store, table: sa.Table, expired: sa.ColumnElement[bool]) -> None:
    some = sa.select(*table.primary_key).where(expired).limit(_BATCH).correlate(None)
    # Waiting for a row that a batch of events holds could deadlock. The next sweep will get it.
    some = some.with_for_update(skip_locked=True)
    statement = table.delete().where(sa.tuple_(*table.primary_key).in_(some), expired)
    while True:
        with store.write() as connection:
            if connection.execute(statement).rowcount < _BATCH:
                return
