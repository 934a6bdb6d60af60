"""Adds a skill to a working tree atomically, and never overwrites another skill."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from skillramp.errors import Refused
from skillramp.package import layout
from skillramp.package.archive import write_files
from skillramp.package.names import key
from skillramp.package.worktree import read_worktree


class NameTaken(Refused):
    """The marketplace already has a skill with this name."""


class SkillWriter:
    def __init__(self, root: Path) -> None:
        self._root = root
        tree = read_worktree(root)
        self._by_name = {key(folder.rpartition("/")[2]): folder for folder in tree.broken}
        self._by_name |= {name: package.folder for name, package in tree.packages.items()}
        self._folders = {*tree.broken, *self._by_name.values()}

    def has_room(self, folder: str) -> bool:
        """Returns whether `folder` is free, and is not inside another skill's folder."""
        inside = not self._folders.isdisjoint([*layout.parents(folder), folder])
        return not inside and not (self._root / folder).exists()

    def add(
        self, folder: str, files: Mapping[str, bytes], executable: Collection[str] = ()
    ) -> None:
        name = folder.rpartition("/")[2]
        if holder := self._by_name.get(key(name)):
            raise NameTaken(f"the name {name} already belongs to {holder}")
        if not self.has_room(folder):
            raise Refused(f"{folder} already exists, or lies inside another skill")
        with tempfile.TemporaryDirectory(dir=self._root, prefix=".skillramp-") as scratch:
            write_files(Path(scratch, name), files, executable)
            (self._root / folder).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).rename(self._root / folder)
        self._by_name[key(name)] = folder
        self._folders.add(folder)
