"""Loads and saves release histories and rollouts."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller.release_contents import StoredContents
from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import catalog, releases, revisions, rollouts, skills
from skillramp.catalog.store.transaction import Edit, next_id
from skillramp.catalog.store.view import published_state
from skillramp.core.protocol.rollouts import Freeze
from skillramp.core.reasons import Reason
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.snapshot import PublishedRelease
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate, publish
from skillramp.rollout.state import OPEN, Rollout

# Every batch of events reads the live rollouts, and they seldom change.
_decode = lru_cache(4096)(msgspec.json.Decoder(Rollout).decode)


def load(connection: sa.Connection, keys: Iterable[str], now: float) -> dict[str, RolloutUpdate]:
    joined = skills.outerjoin(rollouts, skills.c.rollout == rollouts.c.id)
    query = sa.select(skills.c.skill, skills.c.track, rollouts.c.data).select_from(joined)
    frozen = _frozen(connection)
    return {
        skill: RolloutUpdate(
            msgspec.convert(history, ReleaseHistory),
            data and _rollout(data),
            now,
            frozen,
            StoredContents(connection, skill),
        )
        for some in bulk.chunks(keys)
        for skill, history, data in connection.execute(query.where(skills.c.skill.in_(some)))
    }


def first_updates(
    connection: sa.Connection, tips: Iterable[BranchTip], now: float
) -> dict[str, RolloutUpdate]:
    """Returns the empty histories of new skills."""
    frozen = _frozen(connection)
    return {key(t.name): RolloutUpdate(ReleaseHistory(t), None, now, frozen) for t in tips}


def freeze_in_force(connection: sa.Connection) -> Freeze | None:
    stored = connection.scalar(sa.select(catalog.c.freeze))
    return msgspec.convert(stored, Freeze) if stored else None


def save_freeze(connection: sa.Connection, freeze: Freeze | None) -> None:
    connection.execute(catalog.update().values(freeze=msgspec.to_builtins(freeze)))


def _frozen(connection: sa.Connection) -> Reason | None:
    return freeze.describe() if (freeze := freeze_in_force(connection)) else None


def load_one(connection: sa.Connection, name: str, now: float) -> RolloutUpdate:
    return load(connection, [key(name)], now)[key(name)]


_BY_ID = sa.select(rollouts.c.id, sa.cast(rollouts.c.data, sa.Text)).order_by(rollouts.c.id)
_JUDGED = _BY_ID.where(
    rollouts.c.id.in_(sa.bindparam("ids", expanding=True)),
    rollouts.c.phase.in_(("canary", "watched")),
)
_JUDGED_LOCKED = _JUDGED.with_for_update()


def live_rollouts(connection: sa.Connection) -> dict[int, Rollout]:
    return _by_id(connection.execute(_BY_ID.where(rollouts.c.phase == "canary")))


def watches_ending(connection: sa.Connection, now: float) -> dict[int, Rollout]:
    ending = _BY_ID.order_by(None).where(rollouts.c.watched_until <= now)
    return _by_id(connection.execute(ending))


def judged_rollouts(
    connection: sa.Connection, ids: Collection[int], *, lock: bool = False
) -> dict[int, Rollout]:
    """Returns those that are live or watched. Lock a rollout before changing its evidence."""
    return _by_id(connection.execute(_JUDGED_LOCKED if lock else _JUDGED, {"ids": list(ids)}))


def _by_id(found: Iterable[sa.Row[int, str]]) -> dict[int, Rollout]:
    return {number: _decode(text) for number, text in found}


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
    rows = [
        {
            "id": each.id,
            "skill": key(each.name),
            "phase": each.phase,
            "state_at": each.state_at,
            "watched_until": each.watched_until if each.phase == "watched" else None,
            "data": each,
        }
        for each in changed
    ]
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
