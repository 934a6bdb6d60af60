"""One revision of the published state, as the server shows it to each caller."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from skillramp.errors import NotFound
from skillramp.package.names import key
from skillramp.snapshot.assign import may_see
from skillramp.snapshot.model import Caller, Pin, SkillState
from skillramp.snapshot.settings import Settings

T = TypeVar("T")

_MEMOS = 128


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
