"""`Client`, the entry point of the SDK for a program that hosts an agent."""

import inspect
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from skillramp import limits
from skillramp.client.core import ClientCore
from skillramp.client.credentials import find_credentials
from skillramp.client.session import Session
from skillramp.client.sources.working_tree import WorkingTreeSource
from skillramp.errors import SkillrampError
from skillramp.runtime.calls import CONFIRM_IS_PLAIN, Confirm, Runtime
from skillramp.runtime.sandbox.isolation import Host

_SESSION_ID = re.compile(f"[^\0\ud800-\udfff]{{1,{limits.SESSION_ID_CHARS}}}")

Folder = str | os.PathLike[str]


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
        folders: Iterable[Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool = False,
        memory_mb: int = limits.DEFAULT_MEMORY_MB,
        embeddings: str | None = None,
    ) -> None:
        from skillramp.client.sources.catalog import CatalogSource  # `local` needs no httpx.

        if (found := find_credentials(url)) is None:
            raise SkillrampError("give the catalog's URL, or set SKILLRAMP_URL")
        runtime = _runtime(folders, confirm, require_sandbox, memory_mb)
        url, token = found.url, found.token if token is None else token
        self._core = ClientCore(CatalogSource(url, token), runtime, embeddings)

    @classmethod
    def local(
        cls,
        path: Folder = ".",
        *,
        folders: Iterable[Folder] = (),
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
    def _in_process(cls, transport: object, url: str, folders: Iterable[Folder]) -> Self:
        """Returns a client for a catalog behind an httpx transport. `url` only names its cache."""
        from skillramp.client.sources.catalog import CatalogSource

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
    folders: Iterable[Folder], confirm: Confirm | None, require_sandbox: bool, memory_mb: int
) -> Runtime:
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = tuple(Path(folder).expanduser().resolve() for folder in listed)
    for path in paths:
        if not path.is_dir():
            raise SkillrampError(f"{path} is not a folder")
    if inspect.iscoroutinefunction(confirm):
        raise SkillrampError(CONFIRM_IS_PLAIN)
    return Runtime(Host(paths, require_sandbox=require_sandbox, memory_mb=memory_mb), confirm)
