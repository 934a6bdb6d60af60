"""`Client`, the entry point of the SDK for a program that hosts an agent."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from skillramp.agent.client.core import ClientCore
from skillramp.agent.client.saved_state import read_state
from skillramp.agent.client.session import Session
from skillramp.agent.client.sources import WorkingTreeSource
from skillramp.agent.credentials import find_credentials
from skillramp.agent.runtime.async_caller import in_thread, is_in_event_loop
from skillramp.agent.runtime.calls import Confirm, Runtime
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.sandbox.isolation import Host
from skillramp.agent.runtime.sandbox.trial import is_required
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import Result
from skillramp.core.skill.worktree import read_worktree

log = logging.getLogger("skillramp")

_SESSION_ID = re.compile(f"[^\0\ud800-\udfff]{{1,{limits.SESSION_ID_CHARS}}}")

_Folder = str | os.PathLike[str]


class Client:
    """Gives an agent a catalog's skills. Keep one for the process; threads may share it.

    `url` and `token` default to SKILLRAMP_URL and SKILLRAMP_TOKEN, or else to what `skillramp
    login` saved. `folders` are for skills that ask for `files`. `confirm(name, params)` is called
    before a skill that is not idempotent runs, and may be async.

    Made in a running event loop, it reads the catalog in a thread. A wrong token then raises at
    `async with`, or at its first use.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        folders: Iterable[_Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool | None = None,
        memory_mb: int = limits.DEFAULT_MEMORY_MB,
        embeddings: str | None = None,
        local_keys: bool = False,
    ) -> None:
        from skillramp.agent.client.sources import CatalogSource  # `local` needs no httpx.

        if (found := find_credentials(url)) is None:
            raise SkillrampError("give the catalog's URL, or set SKILLRAMP_URL")
        runtime = _runtime(folders, confirm, is_required(require_sandbox, default=True), memory_mb)
        url, token = found.url, found.token if token is None else token
        source = partial(CatalogSource, url, token, local_keys=local_keys)
        self._start(lambda: ClientCore(source(), runtime, embeddings))

    @classmethod
    def local(
        cls,
        path: _Folder = ".",
        *,
        folders: Iterable[_Folder] = (),
        confirm: Confirm | None = None,
        require_sandbox: bool | None = None,
        memory_mb: int = limits.DEFAULT_MEMORY_MB,
        embeddings: str | None = None,
    ) -> Self:
        """Returns a client for the skills of a working tree, of every tier. It reports nothing."""
        client = cls.__new__(cls)
        runtime = _runtime(folders, confirm, is_required(require_sandbox, default=False), memory_mb)
        root = Path(path).expanduser().resolve()
        client._start(lambda: ClientCore(WorkingTreeSource(root), runtime, embeddings))
        return client

    @classmethod
    def _in_process(cls, transport: object, url: str, folders: Iterable[_Folder]) -> Self:
        """Returns a client for a catalog behind an httpx transport. `url` only names its cache."""
        from skillramp.agent.client.sources import CatalogSource

        client = cls.__new__(cls)
        runtime = _runtime(folders, None, is_required(default=True), Host.memory_mb)
        client._start(lambda: ClientCore(CatalogSource(url, None, transport), runtime, None))
        return client

    def session(
        self,
        id: str,
        *,
        revision: str | None = None,
        grants: Iterable[str] = (),
        state: str | bytes | None = None,
    ) -> Session:
        """Begins or resumes a conversation. `grants` are the permissions that its user holds.

        `state` is what `Session.state` last gave for this id, in any process. Other text raises
        `SkillrampError`.
        """
        if not isinstance(id, str) or not _SESSION_ID.fullmatch(id):
            raise SkillrampError(
                f"a session's id is text of 1 to {limits.SESSION_ID_CHARS} characters"
            )
        saved = None if state in (None, "", b"") else read_state(state, id)
        core = self._core
        core.background.start()
        granted = frozenset([grants] if isinstance(grants, str) else grants)
        opened = core.sessions.open(id, revision, saved)
        core.sessions.view(opened)  # An unknown revision costs a request, so that is made now.
        return Session(core, opened, granted)

    async def asession(
        self,
        id: str,
        *,
        revision: str | None = None,
        grants: Iterable[str] = (),
        state: str | bytes | None = None,
    ) -> Session:
        """Runs `session` without blocking the event loop."""
        return await in_thread(
            partial(self.session, id, revision=revision, grants=grants, state=state)
        )

    def refresh(self) -> bool:
        """Fetches the catalog's state now. Returns False if it did not answer."""
        return self._core.source.refresh()

    def flush(self) -> bool:
        """Sends waiting events now. Returns False if some are left, or had to be dropped."""
        return self._core.flush()

    def close(self) -> None:
        """Stops the workers, and sends the waiting events or saves them to disk."""
        with suppress(SkillrampError):  # A client that could not start has nothing to close.
            self._connect()
        if self._connected:
            self._connected.close()

    async def aclose(self) -> None:
        """Runs `close` without blocking the event loop."""
        await in_thread(self.close)

    def __enter__(self) -> Self:
        self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await in_thread(self._connect)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _start(self, make_core: Callable[[], ClientCore]) -> None:
        self._make_core, self._connecting = make_core, ForkSafeLock()
        self._connected: ClientCore | None = None
        if is_in_event_loop():
            threading.Thread(target=self._connect_or_log, name="skillramp", daemon=True).start()
        else:
            self._connect()

    def _connect(self) -> ClientCore:
        with self._connecting:
            self._connected = self._connected or self._make_core()
            return self._connected

    def _connect_or_log(self) -> None:
        try:
            self._connect()
        except SkillrampError as error:
            log.error("%s", error)

    @property
    def _core(self) -> ClientCore:
        return self._connected or self._connect()


def _runtime(
    folders: Iterable[_Folder], confirm: Confirm | None, require_sandbox: bool, memory_mb: int
) -> Runtime:
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = tuple(Path(folder).expanduser().resolve() for folder in listed)
    for path in paths:
        if not path.is_dir():
            raise SkillrampError(f"{path} is not a folder")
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
        session._open.memory.succeeded.update(map(key, package.manifest.requires))
    return session
