"""Reads the change under review from Git, and recognises a skill that it renames."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from skillramp.core.errors import InvalidFile, Problem, SkillrampError
from skillramp.core.settings import SETTINGS_FILE, Settings, read_settings
from skillramp.core.skill import layout
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.renames import under_other_name
from skillramp.repository import history
from skillramp.repository.forges import FORGES
from skillramp.repository.git import GitError, Repository, TreeEntry
from skillramp.review.change import Change, Side, Skill
from skillramp.review.git_staging import GitStaging
from skillramp.review.policy import POLICY_FILE, Policy, read_policy
from skillramp.rollout.plan import PLANS

NO_COMMITS = "no commits"

_CODEOWNERS = [path for f in FORGES.values() for path in (f.codeowners_file, *f.shadowing_files)]
_AREAS = (layout.SKILLS, "catalog", "review", PLANS, *_CODEOWNERS)
_MAIN_BRANCHES = ("origin/HEAD", "main", "master", "origin/main", "origin/master", "HEAD")
_LOOSE_FILES = re.compile(r"\.|readme|licen[cs]e|notice|copying", re.IGNORECASE)

_Files = Mapping[str, TreeEntry]
_Loaded = dict[str, Package | InvalidFile]  # by folder


@contextmanager
def load_change(root: Path, base: str | None, *, everything: bool = False) -> Iterator[Change]:
    with tempfile.TemporaryDirectory(prefix="skillramp-") as scratch, GitStaging(root) as repo:
        base_name, tip, fork = _find_base(repo, base)
        new = repo.stage(Path(scratch), *_AREAS)
        old = repo.tree(fork, *_AREAS) if fork else {}
        if not old and not new:
            raise SkillrampError(f"{root} is not a marketplace: it has no skills/ or catalog/")
        paths = {p for p in {*old, *new} if old.get(p) != new.get(p) and not layout.is_ignored(p)}
        changed = _with_parents(paths)
        repo.read_ahead(new.values())
        loaded = _load(repo, new, {})
        untouched = {folder: each for folder, each in loaded.items() if folder not in changed}
        before = _side(repo, old, _load(repo, old, untouched), {})
        after = _side(repo, new, loaded, before.packages)

        removed = tuple(p for name, p in before.packages.items() if not after.has(name))

        @cache
        def releases(name: str) -> Mapping[str, Package]:
            return history.versions(repo, tip, name) if tip else {}

        yield Change(
            base_name=base_name,
            base=before,
            head=after,
            paths=frozenset(_with_parents({*paths, *new}) if everything else changed),
            skills=tuple(
                _skill(package, before, after, releases, removed)
                for folder, package in loaded.items()
                if isinstance(package, Package) and (everything or folder in changed)
            ),
            removed=removed,
            policy=_policy(repo.read(tip, POLICY_FILE) if tip else after.read(POLICY_FILE)),
            settings=_settings(after.read(SETTINGS_FILE)),
            releases=releases,
            base_commit=tip,
            prefix=repo.ask("rev-parse", "--show-prefix") or "",
        )


def _find_base(repo: Repository, asked: str | None) -> tuple[str, str | None, str | None]:
    """Returns the base's name, its newest commit, and its merge base with HEAD."""
    try:
        shallow = repo.is_shallow()
    except GitError as error:
        raise SkillrampError(f"review needs a Git repository; see `git init`. {error}") from None
    if shallow:
        raise SkillrampError(
            "this is a shallow clone, which hides earlier versions:"
            " run `git fetch --unshallow`, or check out with `fetch-depth: 0`"
        )
    if repo.resolve("HEAD") is None:
        if asked:
            raise SkillrampError(f"there are no commits to compare with {asked}: leave out --base")
        return NO_COMMITS, None, None
    name = asked or next(filter(repo.resolve, _MAIN_BRANCHES))
    if (tip := repo.resolve(name)) is None:
        raise SkillrampError(f"the base {name} is not a branch or commit here: fetch it first")
    if (fork := repo.ask("merge-base", tip, "HEAD")) is None:
        raise SkillrampError(f"{name} and HEAD share no history: give another --base")
    return name, tip, fork


def _with_parents(paths: set[str]) -> set[str]:
    return paths | {parent for path in paths for parent in layout.parents(path)}


def _load(repo: Repository, tree: _Files, known: _Loaded) -> _Loaded:
    paths = [p for p in tree if p.split("/")[0] == layout.SKILLS and not layout.is_ignored(p)]
    folders: dict[str, dict[str, TreeEntry]] = {f: {} for f in layout.skill_folders(paths)}
    strays: dict[str, TreeEntry] = {}
    for path in paths:
        folder = next((parent for parent in layout.parents(path) if parent in folders), None)
        (folders[folder] if folder else strays)[path] = tree[path]
    loaded: _Loaded = {}
    for folder, files in folders.items():
        try:
            loaded[folder] = known.get(folder) or repo.package(folder, files)
        except InvalidFile as error:
            loaded[folder] = error
    return loaded | dict(_not_skills(strays, _with_parents(set(folders))))


def _not_skills(strays: _Files, domains: set[str]) -> Iterator[tuple[str, InvalidFile]]:
    """Yields an error for each file or folder under skills/ that would never be published."""
    folders = defaultdict(list)
    for path, entry in strays.items():
        folder, _, name = path.rpartition("/")
        if entry.link_kind:
            yield path, layout.link_refused(path, entry.link_kind)
        elif layout.marks_a_skill(name):
            help = f"move it to {layout.SKILLS}/<name>/"
            yield path, layout.BadFiles(Problem(path, 1, "a skill needs its own folder", help))
        elif folder not in {*domains, layout.SKILLS} and not _LOOSE_FILES.match(name):
            folders[folder].append(path)
    for folder, paths in folders.items():
        if folders.keys().isdisjoint(layout.parents(folder)):
            message = f"{folder} has files, but no skill.yaml or SKILL.md"
            help = "add one, or move the files into a skill or out of skills/"
            yield folder, layout.BadFiles(Problem(paths[0], 1, message, help))


def _side(repo: Repository, tree: _Files, loaded: _Loaded, holders: Mapping[str, Package]) -> Side:
    """If two folders use one skill name, the folder that has it in `holders` keeps it."""
    packages: dict[str, Package] = {}
    for folder, package in loaded.items():
        if isinstance(package, Package):
            name = key(package.manifest.name)
            if name not in packages or (name in holders and holders[name].folder == folder):
                packages[name] = package
    broken = {folder: error for folder, error in loaded.items() if isinstance(error, InvalidFile)}
    return Side(packages, broken, tree.keys(), lambda path: repo.document(tree.get(path)))


def _skill(
    package: Package,
    base: Side,
    head: Side,
    releases: Callable[[str], Mapping[str, Package]],
    removed: tuple[Package, ...],
) -> Skill:
    name = key(package.manifest.name)
    if head.packages[name] is not package:
        return Skill(package)  # a duplicate name does not inherit the other skill's history
    before = base.packages.get(name)
    if before is package:
        return Skill(package, before)
    on_base = {before.manifest.version: before} if before else {}
    old_name = None if before else under_other_name(package, removed)
    return Skill(package, before, {**on_base, **releases(name)}, old_name)


def _policy(raw: bytes | None) -> Policy:
    """Returns the default for a broken policy, so that the change that repairs it can pass."""
    try:
        return read_policy(raw)
    except InvalidFile:
        return Policy()


def _settings(raw: bytes | None) -> Settings | None:
    try:
        return read_settings(raw)
    except InvalidFile:
        return None
