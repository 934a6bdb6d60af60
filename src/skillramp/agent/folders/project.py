"""The place that skills are installed to, and the report of what a command did there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock

from skillramp.agent.cache import keep_for_lock
from skillramp.agent.folders import LOCK_FILE
from skillramp.agent.folders.lock import Locked, lock_bytes, read_lock
from skillramp.core.atomic_replace import Staging
from skillramp.core.skill.agent_skill import AgentSkill, folder_name
from skillramp.core.skill.archive import write_files
from skillramp.core.user_folders import cache_entry, config_root

DEFAULT_DIR = ".agents/skills"


@dataclass(frozen=True)
class InstalledFolder:
    name: str
    version: str
    range: str
    folder: str
    state: str


@dataclass
class InstallReport:
    skills: list[InstalledFolder] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # these make the command exit 1

    def add(self, entry: Locked, folder: str, state: str) -> None:
        self.skills.append(InstalledFolder(entry.name, entry.version, entry.range, folder, state))


@dataclass(frozen=True)
class Project:
    """A project's folder or the user's home. The lock's folders are relative to `root`."""

    root: Path
    lock_file: Path

    @classmethod
    def at(cls, root: Path) -> Self:
        return cls(root, root / LOCK_FILE)

    @classmethod
    def of_user(cls) -> Self:
        return cls(Path.home(), config_root() / LOCK_FILE)

    @property
    def is_global(self) -> bool:
        return self.lock_file.parent != self.root

    @property
    def command(self) -> str:
        """The command that works on this lock, for use in advice."""
        return "skillramp install --global" if self.is_global else "skillramp install"

    def exclusive(self) -> FileLock:
        """Returns a lock that keeps two commands from changing this project at once."""
        return FileLock(cache_entry("installing", str(self.lock_file)))

    def relative(self, given: str) -> str:
        """Returns a `--dir` as the lock records it."""
        path = Path(os.path.normpath(self.root / Path(given).expanduser()))
        if path.is_relative_to(self.root) or given.startswith(".."):
            path = Path(os.path.relpath(path, self.root))
        return path.as_posix()

    def is_personal(self, given: str) -> bool:
        """Whether recording a `--dir` would add a path in the user's home to a project's lock."""
        path = self.relative(given)
        if self.is_global or not Path(path).is_relative_to(Path.home()):
            return False
        return not any(path in entry.dirs for entry in read_lock(self.lock_file).values())

    def path(self, folder: str) -> Path:
        """Returns where a skill's folder is, following every link except the folder itself."""
        return (self.root / folder).parent.resolve() / Path(folder).name

    def save(self, folders: Mapping[Path, AgentSkill | None], lock: Mapping[str, Locked]) -> None:
        """Writes the folders and then the lock, or nothing. A value of None removes that folder."""
        with Staging() as staging:
            built = {folder: staging.beside(folder) / "new" for folder in folders}
            for folder, skill in folders.items():
                if skill:
                    write_files(built[folder], skill.files, skill.executable)
            for folder, new in built.items():
                staging.replace(folder, new)
            if lock != read_lock(self.lock_file):
                new_lock = staging.beside(self.lock_file) / LOCK_FILE
                new_lock.write_bytes(lock_bytes(lock.values()))
                new_lock.replace(self.lock_file)
        keep_for_lock(self.lock_file)


def folder_in(directory: str, entry: Locked) -> str:
    return f"{directory}/{folder_name(entry.name)}"
