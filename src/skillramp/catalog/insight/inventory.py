"""Records which version of which skill each engineer's coding agent has."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.insight.records import is_owner
from skillramp.catalog.store import bulk, expiry
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import installations, releases
from skillramp.catalog.store.view import View
from skillramp.core import limits
from skillramp.core.assign import may_see
from skillramp.core.protocol.coding_agents import HeldSkill, Installation, VersionState
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState, is_offered
from skillramp.rollout.release_history import ReleaseHistory

_WITHDRAWN = ("yanked", "rolled_back", "disabled")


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
    visible = {n for n in named if n in view.skills and may_see(caller, view.skills[n])}
    pairs = [(name, named[name].version) for name in visible]
    c = installations.c
    release = sa.tuple_(releases.c.skill, releases.c.version)
    with store.write() as connection:
        known = set(connection.scalars(sa.select(releases.c.skill).where(release.in_(pairs))))
        # What a silent token reported of this folder is replaced too: its owner has a new token.
        is_replaced = (c.token == caller.name) | (c.seen_at < now - limits.FOLDER_SILENT_S)
        forget = installations.delete().where(c.folder == folder, is_replaced)
        before = connection.execute(forget.returning(c.skill, c.version, c.used_at)).all()
        used_at = {row.skill: row.used_at for row in before}
        # Someone who may no longer see a skill still holds it, and its owner needs to know.
        same = {(name, each.version) for name, each in named.items()}
        kept = {row.skill for row in before if (row.skill, row.version) in same}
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
            for name in sorted(known | kept)
        ]
        bulk.put(connection, installations, rows)
    return len(known)


def installed(store: Store, view: View, caller: Caller, name: str = "") -> list[Installation]:
    """Returns the caller's own copies, and everyone's copies of the skills that the caller owns.

    A folder that has long been silent has probably gone, so only its withdrawn versions are listed.
    """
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
    silent_before = store.clock() - limits.FOLDER_SILENT_S
    copies = [
        Installation(
            view.skills[skill].name,
            version,
            token,
            version_state(view.skills[skill], history[skill], version),
            seen_at,
            used_at,
            bool(followed),
            bool(edited),
            seen_at < silent_before,
        )
        for skill, version, token, seen_at, used_at, followed, edited in rows
    ]
    return [each for each in copies if not each.silent or each.state in _WITHDRAWN]


def forget_old(store: Store, view: View) -> None:
    """Deletes the copies that were last reported very long ago, unless they are withdrawn."""
    c = installations.c
    is_old = c.seen_at < store.clock() - limits.FOLDER_FORGOTTEN_S
    with store.read() as connection:
        old = connection.execute(sa.select(c.skill, c.version).where(is_old).distinct()).all()
    history = histories(store, {skill for skill, _ in old})
    for skill, version in old:
        if version_state(view.skills[skill], history[skill], version) not in _WITHDRAWN:
            is_this = sa.and_(c.skill == skill, c.version == version)
            expiry.delete_where(store, installations, is_this & is_old)
