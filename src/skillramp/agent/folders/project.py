"""The place that skills are put into: a project, or the user's home."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from skillramp.agent.folders.folder import Folder
from skillramp.core.user_folders import config_root

LOCK_FILE = "skillramp.lock"
DEFAULT_DIR = ".agents/skills"


class Project(NamedTuple):
    """The folders that a lock names are relative to `root`."""

    root: Path
    is_global: bool = False

    @classmethod
    def of_user(cls) -> Self:
        return cls(Path.home(), is_global=True)

    @property
    def lock_file(self) -> Path:
        return (config_root() if self.is_global else self.root) / LOCK_FILE

    def install_command(self, arguments: str = "") -> str:
        """Returns the command that works on this lock, quoted for use in advice."""
        words = ("skillramp install", "--global" * self.is_global, arguments)
        return f"`{' '.join(filter(None, words))}`"

    def may_write(self, path: Path) -> bool:
        """Links and locks come with a clone, so they alone may not lead out of the project."""
        return self.is_global or path.resolve().is_relative_to(self.root.resolve())

    def folder(self, relative: str) -> Folder:
        """Returns a skill's folder, following every link except the folder itself."""
        return Folder((self.root / relative).parent.resolve() / Path(relative).name)

    def relative(self, given: str) -> str:
        """Returns a `--dir` as the lock records it."""
        path = Path(os.path.normpath(self.root / Path(given).expanduser()))
        if path.is_relative_to(self.root) or given.startswith(".."):
            path = Path(os.path.relpath(path, self.root))
        return path.as_posix()

    def show(self, path: Path) -> str:
        if not path.is_relative_to(self.root):
            return str(path)
        return "~/" * self.is_global + path.relative_to(self.root).as_posix()
