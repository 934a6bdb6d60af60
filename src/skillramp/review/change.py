"""The change under review: the marketplace before and after it, and the skills that it touches."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.documents import Place
from skillramp.core.settings import Settings
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.review.finding import Fault
from skillramp.review.policy import Policy


@dataclass(frozen=True)
class Side:
    """The marketplace's skills and files, either on the base or with the change."""

    packages: Mapping[str, Package]  # by `names.key`; both sides share an unchanged package
    broken: Mapping[str, InvalidFile]  # by folder
    paths: Collection[str]
    read: Callable[[str], bytes | None]  # a file under catalog/, review/, rollout/ or .github/

    def has(self, name: str) -> bool:
        """Returns whether the skill exists, even if it does not load."""
        folders = (folder.rpartition("/")[2] for folder in self.broken)
        return key(name) in self.packages or key(name) in map(key, folders)


@dataclass(frozen=True, eq=False)
class Skill:
    """One skill under review."""

    package: Package
    before: Package | None = None  # on the base
    history: Mapping[str, Package] = field(default_factory=dict)  # by version, if it has changed
    renamed_from: Package | None = None  # for a new name: the skill that the change deletes

    @property
    def previous(self) -> Package | None:
        """The skill on the base, under this name or the one it had before."""
        return self.before or self.renamed_from

    @property
    def manifest(self) -> Manifest:
        return self.package.manifest

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def is_new_release(self) -> bool:
        return self.before is None or self.before.digest != self.package.digest

    @property
    def restores(self) -> bool:
        """Whether the change returns the skill to an earlier release, byte for byte."""
        earlier = self.history.get(self.manifest.version)
        return self.is_new_release and earlier is not None and earlier.digest == self.package.digest

    def fault(self, *place: str | int, message: str, help: str, warning: bool = False) -> Fault:
        """Returns a fault that points at a key of the manifest."""
        return self.blame(self.package.problem(*place, message=message, help=help), warning)

    def fault_in(
        self, path: str, line: int, *, message: str, help: str, warning: bool = False
    ) -> Fault:
        """Returns a fault that points at a line of one of the skill's files."""
        return self.blame(Problem(f"{self.package.folder}/{path}", line, message, help), warning)

    def blame(self, problem: Problem, warning: bool = False) -> Fault:
        return Fault(problem, self.name, self.manifest.tier, warning)


@dataclass(frozen=True, eq=False)
class Change:
    base_name: str
    base: Side
    head: Side
    paths: frozenset[str]  # the files that differ, and the folders around them; with `--all`, all
    skills: tuple[Skill, ...]  # those that differ and load; with `--all`, all that load
    removed: tuple[Package, ...]
    policy: Policy  # from the base, so that a change cannot relax its own rules
    settings: Settings | None  # the head's; None where catalog.yaml does not load
    releases: Callable[[str], Mapping[str, Package]]  # a skill's releases on the base
    base_commit: str | None = None  # the base's newest; None in a repository with no commits
    prefix: str = ""  # the marketplace's folder in its repository, such as `tools/market/`

    def manifest_of(self, name: str) -> Manifest | None:
        """Returns a skill's manifest with the change, or on the base if the change deletes it."""
        package = self.head.packages.get(key(name)) or self.base.packages.get(key(name))
        return package.manifest if package else None


class Reference(NamedTuple):
    role: str  # completes "is the ... of"
    place: Place
    name: str

    @property
    def is_needed(self) -> bool:
        """Whether every call fails without the skill that is named."""
        return self.place[0] in ("steps", "requires")


def references(manifest: Manifest) -> Iterator[Reference]:
    for index, step in enumerate(manifest.steps):
        yield Reference("step", ("steps", index, "skill"), step["skill"])
    for index, name in enumerate(manifest.requires):
        yield Reference("prerequisite", ("requires", index), name)
    if manifest.fallback:
        yield Reference("fallback", ("fallback",), manifest.fallback)
    if manifest.replaced_by:
        yield Reference("replacement", ("replaced_by",), manifest.replaced_by)


def cycle(start: str, field: str, side: Side) -> list[str] | None:
    """Returns the shortest cycle from `start` through `steps` or `requires`, if there is one."""
    trails, seen = deque([[start]]), set()
    while trails:
        trail = trails.popleft()
        for reference in references(side.packages[trail[-1]].manifest):
            name = key(reference.name)
            if reference.place[0] == field and name in side.packages and name not in seen:
                if name == start:
                    return [*trail, name]
                seen.add(name)
                trails.append([*trail, name])
    return None
