"""Compares what is in a skill's releases, where that decides how a version rolls out."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store.releases import manifest_of, package_of, releases_of
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.package import Package
from skillramp.rollout.release_history import ReleaseHistory

# These keys say who owns a skill and who sees it. They cannot change what a call does.
METADATA = ("tier", "owner", "teams", "tags", "author")
_IDENTITY = ("name", "version", "domain", "changelog")
_CHANGE_NOTES = ("readme.md", "changelog.md")


@dataclass(frozen=True)
class StoredContents:
    """One skill's releases in the database, which are read only when they are compared."""

    connection: sa.Connection
    skill: str

    def metadata_changes(self, old: str, new: str) -> list[str]:
        keys = changed_keys(*(manifest_of(self.connection, self.skill, v) for v in (old, new)))
        if not keys or not set(keys) <= set(METADATA):
            return []
        return keys if differ_only_in(self._package(old), self._package(new), METADATA) else []

    def has_lines_added_by(self, version: str, added_by: str, history: ReleaseHistory) -> bool:
        versions = list(releases_of(self.connection, self.skill))  # newest first
        if versions.index(version) > versions.index(added_by):
            return False
        earlier = versions[versions.index(added_by) + 1 :]
        # It added lines to the release before it, and to the stable one that it was to replace.
        bases = {*earlier[:1], *[each for each in earlier if each in history.usable_stables][:1]}
        theirs, ours = self._lines(added_by), self._lines(version)
        stable = self._lines(history.stable) if history.stable else Counter()
        for base in [self._lines(each) for each in bases] or [Counter()]:
            added = theirs - base
            if all(ours[line] > base[line] for line in added) and any(
                stable[line] <= base[line] for line in added
            ):
                return True
        return False

    def _package(self, version: str) -> Package:
        digest = releases_of(self.connection, self.skill)[version].digest
        return package_of(self.connection, self.skill, digest)

    def _lines(self, version: str) -> Counter[bytes]:
        """Counts the lines that can change what a release does, in any file, at any indentation."""
        texts = _texts(self._package(version))
        lines = (line.strip().rstrip(b",") for text in texts for line in text.splitlines())
        return Counter(filter(None, lines))


def _texts(package: Package) -> Iterator[bytes]:
    yield package.instructions.encode()
    yield from (content for content, _ in _other_files(package).values())
    keys = (each.name for each in fields(Manifest) if each.name not in (*_IDENTITY, *METADATA))
    yield msgspec.json.format(msgspec.json.encode({k: getattr(package.manifest, k) for k in keys}))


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
