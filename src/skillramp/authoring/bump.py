"""Raises the version of each changed skill, and writes its changelog entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from semver import Version

from skillramp.authoring import changelog_entries
from skillramp.authoring.skill_files import replace_files
from skillramp.authoring.version_edit import with_version
from skillramp.core.errors import InvalidFile, NotFound, Problem
from skillramp.core.formats.documents import nearest
from skillramp.core.skill.changelog import changelog_entry
from skillramp.core.skill.compatibility import contract_differences
from skillramp.core.skill.names import key, newest_first
from skillramp.core.skill.package import Package, load_package
from skillramp.core.skill.schema_comparison import Difference
from skillramp.core.skill.worktree import read_package
from skillramp.review.change import Change, Skill
from skillramp.review.rules import load_rules, run_rules

Level = Literal["patch", "minor", "major"]

_LEVELS: tuple[Level, ...] = ("patch", "minor", "major")


@dataclass(frozen=True)
class Bumped:
    name: str
    old: str | None  # on the base; None for a new skill
    new: str
    cause: str  # the difference in its contract that decided the version, if one did
    written: tuple[str, ...]  # none if an earlier run has done it all


def bump(
    root: Path, change: Change, names: Sequence[str], text: str, at_least: Level, today: date
) -> Iterator[Bumped | InvalidFile]:
    """Bumps the named skills, or all that changed. One that cannot be bumped stops no other."""
    for name in names:
        if not change.head.has(name):
            meant = nearest(name, (each.manifest.name for each in change.head.packages.values()))
            hint = f": did you mean {meant}?" if meant else ""
            raise NotFound(f"the working tree has no skill named {name!r:.100}{hint}")
    wanted = set(map(key, names))
    for folder, error in change.head.broken.items():
        if folder in change.paths and (not wanted or key(folder.rpartition("/")[2]) in wanted):
            yield error
    # A "<!--" would hide the entries below it.
    line = " ".join(text.split()).removeprefix("- ").replace("<!--", "&lt;!--")
    refused = _refused_breaks(change, today)
    for skill in change.skills:
        is_wanted = not wanted or key(skill.name) in wanted
        if is_wanted and skill.is_new_release and not skill.restores:
            try:
                yield _bump(root, change, skill, line, at_least, refused.get(skill.name, []))
            except InvalidFile as error:
                yield error


def _refused_breaks(change: Change, today: date) -> dict[str | None, list[Problem]]:
    """Returns review's errors on breaking changes, by skill. The policy may have waived some."""
    rules = [rule for rule in load_rules() if rule.name == "breaking-change"]
    found: dict[str | None, list[Problem]] = {}
    for each in run_rules(change, today, rules).findings:
        if each.severity == "error":
            problem = Problem(each.file, each.line, each.message, each.help)
            found.setdefault(each.skill, []).append(problem)
    return found


def _bump(
    root: Path, change: Change, skill: Skill, text: str, at_least: Level, refused: list[Problem]
) -> Bumped:
    before = skill.before.manifest if skill.before else None
    others = change.manifest_of
    found = contract_differences(skill.before, skill.package, others) if skill.before else []
    cause = max(found, key=lambda each: _LEVELS.index(_level_for(each)), default=None)
    needed = _level_for(cause) if cause else "patch"
    if before and needed == "major" and refused and "L3" in (before.tier, skill.manifest.tier):
        raise InvalidFile(*refused)  # no version number makes this change pass
    version = _next_version(skill, max(needed, at_least, key=_LEVELS.index))

    # Review has the files as Git would commit them, which may be with other line endings.
    on_disk = read_package(root, skill.package.folder, skill.package.files)
    is_raised = version != skill.manifest.version
    files = with_version(on_disk, version) if is_raised else dict(on_disk.files)
    files = _with_changelog_entry(skill, on_disk, files, version, text)
    replace_files(root, on_disk, files, on_disk.executable)
    written = tuple(path for path, raw in files.items() if raw != on_disk.files.get(path))
    why = str(cause) if needed != "patch" else ""
    return Bumped(skill.name, before.version if before else None, version, why, written)


def _level_for(difference: Difference) -> Level:
    if difference.breaking:
        return "major"
    is_interface = difference.place[0] in ("parameters", "returns", "output")
    return "minor" if is_interface or difference.risk else "patch"


def _next_version(skill: Skill, level: Level) -> str:
    """Counts from the releases and not from the working tree, so a second run changes nothing."""
    own = Version.parse(skill.manifest.version)
    if not skill.history:
        return str(own)
    highest = Version.parse(newest_first(skill.history)[0])
    least = highest.next_version(level)
    if level == "major" and skill.before:
        least = max(least, Version.parse(skill.before.manifest.version).bump_major())
    # An author's own pre-release, such as 2.0.0-rc.1, stands for the version that it leads to.
    return str(own if own > highest and own.finalize_version() >= least else least)


def _with_changelog_entry(
    skill: Skill, package: Package, files: dict[str, bytes], version: str, text: str
) -> dict[str, bytes]:
    stated, released = package.manifest.version, skill.before.files if skill.before else {}
    known = [version, stated, *newest_first(skill.history)]
    for path in changelog_entries.changelog_files(files, known):
        raw = files.get(path, b"# Changelog\n")
        entry = changelog_entries.entry_for(raw, version)
        # An entry that this change wrote for a lower version goes with the skill to the new one.
        is_old = skill.before and stated == skill.before.manifest.version
        if not (entry or is_old or changelog_entries.entry_for(released.get(path, b""), stated)):
            entry = changelog_entries.entry_for(raw, stated)
        if entry:
            new = changelog_entries.with_entry_extended(raw, entry, version, text)
        else:
            new = changelog_entries.with_entry(raw, version, f"- {text}", known)
        is_read = changelog_entry(load_package(package.folder, files | {path: new}))
        if is_read and b"\0" not in raw:
            return files | {path: new}
    help = "save it as UTF-8, and close each code block and comment in it"
    raise InvalidFile(Problem(f"{package.folder}/{path}", 1, "no entry can be added here", help))
