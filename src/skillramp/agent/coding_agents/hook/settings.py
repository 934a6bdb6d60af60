"""Reads which skills a scope follows, and which it has locked."""

from pathlib import Path

from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.agent.coding_agents.hook.state import FolderState
from skillramp.agent.folders.lock import read_lock
from skillramp.core.errors import InvalidFile
from skillramp.core.formats.documents import read_json
from skillramp.core.skill.agent_skill import folder_name


def read_follow_file(scope: Scope, file: Path) -> list[str]:
    if not file.exists():
        return []
    document = read_json(file.read_bytes(), scope.show(file))
    names = document.data.get("follow") if isinstance(document.data, dict) else None
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        help = 'write it as {"follow": ["write-release-notes"]}'
        raise InvalidFile(document.problem(("follow",), "`follow` must be a list of names", help))
    return names


def load_settings(scope: Scope, state: FolderState) -> None:
    """Copies the lists into the state. If a file is invalid, this raises and changes nothing."""
    stamp = scope.settings_stamp()
    names = [name for file in scope.follow_files() for name in read_follow_file(scope, file)]
    locked = [
        (entry.name, str(scope.root / directory / folder_name(entry.name)))
        for entry in read_lock(scope.lock_file).values()
        for directory in entry.dirs
    ]
    state.follow = {folder_name(name.strip()): name.strip() for name in names}
    state.locked, state.settings_stamp, state.check_in = locked, stamp, {}
