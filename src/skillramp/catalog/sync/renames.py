"""Finds the renames in a branch's commits, so that those who follow the old name get the new."""

import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import package_of, releases_of
from skillramp.catalog.store.tables import skills
from skillramp.core.skill.package import Package
from skillramp.core.skill.renames import under_other_name
from skillramp.repository.git import Repository
from skillramp.repository.history import FolderChange


class Renames:
    """Is told what each commit does. A rename removes a skill and adds one much like it.

    Both must happen in one commit. A copy that was made earlier is a skill of its own.
    """

    def __init__(self, store: Store, repo: Repository) -> None:
        self._store, self._repo = store, repo
        self._latest: dict[str, FolderChange] = {}
        self._absent: set[str] = set()
        self._left: set[str] = set()
        self._arrived: list[str] = []
        self._refused: list[str] = []
        # By refused folder: the skills that left as it came, and that it may turn out to replace.
        self._waiting: dict[str, set[str]] = {}

    def left(self, skill: str) -> None:
        self._left.add(skill)
        self._absent.add(skill)

    def arrived(self, skill: str, change: FolderChange) -> None:
        self._latest[skill] = change
        self._absent.discard(skill)
        if skill not in self._left:  # or else it was only edited or moved
            self._arrived.append(skill)

    def refused(self, folder: str) -> None:
        self._refused.append(folder)

    def end_commit(self) -> dict[str, str]:
        """Returns the new name of each skill that the commit renamed, by the old one's key."""
        left = self._left & self._absent
        for folder in self._refused:
            self._waiting.setdefault(folder, set()).update(left)
        for skill in self._arrived:
            left |= self._waiting.pop(self._latest[skill].folder, set()) & self._absent
        new = [self._package(skill) for skill in self._arrived] if left else []
        self._left, self._arrived, self._refused = set(), [], []
        found = ((old, under_other_name(self._package(old), new)) for old in left if new)
        return {old: package.manifest.name for old, package in found if package}

    def _package(self, skill: str) -> Package:
        if change := self._latest.get(skill):
            return self._repo.package(change.folder, change.files)
        with self._store.read() as connection:
            history = connection.scalar(sa.select(skills.c.track).filter_by(skill=skill))
            release = releases_of(connection, skill)[history["tip"]["version"]]
            return package_of(connection, skill, release.digest)
