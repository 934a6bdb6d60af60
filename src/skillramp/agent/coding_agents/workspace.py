"""One agent's files in a project or in the user's home, and how they are found."""

import re
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent, value_at
from skillramp.agent.folders.project import Project


class FollowList(NamedTuple):
    entries: list[str]  # each is a skill's name, or `@SET`
    catalog: str = ""  # the address of the catalog that they are from


class Workspace(NamedTuple):
    agent: CodingAgent
    project: Project

    @property
    def config_dir(self) -> Path:
        if self.project.is_global:
            return self.agent.user_config_dir()
        return self.project.root / self.agent.config_dir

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
    def is_connected(self) -> bool:
        """Whether this agent, or another that has the same skills folder, is connected here."""
        others = (each for each in AGENTS.values() if each.skills_dir == self.agent.skills_dir)
        return any(Workspace(each, self.project).follow_file.exists() for each in others)

    @property
    def is_in_use(self) -> bool:
        return self.is_connected or self.project.lock_file.exists()

    def sharers(self) -> list["Workspace"]:
        """Returns the connected agents that read this skills folder, perhaps by a link."""
        folder = self.skills_dir.resolve()
        return [each for each in connected_in(self.project) if each.skills_dir.resolve() == folder]

    def settings_stamp(self) -> str:
        """Returns text that changes whenever the lock or a list of followed skills does."""
        files = (*(each.follow_file for each in self.sharers()), self.project.lock_file)
        stats = (file.stat() for file in files if file.exists())
        return str([(each.st_ino, each.st_mtime_ns, each.st_size) for each in stats])

    def follow_list(self) -> FollowList:
        from skillramp.core.errors import InvalidFile
        from skillramp.core.formats.documents import read_json

        if not self.follow_file.exists():
            return FollowList([])
        document = read_json(self.follow_file.read_bytes(), self.project.show(self.follow_file))
        names, catalog = value_at(document.data, "follow"), value_at(document.data, "catalog") or ""
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            message = "`follow` must be a list of names"
            help = 'write it as {"follow": ["write-release-notes", "@backend"]}'
            raise InvalidFile(document.problem(("follow",), message, help))
        if not _is_address(catalog):
            message = "`catalog` must be the catalog's address"
            help = 'write it as "https://skills.example.com"'
            raise InvalidFile(document.problem(("catalog",), message, help))
        return FollowList([name.strip() for name in names], catalog)

    def lacks_user_hooks(self) -> bool:
        """Whether a session that starts in a subfolder would run no hook."""
        if self.project.is_global or not self.agent.needs_user_hooks:
            return False
        try:
            settings = Workspace(self.agent, Project.of_user()).settings_file.read_bytes()
        except OSError:
            return True
        return f"skillramp hook {self.agent.name}".encode() not in settings


def _is_address(text: object) -> bool:
    """It comes with a clone and is shown in a command to copy, so a shell must see one word."""
    return isinstance(text, str) and bool(re.fullmatch(r"(?i:https?://[\w.:%/~@+\[\]-]+)?", text))


def connected_in(project: Project) -> list[Workspace]:
    found = (Workspace(agent, project) for agent in AGENTS.values())
    return [each for each in found if each.follow_file.exists()]


def find_workspaces(agent: CodingAgent, *places: str) -> list[Workspace]:
    """Returns the workspaces whose skills an agent reads around a folder, in its own order."""
    owners = {each.skills_dir: each for each in AGENTS.values()}

    def read_in(project: Project) -> list[Workspace]:
        others = (Workspace(owners[each], project) for each in agent.other_skills_dirs)
        return [Workspace(agent, project), *(each for each in others if each.is_connected)]

    user, home = read_in(Project.of_user()), Path.home().resolve()
    for place in (Path(each).resolve() for each in places if each and "\0" not in each):
        levels = (read_in(Project(root)) for root in (place, *place.parents) if root != home)
        if around := [level for level in levels if any(each.is_in_use for each in level)]:
            connected = (level for level in around if any(each.is_connected for each in level))
            nearest = next(connected, around[0])
            return user + nearest if agent.prefers_user_skills else nearest + user
    return user
