"""One agent's files in a project or in the user's home, and how they are found."""

import os
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent, value_at
from skillramp.agent.folders.project import Project


class Workspace(NamedTuple):
    agent: CodingAgent
    project: Project

    @property
    def config_dir(self) -> Path:
        moved = self.project.is_global and os.environ.get(self.agent.config_variable)
        return Path(moved) if moved else self.project.root / self.agent.config_dir

    @property
    def skills_dir(self) -> Path:
        parent, name = self.agent.skills_dir.split("/")
        is_in_config = parent == self.agent.config_dir
        return (self.config_dir if is_in_config else self.project.root / parent) / name

    @property
    def settings_file(self) -> Path:
        return self.config_dir / self.agent.settings_file

    @property
    def follow_file(self) -> Path:
        """The list of followed skills. It exists for as long as the agent is connected."""
        return self.config_dir / "skillramp.json"

    @property
    def is_in_use(self) -> bool:
        return self.follow_file.exists() or self.project.lock_file.exists()

    def sharers(self) -> list["Workspace"]:
        """Returns the workspace of each agent that reads this skills folder, perhaps by a link."""
        others = (Workspace(agent, self.project) for agent in AGENTS.values())
        folder = self.skills_dir.resolve()
        return [each for each in others if each.skills_dir.resolve() == folder]

    def settings_stamp(self) -> str:
        """Returns text that changes whenever the lock or a list of followed skills does."""
        files = (*(each.follow_file for each in self.sharers()), self.project.lock_file)
        stats = (file.stat() for file in files if file.exists())
        return str([(each.st_ino, each.st_mtime_ns, each.st_size) for each in stats])

    def followed_names(self) -> list[str]:
        from skillramp.core.errors import InvalidFile
        from skillramp.core.formats.documents import read_json

        if not self.follow_file.exists():
            return []
        document = read_json(self.follow_file.read_bytes(), self.project.show(self.follow_file))
        names = value_at(document.data, "follow")
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            message = "`follow` must be a list of names"
            help = 'write it as {"follow": ["write-release-notes"]}'
            raise InvalidFile(document.problem(("follow",), message, help))
        return names


def find_workspaces(agent: CodingAgent, *places: str) -> list[Workspace]:
    """Returns the user's workspace and the project's around a folder, in the agent's own order."""
    user, home = Workspace(agent, Project.of_user()), Path.home().resolve()
    for place in (Path(each).resolve() for each in places if each and "\0" not in each):
        roots = (root for root in (place, *place.parents) if root != home)
        around = [each for root in roots if (each := Workspace(agent, Project(root))).is_in_use]
        if around:
            nearest = next((each for each in around if each.follow_file.exists()), around[0])
            return [user, nearest] if agent.prefers_user_skills else [nearest, user]
    return [user]
