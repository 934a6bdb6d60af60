"""Calls a working tree's skills for their author, as `run` and `replay` do."""

from collections.abc import Mapping
from pathlib import Path

from skillramp.client.client import Client
from skillramp.client.session import Session
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.package.result import Result
from skillramp.package.worktree import read_worktree


def try_skill(root: Path, name: str, params: str) -> Result:
    tree = read_worktree(root)
    for folder, error in tree.broken.items():
        if key(Path(folder).name) == key(name) and key(name) not in tree.packages:
            raise error
    with Client.local(root, folders=[Path.cwd()]) as client:
        return trusted_session(client, "run", tree.packages, name).call(name, params)


def trusted_session(client: Client, id: str, packages: Mapping[str, Package], name: str) -> Session:
    """Returns a session for one call of `name`, with every grant and its prerequisites met."""
    session = client.session(id, grants=[p.manifest.permission or "" for p in packages.values()])
    if package := packages.get(key(name)):
        session._pin.memory.succeeded.update(map(key, package.manifest.requires))
    return session
