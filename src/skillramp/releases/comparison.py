"""Compares the content of two releases, apart from their names, versions and change notes."""

from collections.abc import Collection
from dataclasses import fields

import msgspec

from skillramp.package.layout import MANIFEST_FILES, SKILL_MD
from skillramp.package.manifest import Manifest
from skillramp.package.package import Package

# These keys say who owns a skill and who sees it. They cannot change what a call does.
METADATA = ("tier", "owner", "teams", "tags", "author")
# These keys say how a skill is presented and found. A rename often changes some of them too.
PRESENTATION = (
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
