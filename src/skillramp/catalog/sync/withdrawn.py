"""Recognises content that was rolled back or yanked when it returns under another name.

A skill's first release is stable at once, so a rename would give that content to every session.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import sqlalchemy as sa

from skillramp.catalog.controller import storage
from skillramp.catalog.controller.release_contents import METADATA, differ_only_in
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import package_of, releases_of
from skillramp.catalog.store.tables import skills
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.rollout.release_history import ReleaseHistory

# These keys say how a skill is presented and found. A rename often changes some of them too.
_PRESENTATION = (
    *("title", "description", "not_for", "keywords", "examples", "counter_examples"),
    *("priority", "status", "replaced_by", "sample_call"),
)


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
