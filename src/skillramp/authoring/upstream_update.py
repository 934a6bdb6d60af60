"""Merges upstream's later changes into imported skills. Neither side's text is dropped."""

import posixpath
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Literal

from semver import Version

from skillramp.authoring.changelog_entries import CHANGELOG_FILE, add_changelog_entry
from skillramp.authoring.ignore_rules import ignored_paths, stop_ignoring
from skillramp.authoring.import_source import (
    Collection,
    SkillFiles,
    at_commit,
    open_repository,
    relative,
)
from skillramp.authoring.importing import skill_name
from skillramp.authoring.skill_files import replace_files, set_keys
from skillramp.core.errors import InvalidFile, NotFound, SkillrampError
from skillramp.core.skill import layout
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, find, load_package
from skillramp.core.skill.upstream import (
    CONFLICT_SUFFIX,
    LOCAL_LABEL,
    UPSTREAM_FILE,
    UPSTREAM_LABEL,
    Upstream,
    load_upstream,
    unresolved_conflicts,
)
from skillramp.core.skill.worktree import read_worktree
from skillramp.repository.git import Repository

_Files = Mapping[str, bytes]


UpdateState = Literal[
    "current", "outdated", "updated", "conflict", "moved", "deleted", "untracked", "failed"
]

# The marketplace decides these keys of a manifest, whatever upstream says.
_LOCAL_KEYS = ("name", "version", "tier", "owner")


@dataclass(frozen=True)
class SkillUpdate:
    name: str
    folder: str
    state: UpdateState
    message: str
    conflicts: dict[str, str] = field(default_factory=dict)  # an explanation for each file
    warnings: list[str] = field(default_factory=list)


def update_skills(
    root: Path, names: Sequence[str], ref: str | None, *, write: bool
) -> Iterator[SkillUpdate]:
    """Updates the named skills, or all imported ones. One skill's failure stops no other."""
    tracked: list[tuple[str, Package, Upstream]] = []
    for found in _imported_skills(root, names):
        if isinstance(found, SkillUpdate):
            yield found
        else:
            package, record = found
            has_clone = record.clone and Path(record.clone, ".git").exists()
            tracked.append((record.clone if has_clone else record.source, package, record))
    tracked.sort(key=lambda entry: entry[0])
    for where, entries in groupby(tracked, lambda entry: entry[0]):
        with ExitStack() as stack:
            try:
                git = stack.enter_context(open_repository(where))
            except SkillrampError as error:
                yield from (_outcome(package, "failed", str(error)) for _, package, _ in entries)
                continue
            read = cache(partial(at_commit, git, Upstream(where, ".")))
            for _, package, record in entries:
                try:
                    yield _update(root, package, record, git, read, ref, write)
                except (SkillrampError, OSError) as error:
                    yield _outcome(package, "failed", str(error))


def _imported_skills(
    root: Path, names: Sequence[str]
) -> Iterator[tuple[Package, Upstream] | SkillUpdate]:
    """Yields each skill that can be compared with its upstream, and an outcome for the others."""
    tree, wanted = read_worktree(root), {key(name) for name in names}
    broken = {key(folder.rpartition("/")[2]): folder for folder in tree.broken}
    if unknown := [name for name in names if key(name) not in {*tree.packages, *broken}]:
        raise NotFound(f"the working tree has no skill named {unknown[0]!r}")
    for name, folder in broken.items():
        if name in wanted or (not wanted and (root / folder / UPSTREAM_FILE).exists()):
            message = f"it does not load: {tree.broken[folder]}"
            yield SkillUpdate(folder.rpartition("/")[2], folder, "failed", message)
    for package in (each for name, each in tree.packages.items() if name in wanted or not wanted):
        try:
            record = load_upstream(package.folder, package.files)
        except InvalidFile as error:
            yield _outcome(package, "failed", str(error))
            continue
        if left := unresolved_conflicts(package.files):
            conflicts = {path: f"there is a conflict on line {line}" for path, line in left.items()}
            yield _outcome(package, "conflict", "resolve the last update first", conflicts)
        elif record and record.commit:
            yield package, record
        elif record or wanted:
            why = f"{record.source} had no Git commit" if record else f"it has no {UPSTREAM_FILE}"
            yield _outcome(package, "untracked", f"there is nothing to compare with: {why}")


def _update(
    root: Path,
    package: Package,
    record: Upstream,
    git: Repository,
    read: Callable[[str], Collection],
    ref: str | None,
    write: bool,
) -> SkillUpdate:
    new = read(ref or record.branch or "HEAD")
    commit = new.origin.commit
    # After a force-push the old commit is gone. Every difference is then a conflict.
    old = read(record.commit) if git.resolve(record.commit) else None
    at = f"{new.origin.source} at {commit[:12]}"
    is_behind = git.ask("merge-base", "--is-ancestor", commit, record.commit) is not None
    lost = _lost_to_ignore_rules(root, package, old, record.path) if old else set()
    if is_behind and not ref:
        if not (old and lost):
            return _outcome(package, "current", f"it has everything in {at}")
        new, commit = old, record.commit
    record = replace(record, name=record.name or package.manifest.name)
    path = record.path or _find_by_name(old or new, None, record) or "."
    if (folder := _folder(new, path)) not in new.skills:
        if moved := _find_by_name(new, old, replace(record, path=path)):
            advice = f'to follow it, set "path" to that in {package.folder}/{UPSTREAM_FILE}'
            return _outcome(package, "moved", f"upstream moved it to {moved}; {advice}")
        if old and _folder(old, path) not in old.skills:
            return _outcome(package, "untracked", f"{at} has no skill in {path}, and had none")
        advice = f"to keep it as your own, delete {package.folder}/{UPSTREAM_FILE}"
        return _outcome(package, "deleted", f"upstream deleted or renamed {path}; {advice}")
    base, theirs = _base_files(old, new, replace(record, path=path)), new.files(folder)
    lost &= base[0].keys() & theirs[0].keys()
    if base == theirs and not lost:
        return _outcome(package, "current", f"it has everything in {at}")
    version = _next_version(package, folder, theirs[0])
    ours = {path: base[0][path] for path in lost} | dict(package.files)
    ours = _with_local_keys(ours, package, version, create=True)
    sides = (_with_local_keys(files, package, version) for files in (base[0], theirs[0]))
    merged, conflicts = _merge_files(next(sides), ours, next(sides))
    if not find(merged, *layout.MANIFEST_FILES):  # upstream deleted it, but it holds our keys
        merged |= {path: ours[path] for path in ours if path.lower() in layout.MANIFEST_FILES}
    gained = (theirs[1] - base[1]) | (theirs[1] & lost)
    executable = (package.executable | gained) - (base[1] - theirs[1])
    if (merged, executable) == (ours, package.executable) and not lost:
        return _outcome(package, "current", f"it has everything in {at}")
    listed = ", ".join(sorted(lost))
    if not write:
        why = (
            f"its release lacks {listed}, which Git ignores" if lost else f"it has changed in {at}"
        )
        return _outcome(package, "outdated", why, conflicts)
    merged[UPSTREAM_FILE] = replace(record, path=path, commit=commit).encode()
    entries = [_changelog_text(git, record, commit, path)] if base != theirs else []
    entries += [f"Added {listed}, which Git had ignored."] if lost else []
    add_changelog_entry(merged, version, "\n\n".join(entries))
    replace_files(root, package, merged, executable)
    message = f"{package.manifest.version} -> {version}, from {at}"
    outcome = _outcome(package, "conflict" if conflicts else "updated", message, conflicts)
    # What the user has put there, such as a .env, stays ignored.
    written = (each for each in merged if each in theirs[0] or each not in package.files)
    warnings = stop_ignoring(root, (f"{package.folder}/{each}" for each in written))
    return replace(outcome, warnings=warnings)


def _lost_to_ignore_rules(root: Path, package: Package, old: Collection, where: str) -> set[str]:
    """Returns upstream's files that no commit of the skill has had, because Git ignores them."""
    prefix, source = f"{package.folder}/", f"{_folder(old, where)}/"
    paths = [path.removeprefix(source) for path in old.paths if path.startswith(source)]
    if not (ignored := ignored_paths(root, (prefix + path for path in paths))):
        return set()
    with Repository(root) as git:
        options = ("--format=", "--name-only", "--no-renames", "--relative", "-z")
        log = git.ask("--literal-pathspecs", "log", *options, "--", package.folder)
    committed = {path.strip("\n") for path in log.split("\0")} if log else ignored.keys()
    # No exception can undo a rule of the skill's own, so there only a missing file is put back.
    return {
        path
        for path in paths
        if prefix + path in ignored.keys() - committed
        and not (path in package.files and prefix in ignored[prefix + path])
    }


def _folder(collection: Collection, path: str) -> str:
    return posixpath.normpath(f"{collection.name}/{path}")


def _find_by_name(within: Collection, other: Collection | None, record: Upstream) -> str | None:
    """Returns the path of the skill in `within`, among the folders that `other` does not have."""
    names = {key(record.name), key(posixpath.basename(record.path))}
    candidates = set(within.skills).difference(other.skills if other else ())
    for folder in sorted(candidates, key=lambda folder: ("/." in folder, folder)):
        if not names.isdisjoint(map(key, (skill_name(within, folder), folder.split("/")[-1]))):
            return relative(folder)
    return None


def _base_files(old: Collection | None, new: Collection, record: Upstream) -> SkillFiles:
    """Returns upstream's files as they were last imported, also if the skill has moved since."""
    if old is None:
        return {}, frozenset()
    is_there = _folder(old, record.path) in old.skills
    path = record.path if is_there else _find_by_name(old, new, record)
    return old.files(_folder(old, path)) if path else ({}, frozenset())


def _next_version(package: Package, folder: str, theirs: dict[str, bytes]) -> str:
    """Returns upstream's version if that is above ours, and otherwise our next patch version."""
    # A SKILL.md may have no description, which then stands in our own skill.yaml.
    placeholder = {} if find(theirs, *layout.MANIFEST_FILES) else {"skill.yaml": b"description: x"}
    stated = Version.parse(load_package(folder, theirs | placeholder).manifest.version)
    own = Version.parse(package.manifest.version)
    return str(stated if stated > own else own.bump_patch())


def _with_local_keys(
    files: dict[str, bytes], package: Package, version: str, *, create: bool = False
) -> dict[str, bytes]:
    """Sets the marketplace's own keys in a manifest, so that they never conflict in a merge."""
    path = find(files, *layout.MANIFEST_FILES)
    if path is None:
        return files | {"skill.yaml": set_keys(b"", {"version": version})} if create else files
    stated = load_package(package.folder, files).manifest
    wanted = replace(package.manifest, version=version)
    values = {name: getattr(wanted, name) for name in _LOCAL_KEYS}
    changes = {name: own for name, own in values.items() if own and own != getattr(stated, name)}
    return files | {path: set_keys(files[path], changes)} if changes else files


def _changelog_text(git: Repository, record: Upstream, commit: str, path: str) -> str:
    commits = f"{record.commit}..{commit}"
    options = ("--no-merges", "--no-show-signature", "--max-count=10", "--format=- %<(100,trunc)%s")
    log = git.ask("--literal-pathspecs", "log", *options, commits, "--", path) or ""
    subjects = "".join(f"\n{line.rstrip()}" for line in log.splitlines())
    heading = f"Merged upstream's changes from {record.commit[:12]} to {commit[:12]}."
    return f"{heading}\n{subjects}" if subjects else heading


def _outcome(
    package: Package, state: UpdateState, message: str, conflicts: dict[str, str] | None = None
) -> SkillUpdate:
    return SkillUpdate(package.manifest.name, package.folder, state, message, conflicts or {})


def _merge_files(
    base: _Files, ours: _Files, theirs: _Files
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Returns the merged files, and an explanation for each file that has a conflict.

    A conflict in text gets Git's markers. Any other conflict keeps our file as it is, and puts a
    second file beside it.
    """
    merged, conflicts = dict(ours), {}
    # Deletions come first, because upstream may have replaced a file with a folder.
    for path in sorted({*base, *theirs}, key=lambda path: (path in theirs, path)):
        old, own, new = base.get(path), ours.get(path), theirs.get(path)
        if old == new:
            continue
        old, new = _with_line_endings_of(own, old, new)
        is_changelog = path.lower() == CHANGELOG_FILE.lower()
        if new == own:
            continue
        if new is None:
            if own == old:
                del merged[path]
            elif not is_changelog:
                conflicts[path] = "upstream deleted it, and you changed it; yours is kept"
                note = b"Upstream deleted this file. Keep or delete yours, then delete this note.\n"
                merged[path + CONFLICT_SUFFIX] = note
        elif own == old and not _is_blocked(path, merged):
            merged[path] = new
        elif own is not None and b"\0" not in own + new + (old or b""):
            merged[path], is_clean = _merge_text(old or b"", own, new, keep_both=is_changelog)
            if not is_clean:
                conflicts[path] = "you and upstream changed the same lines; both are in the file"
        else:
            beside = (
                path.replace("/", "-") if _is_blocked(path, merged) else path
            ) + CONFLICT_SUFFIX
            merged[beside] = new
            yours = "deleted" if own is None and old is not None else "changed"
            conflicts[path] = f"upstream changed it, and you {yours} it; upstream's is in {beside}"
    return merged, conflicts


def _is_blocked(path: str, files: _Files) -> bool:
    """Returns whether a file is in the way of one of the path's folders, or the other way round."""
    is_folder = any(other.startswith(f"{path}/") for other in files)
    return is_folder or not files.keys().isdisjoint(layout.parents(path))


def _with_line_endings_of(own: bytes | None, *others: bytes | None) -> list[bytes | None]:
    """Converts text to our file's line endings, so that an editor's choice is no conflict."""
    if own is None or any(b"\0" in raw for raw in (own, *others) if raw):
        return list(others)
    newline = b"\r\n" if own.count(b"\r\n") * 2 > own.count(b"\n") else b"\n"
    if own == others[0]:
        return list(others)
    return [raw and raw.replace(b"\r\n", b"\n").replace(b"\n", newline) for raw in others]


def _merge_text(base: bytes, ours: bytes, theirs: bytes, *, keep_both: bool) -> tuple[bytes, bool]:
    """Returns the merged text, and whether it is free of conflicts."""
    with tempfile.TemporaryDirectory() as folder:
        for name, raw in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(raw)
        labels = ["-L", LOCAL_LABEL, "-L", "last import", "-L", UPSTREAM_LABEL]
        command = ["git", "merge-file", "--stdout", *["--union"] * keep_both, *labels]
        done = subprocess.run([*command, "ours", "base", "theirs"], cwd=folder, capture_output=True)
    # The exit code is the number of conflicts, up to 127.
    if not 0 <= done.returncode <= 127:
        raise OSError(f"git merge-file failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout, done.returncode == 0
