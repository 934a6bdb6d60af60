"""One call of a working tree's skill, for the person who is writing it."""

from pathlib import Path

from skillramp.client.client import Client
from skillramp.package.names import key
from skillramp.package.result import Result
from skillramp.package.worktree import read_worktree


def try_skill(root: Path, name: str, params: str) -> Result:
    """A command is a whole session, so it is given every grant and spared the prerequisites."""
    tree = read_worktree(root)
    for folder, error in tree.broken.items():
        if key(Path(folder).name) == key(name) and key(name) not in tree.packages:
            raise error
    grants = [package.manifest.permission or "" for package in tree.packages.values()]
    with Client.local(root, folders=[Path.cwd()]) as client:
        session = client.session("run", grants=grants)
        if package := tree.packages.get(key(name)):
            session._pin.memory.succeeded.update(map(key, package.manifest.requires))
        return session.call(name, params)
