"""Finds the two places that an agent reads skills from: its project, and the user's home."""

import os
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent
from skillramp.agent.folders import LOCK_FILE
from skillramp.core.user_folders import config_root

FOLLOW_FILE = "skillramp.json"


class Scope(NamedTuple):
    """One agent's files in a project, or in the user's home."""

    agent: CodingAgent
    root: Path
    is_global: bool = False

    @property
    def config_dir(self) -> Path:
        moved = self.is_global and os.environ.get(self.agent.config_variable)
        return Path(moved) if moved else self.root / self.agent.config_dir

    @property
    def skills_dir(self) -> Path:
        parent, name = self.agent.skills_dir.split("/")
        return (self.config_dir if parent == self.agent.config_dir else self.root / parent) / name

    @property
    def follow_file(self) -> Path:
        """The list of followed skills. It exists for as long as the agent is connected."""
        return self.config_dir / FOLLOW_FILE

    @property
    def lock_file(self) -> Path:
        return (config_root() if self.is_global else self.root) / LOCK_FILE

    @property
    def is_in_use(self) -> bool:
        return self.follow_file.exists() or self.lock_file.exists()

    @property
    def may_write(self) -> bool:
        """A link comes with a clone, so it may not make the hook write outside the project."""
        return self.is_global or self.skills_dir.resolve().is_relative_to(self.root)

    def follow_files(self) -> list[Path]:
        """Returns the list of each agent that reads this skills folder, which may be a link."""
        others = (self._replace(agent=agent) for agent in AGENTS.values())
        folder = self.skills_dir.resolve()
        return [each.follow_file for each in others if each.skills_dir.resolve() == folder]

    def settings_stamp(self) -> str:
        """Returns text that changes whenever the lock or a list of followed skills does."""
        stats = (file.stat() for file in (*self.follow_files(), self.lock_file) if file.exists())
        return str([(each.st_ino, each.st_mtime_ns, each.st_size) for each in stats])

    def show(self, path: Path) -> str:
        if not path.is_relative_to(self.root):
            return str(path)
        return ("~/" if self.is_global else "") + path.relative_to(self.root).as_posix()


def user_scope(agent: CodingAgent) -> Scope:
    return Scope(agent, Path.home().resolve(), is_global=True)


def find_scopes(agent: CodingAgent, *starts: str) -> list[Scope]:
    """Returns the user's scope and the project's around a folder, in the agent's own order."""
    user = user_scope(agent)
    for start in (Path(each).resolve() for each in starts if each and "\0" not in each):
        around = [Scope(agent, root) for root in (start, *start.parents) if root != user.root]
        connected = [scope for scope in around if scope.follow_file.exists()]
        if project := next(iter(connected or (s for s in around if s.lock_file.exists())), None):
            return [user, project] if agent.prefers_user_skills else [project, user]
    return [user]
