"""Chooses the evals that judge a change: the base's, and those that the change adds."""

from contextlib import suppress
from dataclasses import dataclass

from skillramp.errors import InvalidFile
from skillramp.package.package import Package
from skillramp.review.change import Skill
from skillramp.review.evals.eval_file import Eval, read_evals


@dataclass(frozen=True)
class Suite:
    base: list[Eval]
    head: list[Eval]

    @property
    def dropped(self) -> list[Eval]:
        """The base's evals that the change removes or edits."""
        return [each for each in self.base if each not in self.head]

    @property
    def added(self) -> list[Eval]:
        """The change's new evals. An edited eval keeps its id, and is not one of them."""
        edited = {str(each.id) for each in self.dropped}
        return [each for each in self.head if each not in self.base and str(each.id) not in edited]


def load_suite(skill: Skill) -> Suite:
    """Raises `InvalidFile` only for the change's files, so that a broken base can be repaired."""
    base: list[Eval] = []
    with suppress(InvalidFile):
        base = read_evals(skill.previous) if skill.previous else []
    return Suite(base, read_evals(skill.package))


def changes_only_evals(skill: Skill) -> bool:
    """Returns whether an agent gets the same skill as before, apart from its version number."""
    return skill.previous is not None and _behaviour(skill.previous) == _behaviour(skill.package)


def _behaviour(package: Package) -> dict[str, bytes]:
    version = package.manifest.version.encode()
    return {
        path: raw.replace(version, b"")
        for path, raw in package.content.items()
        if not path.lower().startswith(("evals/", "changelog.md", "readme.md"))
    }


def trigger_evals(skill: Skill) -> list[Eval]:
    """Returns an eval for each of the skill's examples and counter-examples."""
    kinds = (
        ("example", skill.manifest.examples, True),
        ("counter-example", skill.manifest.counter_examples, False),
    )
    return [
        Eval(f"{kind} {number}", request, should_trigger=should_trigger)
        for kind, requests, should_trigger in kinds
        for number, request in enumerate(requests, 1)
    ]
