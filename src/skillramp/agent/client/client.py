"""`Client`, the entry point of the SDK for a program that hosts an agent."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from skillramp.agent.client.core import ClientCore
from skillramp.agent.client.session import Session
from skillramp.agent.client.sources import WorkingTreeSource
from skillramp.agent.credentials import find_credentials
from skillramp.agent.runtime.calls import CONFIRM_IS_PLAIN, Confirm, Runtime
from skillramp.agent.runtime.sandbox.isolation import Host
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import Result
from skillramp.core.skill.worktree import read_worktree

_SESSION_ID = re.compile(f"[^\0\ud800-\udfff]{{1,{limits.SESSION_ID_CHARS}}}")

_Folder = str | os.PathLike[str]


class Client:
    """Gives an agent a catalog's skills. Keep one for the process; threads may share it.

    `url` and `token` default to SKILLRAMP_URL and SKILLRAMP_TOKEN, or else to what `skillramp
    login` saved. `folders` are for skills that ask for `files`. `confirm(name, params)` is called
    before a skill that is not idempotent runs.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        folders: Iterable[_Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool = False,
        memory_mb: int = limits.DEFAULT_MEMORY_MB,
        embeddings: str | None = None,
    ) -> None:
        from skillramp.agent.client.sources import CatalogSource  # `local` needs no httpx.

        if (found := find_credentials(url)) is None:
            raise SkillrampError("give the catalog's URL, or set SKILLRAMP_URL")
        runtime = _runtime(folders, confirm, require_sandbox, memory_mb)
        url, token = found.url, found.token if token is None else token
        self._core = ClientCore(CatalogSource(url, token), runtime, embeddings)

    @classmethod
    def local(
        cls,
        path: _Folder = ".",
        *,
        folders: Iterable[_Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool = False,
        memory_mb: int = limits.DEFAULT_MEMORY_MB,
        embeddings: str | None = None,
    ) -> Self:
        """Returns a client for the skills of a working tree, of every tier. It reports nothing."""
        client = cls.__new__(cls)
        runtime = _runtime(folders, confirm, require_sandbox, memory_mb)
        source = WorkingTreeSource(Path(path).expanduser().resolve())
        client._core = ClientCore(source, runtime, embeddings)
        return client

    @classmethod
    def _in_process(cls, transport: object, url: str, folders: Iterable[_Folder]) -> Self:
        """Returns a client for a catalog behind an httpx transport. `url` only names its cache."""
        from skillramp.agent.client.sources import CatalogSource

        client = cls.__new__(cls)
        runtime = _runtime(folders, None, False, Host.memory_mb)
        client._core = ClientCore(CatalogSource(url, None, transport), runtime, None)
        return client

    def session(
        self, id: str, *, revision: str | None = None, grants: Iterable[str] = ()
    ) -> Session:
        """Begins or resumes a conversation. `grants` are the permissions that its user holds."""
        if not isinstance(id, str) or not _SESSION_ID.fullmatch(id):
            raise SkillrampError(
                f"a session's id is text of 1 to {limits.SESSION_ID_CHARS} characters"
            )
        self._core.background.start()
        granted = frozenset([grants] if isinstance(grants, str) else grants)
        return Session(self._core, self._core.sessions.open(id, revision), granted)

    def refresh(self) -> bool:
        """Fetches the catalog's state now. Returns False if it did not answer."""
        return self._core.source.refresh()

    def flush(self) -> bool:
        """Sends waiting events now. Returns False if some are left, or had to be dropped."""
        return self._core.flush()

    def close(self) -> None:
        """Stops the workers, and sends the waiting events or saves them to disk."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _runtime(
    folders: Iterable[_Folder], confirm: Confirm | None, require_sandbox: bool, memory_mb: int
) -> Runtime:
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = tuple(Path(folder).expanduser().resolve() for folder in listed)
    for path in paths:
        if not path.is_dir():
            raise SkillrampError(f"{path} is not a folder")
    if inspect.iscoroutinefunction(confirm):
        raise SkillrampError(CONFIRM_IS_PLAIN)
    return Runtime(Host(paths, require_sandbox=require_sandbox, memory_mb=memory_mb), confirm)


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
        session._state.memory.succeeded.update(map(key, package.manifest.requires))
    return session
