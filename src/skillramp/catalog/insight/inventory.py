"""Records which version of which skill each engineer's coding agent has."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.insight.records import is_owner
from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import installations, releases
from skillramp.catalog.store.view import View
from skillramp.core.assign import may_see
from skillramp.core.protocol.coding_agents import HeldSkill, Installation, VersionState
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState, is_offered
from skillramp.rollout.release_history import ReleaseHistory


def version_state(skill: SkillState, history: ReleaseHistory, version: str | None) -> VersionState:
    """Returns the most pressing thing that someone who holds this version should know."""
    if version in history.yanked:
        return "yanked"
    if version in history.rolled_back:
        return "rolled_back"
    if skill.status != "active":
        return skill.status
    if not is_offered(skill.tier):
        return "experimental"
    if version in (None, skill.active_version):
        return "stable"
    return "canary" if version in (skill.now.canary, skill.tip) else "outdated"


def histories(store: Store, names: Iterable[str]) -> dict[str, ReleaseHistory]:
    with store.read() as connection:
        found = storage.load(connection, names, store.clock())
    return {name: update.history for name, update in found.items()}


def record(store: Store, view: View, caller: Caller, folder: str, held: Sequence[HeldSkill]) -> int:
    """Replaces what a folder is known to hold. Returns how many of the skills are releases here."""
    now, here = store.clock(), {"token": caller.name, "folder": folder}
    named = {key(each.name): each for each in held}
    visible = [n for n in named if n in view.skills and may_see(caller, view.skills[n])]
    pairs = [(name, named[name].version) for name in visible]
    release = sa.tuple_(releases.c.skill, releases.c.version)
    with store.write() as connection:
        known = connection.scalars(sa.select(releases.c.skill).where(release.in_(pairs))).all()
        forget = installations.delete().filter_by(**here)
        before = forget.returning(installations.c.skill, installations.c.used_at)
        used_at = dict(connection.execute(before).all())
        rows = [
            {
                **here,
                "skill": name,
                "version": named[name].version,
                "followed": named[name].followed,
                "edited": named[name].edited,
                "seen_at": now,
                "used_at": now if named[name].used else used_at.get(name),
            }
            for name in sorted(known)
        ]
        bulk.put(connection, installations, rows)
    return len(rows)


def installed(store: Store, view: View, caller: Caller, name: str = "") -> list[Installation]:
    """Returns the caller's own copies, and everyone's copies of the skills that the caller owns."""
    c = installations.c
    flags = (sa.func.max(sa.cast(each, sa.Integer)) for each in (c.followed, c.edited))
    query = sa.select(c.skill, c.version, c.token, sa.func.max(c.seen_at), sa.func.max(c.used_at))
    query = query.add_columns(*flags).group_by(c.skill, c.version, c.token)
    if name:
        query = query.where(c.skill == key(view.find(caller, name, deleted=True).name))
    with store.read() as connection:
        found: Sequence[Any] = connection.execute(query.order_by(c.skill, c.version, c.token)).all()

    def may_read(row: Any) -> bool:
        skill = view.skills.get(row.skill)
        if skill is None or not may_see(caller, skill):
            return False
        return row.token == caller.name or is_owner(caller, skill)

    rows = [row for row in found if may_read(row)]
    history = histories(store, {row.skill for row in rows})
    return [
        Installation(
            view.skills[skill].name,
            version,
            token,
            version_state(view.skills[skill], history[skill], version),
            seen_at,
            used_at,
            bool(followed),
            bool(edited),
        )
        for skill, version, token, seen_at, used_at, followed, edited in rows
    ]
