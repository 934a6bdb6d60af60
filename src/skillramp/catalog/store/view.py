"""A node's copy of the published state, kept current, as the server shows it to each caller."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store import tokens
from skillramp.catalog.store.database import Store, Unavailable
from skillramp.catalog.store.releases import TeamReleases, state_without, team_releases
from skillramp.catalog.store.tables import catalog, revisions, skills
from skillramp.core.assign import may_see
from skillramp.core.errors import NotFound
from skillramp.core.reasons import reason
from skillramp.core.settings import Settings
from skillramp.core.skill.names import key
from skillramp.core.snapshot import (
    Caller,
    Partial,
    SkillState,
    Snapshot,
    SnapshotChanges,
    StoredSession,
    is_offered,
)

T = TypeVar("T")

_MAX_MEMOS = 128


@dataclass(frozen=True)
class View:
    """One revision, with a cache of the values that are computed from it."""

    number: int = 0
    revisions: Mapping[str, int] = field(default_factory=dict)  # oldest first
    settings: Settings = field(default_factory=Settings)
    skills: Mapping[str, SkillState] = field(default_factory=dict)
    folders: Mapping[str, str | None] = field(default_factory=dict)  # None: deleted
    changed: Mapping[str, int] = field(default_factory=dict)  # the revision of each one's last edit
    # Of each skill that has L2 releases and is no longer L2: those, and its state without them.
    opened: Mapping[str, tuple[TeamReleases, SkillState]] = field(default_factory=dict)
    # By token and session, so that a busy session costs no query. See catalog/sessions.py.
    recent_sessions: dict[tuple[str, str], StoredSession] = field(default_factory=dict, init=False)
    _memos: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _building: Any = field(default_factory=threading.RLock, init=False)

    @cached_property
    def ids(self) -> dict[int, str]:
        return {number: revision for revision, number in self.revisions.items()}

    @cached_property
    def numbers(self) -> range:
        return range(min(self.ids, default=0), self.number + 1)

    @cached_property
    def teams(self) -> tuple[str, ...]:
        """Every team that the settings list or that owns a skill."""
        owners = (skill.owner for skill in self.skills.values() if skill.owner)
        return tuple(sorted({*self.settings.teams, *owners}))

    @property
    def revision(self) -> str:
        return self.ids[self.number]

    def memo(self, caller: Caller, name: Hashable, build: Callable[[], T]) -> T:
        """Returns the result of `build`, cached for all callers with this role and these teams."""
        slot = (caller.role, caller.teams, name)
        if (found := self._memos.get(slot)) is None:
            with self._building:
                if (found := self._memos.get(slot)) is None:
                    found = self._memos[slot] = build()
                    if len(self._memos) > _MAX_MEMOS:
                        del self._memos[next(iter(self._memos))]
        return found

    def find(self, caller: Caller, name: str, *, deleted: bool = False) -> SkillState:
        """Returns a skill. One that the caller may not see is reported as not existing."""
        skill = self.skills.get(key(name))
        if not (skill and may_see(caller, skill) and (deleted or self.folders[key(name)])):
            raise NotFound(reason("no_such_skill", name=name[:100]))
        return self._masked(caller, skill)

    def visible(self, caller: Caller) -> dict[str, SkillState]:
        """Returns the skills that the caller may see, by key and in order of name."""
        return self.memo(caller, "visible", lambda: self._visible(caller))

    def _visible(self, caller: Caller) -> dict[str, SkillState]:
        present = (pair for pair in sorted(self.skills.items()) if self.folders[pair[0]])
        return {name: self._masked(caller, each) for name, each in present if may_see(caller, each)}

    def offered_to(self, caller: Caller, skill: SkillState) -> SkillState:
        """Returns the skill without the L2 releases that belong to other teams."""
        opened = self.opened.get(key(skill.name)) if self.opened else None
        return opened[1] if opened and not opened[0].are_open_to(caller) else skill

    def _masked(self, caller: Caller, skill: SkillState) -> SkillState:
        """Hides other teams' releases, and a judge or `replaced_by` that the caller may not see."""
        skill = self.offered_to(caller, skill)
        if skill.judge and caller.role != "agent":
            skill = replace(skill, judge=None)
        named = {skill.replaced_by, *(each.listing.replaced_by for each in skill.offers.values())}
        others = (self.skills.get(key(name)) for name in named if name)
        if all(other and may_see(caller, other) for other in others):
            return skill
        offers = {
            version: replace(offer, listing=replace(offer.listing, replaced_by=None))
            for version, offer in skill.offers.items()
        }
        other = self.skills.get(key(skill.replaced_by or ""))
        shown = skill.replaced_by if other and may_see(caller, other) else None
        return replace(skill, replaced_by=shown, offers=offers)


FRESH_S = 0.05
_RETRY_S = 0.5
_ANSWER_WITHIN_S = 3  # every request waits for this query, so it finds a frozen database
_CATALOG = sa.select(catalog, revisions.c.id.label("revision_id")).outerjoin(
    revisions, revisions.c.number == catalog.c.revision
)


def snapshot_since(view: View, caller: Caller, since: int | None) -> Snapshot:
    """Returns what changed after the revision with that number, or with None the whole."""
    offered = {name: each for name, each in view.visible(caller).items() if is_offered(each.tier)}
    if since is None:
        return Snapshot(view.revision, view.revisions, offered, caller, view.settings.capture)
    edited = {name for name, number in view.changed.items() if number > since}
    return SnapshotChanges(
        view.revision,
        {revision: number for revision, number in view.revisions.items() if number > since},
        {
            name: skill
            for name, skill in offered.items()
            if name in edited or edited & _successors(view.skills[name])
        },
        caller,
        view.settings.capture,
        partial=Partial(view.numbers.start, len(offered)),
    )


def _successors(skill: SkillState) -> set[str]:
    """Returns the skills named by `replaced_by`. Whether it is shown depends on who sees them."""
    named = (skill.replaced_by, *(offer.listing.replaced_by for offer in skill.offers.values()))
    return {key(name) for name in named if name}


@dataclass(frozen=True)
class CatalogState:
    catalog: sa.Row[Any]  # see store/tables.py
    tokens: Mapping[str, tokens.Token]
    view: View


class StateWatcher:
    def __init__(self, store: Store, *, is_exposed: bool = False) -> None:
        self.store = store
        self._is_exposed = is_exposed
        self._lock = threading.Lock()
        self._state: CatalogState | None = None
        self._error: Unavailable | None = None
        self._good_until = 0.0

    def current(self) -> CatalogState:
        # While the database is down, one thread waits for it and the others fail at once.
        if time.monotonic() >= self._good_until and self._lock.acquire(blocking=not self._error):
            try:
                if time.monotonic() >= self._good_until:
                    self._refresh()
            finally:
                self._lock.release()
        if self._error or not self._state:
            raise Unavailable(str(self._error)) from self._error
        return self._state

    def expire(self) -> None:
        """Makes the next read query the database, so that a writer sees its own change."""
        with self._lock:
            self._good_until = 0

    def _refresh(self) -> None:
        try:
            self._state, self._error = self._load(self._state), None
        except Unavailable as error:
            self._error = error
        self._good_until = time.monotonic() + (_RETRY_S if self._error else FRESH_S)

    def _load(self, old: CatalogState | None) -> CatalogState:
        with self.store.read(timeout_s=_ANSWER_WITHIN_S) as connection:
            row = connection.execute(_CATALOG).one()
        if old and _edits(old.catalog) == _edits(row):
            return CatalogState(row, old.tokens, old.view)
        with self.store.read_together() as connection:
            return _read(connection, old, self._is_exposed)


def published_state(stored: object) -> SkillState:
    """Reads `skills.published`. A manifest may have written a whole number as `5.0`."""
    return msgspec.convert(stored, SkillState, strict=False)


def _edits(row: sa.Row[Any]) -> tuple[str | None, int]:
    return row.revision_id, row.token_edits


def _read(connection: sa.Connection, old: CatalogState | None, is_exposed: bool) -> CatalogState:
    row = connection.execute(_CATALOG).one()
    if old and old.catalog.revision_id == row.revision_id:
        return CatalogState(row, tokens.load(connection), old.view)
    ordered = sa.select(revisions.c.id, revisions.c.number).order_by(revisions.c.number)
    known = dict(connection.execute(ordered).all())
    # A revision that the database does not know means that it was restored: read everything again.
    base = old.view if old and old.catalog.revision_id in known else View()
    changed = sa.select(skills.c.skill, skills.c.folder, skills.c.published, skills.c.changed)
    found = connection.execute(changed.where(skills.c.changed > base.number)).all()
    states = {each.skill: published_state(each.published) for each in found}
    opened = {name: each for name, each in base.opened.items() if name not in states}
    for name, kept in team_releases(connection, states.values()).items():
        opened[name] = kept, state_without(connection, states[name], kept.versions)
    settings = msgspec.convert(row.settings or {}, Settings)
    if is_exposed:
        settings = replace(settings, anonymous=settings.anonymous or "none")
    view = View(
        row.revision,
        known,
        settings,
        {**base.skills, **states},
        {**base.folders, **{each.skill: each.folder for each in found}},
        {**base.changed, **{each.skill: each.changed for each in found}},
        opened,
    )
    return CatalogState(row, tokens.load(connection), view)
