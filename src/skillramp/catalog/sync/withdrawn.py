"""Compares the content of releases, to recognise what was taken back when it returns.

A skill's first release is stable at once, so a rename would give that content to every session.
"""

from collections.abc import Callable, Collection
from dataclasses import fields
from functools import cache, cached_property
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import package_of, releases_of
from skillramp.catalog.store.tables import skills
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.rollout.release_history import ReleaseHistory

# These keys say who owns a skill and who sees it. They cannot change what a call does.
METADATA = ("tier", "owner", "teams", "tags", "author")
# These keys say how a skill is presented and found. A rename often changes some of them too.
_PRESENTATION = (
    *("title", "description", "not_for", "keywords", "examples", "counter_examples"),
    *("priority", "status", "replaced_by", "sample_call"),
)
_IDENTITY = ("name", "version", "domain", "changelog")
_CHANGE_NOTES = ("readme.md", "changelog.md")


def changed_keys(old: Manifest, new: Manifest) -> list[str]:
    """Returns the manifest's keys whose values differ, other than those that identify a release."""
    names = (each.name for each in fields(Manifest) if each.name not in _IDENTITY)
    encode = msgspec.json.encode  # in Python, 1 equals True
    return [name for name in names if encode(getattr(old, name)) != encode(getattr(new, name))]


def differ_only_in(old: Package, new: Package, keys: Collection[str]) -> bool:
    """Returns whether two packages have the same files, and the same manifest except for `keys`."""
    return (
        all(name in keys for name in changed_keys(old.manifest, new.manifest))
        and old.instructions == new.instructions
        and _other_files(old) == _other_files(new)
    )


def _other_files(package: Package) -> dict[str, tuple[bytes, bool]]:
    # A README that SKILL.md tells the agent to read is part of the instructions.
    instructions = package.instructions.lower()
    skipped = (*MANIFEST_FILES, SKILL_MD, *(n for n in _CHANGE_NOTES if n not in instructions))
    return {
        path: (content, path in package.executable)
        for path, content in package.content.items()
        if path.lower() not in skipped
    }


class WithdrawnRelease(NamedTuple):
    skill: str
    version: str
    how: str  # "yanked" or "rolled back"


class WithdrawnReleases:
    """The releases that were rolled back or yanked, read from the database when first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._package = cache(self._load_package)

    def copied_by(
        self, package: Package, is_gone: Callable[[str], bool]
    ) -> WithdrawnRelease | None:
        """Returns the withdrawn release whose content would become this skill's first stable one.

        A skill that `is_gone` may have been renamed, so its description need not match.
        """
        name = key(package.manifest.name)
        if name in self._histories and self._histories[name].stable:
            return None
        for release in self._withdrawn:
            keys = (*METADATA, *(_PRESENTATION if is_gone(release.skill) else ("title",)))
            if release.skill != name and self._matches(package, release, keys):
                return release
        return None

    def _matches(self, package: Package, release: WithdrawnRelease, keys: tuple[str, ...]) -> bool:
        if not differ_only_in(self._package(release.skill, release.version), package, keys):
            return False
        # Where the stable version has this content too, only the version number tells them apart.
        stable = self._histories[release.skill].stable
        if stable and differ_only_in(self._package(release.skill, stable), package, keys):
            return package.manifest.version == release.version
        return True

    @cached_property
    def _histories(self) -> dict[str, ReleaseHistory]:
        with self._store.read() as connection:
            names = connection.scalars(sa.select(skills.c.skill)).all()
            return {name: each.history for name, each in storage.load(connection, names, 0).items()}

    @cached_property
    def _withdrawn(self) -> list[WithdrawnRelease]:
        return [
            WithdrawnRelease(name, version, "yanked" if version in each.yanked else "rolled back")
            for name, each in self._histories.items()
            for version in sorted({*each.yanked, *each.rolled_back})
        ]

    def _load_package(self, skill: str, version: str) -> Package:
        with self._store.read() as connection:
            return package_of(connection, skill, releases_of(connection, skill)[version].digest)
