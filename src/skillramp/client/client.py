"""An agent host's way to its skills."""

import inspect
import os
import re
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from skillramp.client.background import Background
from skillramp.client.session import Session
from skillramp.client.session_revisions import SessionRevisions
from skillramp.client.skill_cache import SkillCache
from skillramp.client.sources.base import Source
from skillramp.client.sources.working_tree import WorkingTreeSource
from skillramp.errors import SkillrampError
from skillramp.runtime.calls import CONFIRM_IS_PLAIN, Confirm, Runtime
from skillramp.runtime.sandbox.isolation import Host
from skillramp.snapshot.model import MAX_SESSION_ID

ASYNC_CALLS = 64
_SESSION_ID = re.compile(f"[^\0\ud800-\udfff]{{1,{MAX_SESSION_ID}}}")

Folder = str | os.PathLike[str]


class Client:
    """Keep one for the life of the process, and share it between threads.

    `url` and `token` default to SKILLRAMP_URL and SKILLRAMP_TOKEN. `folders` are for skills that
    ask for `files`. `confirm(name, params)` is asked before a skill that is not idempotent runs.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        folders: Iterable[Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool = False,
        memory_mb: int = 1024,
        embeddings: str | None = None,
    ) -> None:
        from skillramp.client.sources.catalog import (
            CatalogSource,
        )  # a working tree needs no HTTP library

        if not (url := url or os.environ.get("SKILLRAMP_URL")):
            raise SkillrampError("give the catalog's URL, or set SKILLRAMP_URL")
        runtime = _runtime(folders, confirm, require_sandbox, memory_mb)
        token = os.environ.get("SKILLRAMP_TOKEN") if token is None else token
        self._open(CatalogSource(url, token), runtime, embeddings)

    @classmethod
    def local(
        cls,
        path: Folder = ".",
        *,
        folders: Iterable[Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool = False,
        memory_mb: int = 1024,
        embeddings: str | None = None,
    ) -> Self:
        """The skills of a working tree, of every tier. Nothing is reported."""
        client = cls.__new__(cls)
        runtime = _runtime(folders, confirm, require_sandbox, memory_mb)
        client._open(WorkingTreeSource(Path(path).expanduser().resolve()), runtime, embeddings)
        return client

    @classmethod
    def _through(cls, transport: object, url: str, folders: Iterable[Folder]) -> Self:
        """A catalog in this process, behind an httpx transport. `url` only names its cache."""
        from skillramp.client.sources.catalog import CatalogSource

        client = cls.__new__(cls)
        runtime = _runtime(folders, None, False, Host.memory_mb)
        client._open(CatalogSource(url, None, transport), runtime, None)
        return client

    def _open(self, source: Source, runtime: Runtime, embeddings: str | None) -> None:
        self._source, self._runtime = source, runtime
        self._pins, self._skills = SessionRevisions(source), SkillCache(source, embeddings)
        self._threads: dict[int, ThreadPoolExecutor] = {}
        # Two lanes, so that a backlog of events never delays the news of a rollback.
        lanes = (
            (source.refresh, runtime.pool.end_idle),
            (self._pins.announce, source.flush, self._skills.keep_ready),
        )
        self._background = Background(lanes, last=(runtime.pool.close, source.close))
        weakref.finalize(self, self._background.close_soon)

    def _executor(self) -> ThreadPoolExecutor:
        """For `acall`, since the loop's own has few threads. One that was forked has none."""
        if (executor := self._threads.get(os.getpid())) is None:
            executor = ThreadPoolExecutor(ASYNC_CALLS, "skillramp-call")
            self._threads[os.getpid()] = executor
        return executor

    def session(
        self, id: str, *, revision: str | None = None, grants: Iterable[str] = ()
    ) -> Session:
        """Begins or resumes a conversation. `grants` are the permissions that its user holds."""
        if not isinstance(id, str) or not _SESSION_ID.fullmatch(id):
            raise SkillrampError(f"a session's id is text of 1 to {MAX_SESSION_ID} characters")
        self._background.wake()
        held = frozenset([grants] if isinstance(grants, str) else grants)
        return Session(self, self._pins.open(id, revision), held)

    def refresh(self) -> bool:
        """Fetches the catalog's state now. False if it did not answer."""
        return self._source.refresh()

    def flush(self) -> bool:
        """Sends waiting events now. False if some are left in the spool."""
        self._pins.announce()
        return self._source.flush()

    def close(self) -> None:
        """Ends the workers, and sends or spools the waiting events."""
        self._threads = {}  # an executor's threads end when it is dropped
        self._background.close()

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
