"""Adds a skill to a working tree: whole or not at all, and never over another."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from skillramp.errors import Refused
from skillramp.package import layout
from skillramp.package.archive import write_files
from skillramp.package.names import key
from skillramp.package.worktree import read_worktree


class NameTaken(Refused):
    pass


class SkillWriter:
    def __init__(self, root: Path) -> None:
        self._root = root
        tree = read_worktree(root)
        self._by_name = {key(folder.rpartition("/")[2]): folder for folder in tree.broken}
        self._by_name |= {name: package.folder for name, package in tree.packages.items()}
        self._folders = {*tree.broken, *self._by_name.values()}

    def has_room(self, folder: str) -> bool:
        """A skill put inside a skill would become part of the outer one."""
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
        with tempfile.TemporaryDirectory(dir=self._root, prefix=".skillramp-") as aside:
            write_files(Path(aside, name), files, executable)
            (self._root / folder).parent.mkdir(parents=True, exist_ok=True)
            Path(aside, name).rename(self._root / folder)
        self._by_name[key(name)] = folder
        self._folders.add(folder)
