"""A node's copy of the published state, kept within a moment of the database."""

import threading
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from skillramp.errors import NotFound
from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.routing.router import Match, Router
from skillramp.snapshot.assign import may_see
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.settings import Settings
from skillramp.store import tokens
from skillramp.store.database import Store, Unavailable
from skillramp.store.sessions import Pin
from skillramp.store.tables import catalog, revisions, skills

T = TypeVar("T")

FRESH_S = 0.05
_RETRY_S = 0.5
_MEMOS = 128
_CATALOG = sa.select(catalog, revisions.c.id.label("revision_id")).outerjoin(
    revisions, revisions.c.number == catalog.c.revision
)


@dataclass(frozen=True)
class View:
    """One revision. What is worked out from it is kept with it, for each audience."""

    number: int = 0
    revisions: Mapping[str, int] = field(default_factory=dict)  # oldest first
    settings: Settings = field(default_factory=Settings)
    skills: Mapping[str, SkillState] = field(default_factory=dict)
    folders: Mapping[str, str | None] = field(default_factory=dict)  # None: deleted
    # By token and session, so that a busy session costs no query. See pinning.py.
    recent_pins: dict[tuple[str, str], Pin] = field(default_factory=dict, init=False)
    _memos: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _building: Any = field(default_factory=threading.RLock, init=False)

    @cached_property
    def ids(self) -> dict[int, str]:
        return {number: revision for revision, number in self.revisions.items()}

    @cached_property
    def numbers(self) -> range:
        return range(min(self.ids, default=0), self.number + 1)

    @property
    def revision(self) -> str:
        return self.ids[self.number]

    def memo(self, caller: Caller, name: Hashable, build: Callable[[], T]) -> T:
        """`build` runs once for all callers of this role and these teams."""
        slot = (caller.role, caller.teams, name)
        if (found := self._memos.get(slot)) is None:
            with self._building:
                if (found := self._memos.get(slot)) is None:
                    found = self._memos[slot] = build()
                    if len(self._memos) > _MEMOS:
                        del self._memos[next(iter(self._memos))]
        return found

    def find(self, caller: Caller, name: str, *, deleted: bool = False) -> SkillState:
        """What the caller may not see is as absent as what never existed."""
        skill = self.skills.get(key(name))
        if not (skill and may_see(caller, skill) and (deleted or self.folders[key(name)])):
            raise NotFound(f"there is no skill named {name[:100]!r}")
        return self._masked(caller, skill)

    def visible(self, caller: Caller) -> dict[str, SkillState]:
        """By key, in order of name."""
        return self.memo(
            caller,
            "visible",
            lambda: {
                name: self._masked(caller, skill)
                for name, skill in sorted(self.skills.items())
                if self.folders[name] and may_see(caller, skill)
            },
        )

    def search(
        self, caller: Caller, text: str, most: int | None = None, exclude: Collection[str] = ()
    ) -> list[Match]:
        """The agents' router, over what the caller may see. A person wants weak matches too."""
        visible = self.visible(caller)
        router = self.memo(caller, "router", lambda: _router(tuple(map(_listed, visible.values()))))
        matches = router.search(text, k=most or len(visible), min_score=0, exclude=exclude)
        return [match for match in matches if match.words]

    def _masked(self, caller: Caller, skill: SkillState) -> SkillState:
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


def _listed(skill: SkillState) -> Listing:
    """The router leaves out a disabled skill, which a person must still be able to look up."""
    listing = skill.listing()
    return replace(listing, status="deprecated") if skill.status == "disabled" else listing


# Most revisions only move a percent, and leave every listing as it was.
_router: Callable[[tuple[Listing, ...]], Router] = lru_cache(8)(Router)


@dataclass(frozen=True)
class CatalogState:
    catalog: sa.Row[Any]  # see store/tables.py
    tokens: Mapping[str, tokens.Token]
    view: View


class StateWatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._state: CatalogState | None = None
        self._error: Unavailable | None = None
        self._good_until = 0.0

    def current(self) -> CatalogState:
        if time.monotonic() >= self._good_until:
            with self._lock:
                if time.monotonic() >= self._good_until:
                    self._refresh()
        if self._error or not self._state:
            raise Unavailable(str(self._error)) from self._error
        return self._state

    def expire(self) -> None:
        """After a write, so that whoever made it reads it back."""
        with self._lock:
            self._good_until = 0

    def _refresh(self) -> None:
        try:
            with self._store.read_together() as connection:
                self._state, self._error = _read(connection, self._state), None
        except Unavailable as error:
            self._error = error
        self._good_until = time.monotonic() + (_RETRY_S if self._error else FRESH_S)


def _read(connection: sa.Connection, old: CatalogState | None) -> CatalogState:
    row = connection.execute(_CATALOG).one()
    if old and old.catalog.revision_id == row.revision_id:
        same = old.catalog.token_edits == row.token_edits
        return CatalogState(row, old.tokens if same else tokens.load(connection), old.view)
    ordered = sa.select(revisions.c.id, revisions.c.number).order_by(revisions.c.number)
    known = dict(connection.execute(ordered).all())
    # A revision that the database does not know means that it was restored: start from nothing.
    base = old.view if old and old.catalog.revision_id in known else View()
    changed = sa.select(skills.c.skill, skills.c.folder, skills.c.published)
    found = connection.execute(changed.where(skills.c.changed > base.number)).all()
    view = View(
        row.revision,
        known,
        msgspec.convert(row.settings or {}, Settings),
        {**base.skills, **{each.skill: SkillState.from_json(each.published) for each in found}},
        {**base.folders, **{each.skill: each.folder for each in found}},
    )
    return CatalogState(row, tokens.load(connection), view)
