"""Works out which skills someone should hold: a set's members, successors and requirements."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import manifest_of
from skillramp.catalog.store.view import View
from skillramp.core.assign import assign, may_see
from skillramp.core.protocol.coding_agents import SkillSet
from skillramp.core.sets import named_skill, selects
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState


@dataclass(frozen=True)
class Follower:
    """One caller's view of what can be followed. No result names a skill that it may not see."""

    store: Store
    view: View
    caller: Caller
    session: tuple[str, int] | None = None  # its id and revision number. None: no canary.

    def version(self, skill: SkillState) -> str | None:
        """Returns the version to hold, or None if this caller can get none."""
        skill = self.view.offered_to(self.caller, skill)
        if self.session:
            assigned = assign(skill, self.caller, *self.session)
            return assigned.version if assigned else None
        return skill.active_version if may_see(self.caller, skill) else None

    def resolve(self, entry: str) -> list[SkillState] | None:
        """Returns the skills to hold for a name or `@SET`, or None if the caller knows of none."""
        members = self.members(entry)
        if members is None:
            return None
        found = {skill.name: skill for skill in members}
        for skill in members:  # which grows, so that requirements bring their own
            for needed in self.requirements(skill):
                if needed.name not in found:
                    found[needed.name] = needed
                    members.append(needed)
        return members

    def members(self, entry: str) -> list[SkillState] | None:
        """Does `resolve` without the requirements.

        A set of nothing but hidden skills is unknown, as they are, since its name may tell of them.
        """
        if entry.startswith("@"):
            listed = self._sets().get(key(entry[1:]))
        else:
            skill = self.view.skills.get(key(entry))
            listed = [skill] if skill and may_see(self.caller, skill) else None
        if listed is None:
            return None
        found = {each.name: each for each in map(self.current, listed) if each}
        if listed and not found and not any(may_see(self.caller, each) for each in listed):
            return None
        return [found[name] for name in sorted(found)]

    def sets(self) -> list[SkillSet]:
        """Returns the sets that the caller knows of, in order of name."""
        found = []
        for name in sorted(self.view.settings.sets, key=key):
            if (members := self.members(f"@{name}")) is not None:
                names = [skill.name for skill in self.resolve(f"@{name}") or ()]
                found.append(SkillSet(name, names[: len(members)], names[len(members) :]))
        return found

    def current(self, skill: SkillState) -> SkillState | None:
        """Returns the last of a skill and its successors of which the caller can get a version.

        Skills that replace each other in a circle have no last one, so there the first is taken.
        """
        chain, after = [skill], self._successor(skill)
        while after and after not in chain:
            chain.append(after)
            after = self._successor(after)
        circle = chain[chain.index(after) :] if after else []
        return next(filter(self.version, (*circle, *reversed(chain))), None)

    def requirements(self, skill: SkillState) -> Iterator[SkillState]:
        """Yields what the version to hold `requires`.

        It asks for them by name, so one that is deprecated is kept for as long as it is offered.
        """
        version = self.version(skill)
        for name in self._requires(skill.name, version) if version else ():
            needed = self.view.skills.get(key(name))
            if needed and (usable := needed if self.version(needed) else self.current(needed)):
                yield usable

    def _successor(self, skill: SkillState) -> SkillState | None:
        return self.view.skills.get(key(skill.replaced_by or ""))

    def _requires(self, name: str, version: str) -> tuple[str, ...]:
        known: dict[tuple[str, str], tuple[str, ...]] = self.view.memo(Caller(), "requires", dict)
        if (name, version) not in known:
            with self.store.read() as connection:
                known[name, version] = manifest_of(connection, name, version).requires
        return known[name, version]

    def _sets(self) -> dict[str, list[SkillState]]:
        """Returns every set's skills by its key, whoever may see them."""
        sets = self.view.settings.sets.items()
        return self.view.memo(
            Caller(), "sets", lambda: {key(name): list(self._listed(each)) for name, each in sets}
        )

    def _listed(self, entries: Iterable[str]) -> Iterator[SkillState]:
        skills = self.view.skills
        for entry in entries:
            if name := named_skill(entry):
                yield from [skills[name]] if name in skills else []
            else:
                present = (skill for name, skill in skills.items() if self.view.folders[name])
                yield from (s for s in present if selects(entry, s.offers[s.tip].listing))
