"""Loads and saves release histories and rollouts."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller.baselines import rules_at_start
from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import releases, revisions, rollouts, skills
from skillramp.catalog.store.transaction import Edit, next_id
from skillramp.catalog.store.view import published_state
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.snapshot import PublishedRelease
from skillramp.rollout.release_history import ReleaseHistory, RolloutUpdate, publish
from skillramp.rollout.state import OPEN, Rollout

# Every batch of events reads the live rollouts, and they seldom change.
_decode = lru_cache(1024)(msgspec.json.Decoder(Rollout).decode)


def load(connection: sa.Connection, keys: Iterable[str], now: float) -> dict[str, RolloutUpdate]:
    joined = skills.outerjoin(rollouts, skills.c.rollout == rollouts.c.id)
    query = sa.select(skills.c.skill, skills.c.track, rollouts.c.data).select_from(joined)
    return {
        skill: RolloutUpdate(msgspec.convert(history, ReleaseHistory), data and _rollout(data), now)
        for some in bulk.chunks(keys)
        for skill, history, data in connection.execute(query.where(skills.c.skill.in_(some)))
    }


def load_one(connection: sa.Connection, name: str, now: float) -> RolloutUpdate:
    return load(connection, [key(name)], now)[key(name)]


def live_rollouts(
    connection: sa.Connection, ids: Collection[int] | None = None, *, lock: bool = False
) -> dict[int, Rollout]:
    """Returns live rollouts by id. Lock a rollout this way before changing its evidence."""
    found = connection.execute(_live(ids is not None, lock), {"ids": list(ids or ())})
    return {number: _decode(text) for number, text in found}


@cache
def _live(some: bool, lock: bool) -> sa.Select[int, str]:
    query = sa.select(rollouts.c.id, sa.cast(rollouts.c.data, sa.Text)).order_by(rollouts.c.id)
    query = query.where(rollouts.c.phase == "canary")
    if some:
        query = query.where(rollouts.c.id.in_(sa.bindparam("ids", expanding=True)))
    return query.with_for_update() if lock else query


def latest_rollouts(connection: sa.Connection, *, only_open: bool = False) -> list[Rollout]:
    """Returns each skill's latest rollout, newest first."""
    latest = rollouts.c.id.in_(sa.select(skills.c.rollout))
    query = sa.select(rollouts.c.data).where(rollouts.c.phase.in_(OPEN) if only_open else latest)
    return [_rollout(data) for data in connection.scalars(query.order_by(rollouts.c.id.desc()))]


def release_commits(connection: sa.Connection, name: str) -> dict[str, str]:
    """Returns the commit of each of a skill's released versions."""
    query = sa.select(releases.c.version, releases.c.commit).filter_by(skill=key(name))
    return dict(connection.execute(query).all())


def save(edit: Edit, updates: Iterable[RolloutUpdate]) -> None:
    """Writes the updates, and a new revision if agents would see any difference."""
    connection = edit.connection
    ids = count(next_id(connection, rollouts))
    oldest = connection.scalar(sa.select(sa.func.min(revisions.c.number))) or 0
    for some in bulk.chunks(updates):
        keys = [key(update.name) for update in some]
        stored = connection.execute(sa.select(skills).where(skills.c.skill.in_(keys)))
        before = {row.skill: row for row in stored}
        skill_rows, changed = [], []
        for skill, update in zip(keys, some, strict=True):
            if update.rollout and any(entry.action == "start" for entry in update.entries):
                rules = rules_at_start(connection, update.rollout)
                update.rollout = replace(update.rollout, rules=rules)
            for rollout in filter(None, (*update.replaced, update.rollout)):
                numbered = replace(rollout, id=rollout.id or next(ids))
                changed.append(numbered)
                if rollout is update.rollout:
                    update.rollout = numbered
            skill_rows.append(_skill_row(edit, update, before.get(skill), oldest))
            edit.entries += update.entries
        save_rollouts(connection, changed)
        bulk.put(connection, skills, skill_rows)


def save_rollouts(connection: sa.Connection, changed: Iterable[Rollout]) -> None:
    """Writes the rollouts alone. Use `save` for a change that agents or the audit log would see."""
    rows = [{"id": e.id, "skill": key(e.name), "phase": e.phase, "data": e} for e in changed]
    bulk.put(connection, rollouts, sorted(rows, key=itemgetter("id")))


def _skill_row(
    edit: Edit, update: RolloutUpdate, row: sa.Row[Any] | None, oldest: int
) -> dict[str, Any]:
    skill, folder = key(update.name), update.history.tip.folder
    before = published_state(row.published) if row else None
    offer_of = partial(_offer, edit.connection, skill)
    after = publish(update, before, edit.catalog.revision + 1, oldest, offer_of)
    same = row is not None and (row.folder, before) == (folder, after)
    return {
        "skill": skill,
        "folder": folder,
        "changed": row.changed if row and same else edit.new_revision(),
        "published": after,
        "track": update.history,
        "rollout": update.rollout and update.rollout.id,
    }


_RELEASE = sa.select(releases.c.manifest, releases.c.digest).where(
    releases.c.skill == sa.bindparam("skill"), releases.c.version == sa.bindparam("version")
)


def _offer(connection: sa.Connection, skill: str, version: str) -> PublishedRelease:
    manifest, digest = connection.execute(_RELEASE, {"skill": skill, "version": version}).one()
    return PublishedRelease(Manifest.from_json(manifest).listing, digest)


def _rollout(data: Any) -> Rollout:
    return msgspec.convert(data, Rollout)
