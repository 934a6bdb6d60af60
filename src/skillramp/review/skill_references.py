"""Finds the other skills that a manifest names: steps, prerequisites, fallback, replacement."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from skillramp.formats.documents import Place
from skillramp.package.manifest import Manifest
from skillramp.package.names import key
from skillramp.review.change import Side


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
