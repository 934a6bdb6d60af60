"""One revision of the published state, as the server shows it to each caller."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from skillramp.errors import NotFound
from skillramp.package.names import key
from skillramp.reasons import reason
from skillramp.snapshot.assign import may_see
from skillramp.snapshot.model import Caller, Pin, SkillState
from skillramp.snapshot.settings import Settings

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
    # By token and session, so that a busy session costs no query. See catalog/sessions.py.
    recent_pins: dict[tuple[str, str], Pin] = field(default_factory=dict, init=False)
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

    def _masked(self, caller: Caller, skill: SkillState) -> SkillState:
        """Hides `replaced_by` where it names a skill that the caller may not see."""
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
