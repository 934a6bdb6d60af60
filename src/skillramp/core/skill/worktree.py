"""Loads skills from a working tree."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.skill import layout
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, load_package


@dataclass(frozen=True)
class Worktree:
    packages: dict[str, Package]  # by `names.key`
    broken: dict[str, InvalidFile]  # by folder


def read_worktree(root: Path) -> Worktree:
    """Loads every skill of a marketplace. One that fails to load does not stop the others."""
    paths = [f"{layout.SKILLS}/{path}" for path in walk(root / layout.SKILLS)]
    folders = layout.skill_folders(paths)
    tree = Worktree({}, {})
    for path in _linked_folders(root, paths, folders):
        tree.broken[path] = layout.link_refused(path)
    for folder in folders:
        try:
            package = read_package(root, folder)
        except InvalidFile as error:
            tree.broken[folder] = error
            continue
        first = tree.packages.setdefault(key(package.manifest.name), package)
        if first is not package:
            tree.broken[folder] = InvalidFile(name_taken(package, first.folder))
    return tree


def walk(folder: Path) -> Iterator[str]:
    """Yields the relative paths of a folder's files. A symlink is listed and never followed."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not layout.is_ignored(name))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in sorted([*names, *links]):
            if not layout.is_ignored(name):
                yield Path(parent, name).relative_to(folder).as_posix()


def read_package(root: Path, folder: str, paths: Iterable[str] | None = None) -> Package:
    """Loads the skill in `root / folder`. `paths` limits it to some files, such as Git's."""
    return load_package(folder, *read_files(root, folder, paths))


def read_files(
    root: Path, folder: str, paths: Iterable[str] | None = None
) -> tuple[dict[str, bytes], frozenset[str]]:
    """Returns a skill's files and the names of the executable ones, checking the size limits."""
    base = root / folder
    stats = {path: (base / path).lstat() for path in (walk(base) if paths is None else paths)}
    for path, status in stats.items():
        if not stat.S_ISREG(status.st_mode):
            kind = "symlink" if stat.S_ISLNK(status.st_mode) else "submodule or special file"
            raise layout.link_refused(f"{folder}/{path}", kind)
    layout.check_files(folder, {path: status.st_size for path, status in stats.items()})
    executable = frozenset(path for path, status in stats.items() if status.st_mode & stat.S_IXUSR)
    try:
        return {path: (base / path).read_bytes() for path in stats}, executable
    except PermissionError as error:
        file = f"{folder}/{Path(error.filename).relative_to(base).as_posix()}"
        raise layout.BadFiles(Problem(file, 1, "the file cannot be read", "allow it")) from None


def name_taken(package: Package, other_folder: str) -> Problem:
    message = f"the name {package.manifest.name} already belongs to {other_folder}"
    help = "choose another: names are unique across domains, and `-` and `_` are the same"
    return package.problem("name", message=message, help=help)


def _linked_folders(root: Path, paths: Iterable[str], skills: Iterable[str]) -> list[str]:
    """Returns the symlinked folders outside any skill, which would otherwise go unreported."""
    inside = set(skills)
    outside = (path for path in paths if inside.isdisjoint(layout.parents(path)))
    return [path for path in outside if (root / path).is_dir()]
