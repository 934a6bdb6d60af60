"""What the hook remembers about one skills folder, between its runs."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.core.user_folders import cache_entry

# An agent that crashes never says that its session ended.
IDLE_S = 3600
# Someone who always has a session open must still get new versions.
SHARED_SESSION_S = 24 * 3600
_WAIT_S = 3
_FORMAT = 1


class Held(TypedDict):
    """A skill that is on disk."""

    name: str
    version: str
    path: str
    followed: bool
    edited: bool


class OpenUse(TypedDict):
    """A use in the current turn, whose measures are reported when the turn ends."""

    key: str
    event: dict[str, Any]  # names the session and the release
    tool_errors: int


class AgentSession(TypedDict):
    seen_at: float
    told: list[str]  # the notices that its user has had
    model_told_at: float  # its model knows of the changes until then
    counted: list[str]  # the ids in this turn, as the same hook may be registered twice
    uses: dict[str, OpenUse]  # by folder name
    transcript_offset: int


class FolderState:
    """Agent sessions that overlap in a folder share its files, so the catalog sees one session."""

    def __init__(self) -> None:
        self.format = _FORMAT
        self.id = os.urandom(16).hex()  # stands for the folder's path in the inventory
        self.sessions: dict[str, AgentSession] = {}

        self.shared_session = ""
        self.shared_since = 0.0
        self.revision: str | None = None

        # Parsing the lock is slow, so it is done only when `settings_stamp` changes.
        self.settings_stamp = ""
        self.follow: dict[str, str] = {}  # skills' names, by folder name
        self.locked: list[tuple[str, str]] = []  # each skill's name, and a path
        self.held: dict[str, Held] = {}  # by folder name

        self.check_in: dict[str, Any] = {}  # the request that `probe` repeats
        self.direct_url = ""  # the catalog's address, if no proxy is in between
        self.quiet_until = 0.0  # after a timeout, prompts do not each wait for their own
        self.may_report = True
        self.notices: list[str] = []  # from the last check-in
        self.changes: dict[str, tuple[float, str]] = {}  # when and how each folder last changed

        self.events: list[dict[str, Any]] = []
        self.has_unsent = False
        self.newly_used: list[str] = []
        self.last_use: dict[str, dict[str, Any]] = {}  # call events, by folder name

    def has_live_session(self, now: float) -> bool:
        return any(now - each["seen_at"] < IDLE_S for each in self.sessions.values())

    def join(self, session_id: str, now: float) -> AgentSession:
        """Returns an agent's session. A new one shares the current versions if another is live."""
        self.sessions = {
            name: each
            for name, each in self.sessions.items()
            if now - each["seen_at"] < SHARED_SESSION_S
        }
        if session_id not in self.sessions:
            if not self.has_live_session(now) or now - self.shared_since > SHARED_SESSION_S:
                self.shared_session, self.shared_since = session_id, now
                self.revision, self.check_in = None, {}
            self.sessions[session_id] = AgentSession(
                seen_at=now, told=[], model_told_at=now, counted=[], uses={}, transcript_offset=0
            )
        self.sessions[session_id]["seen_at"] = now
        return self.sessions[session_id]


def state_folder(scope: Scope) -> Path:
    return cache_entry("hooks", str(scope.skills_dir.resolve()))


@contextmanager
def editing(scope: Scope) -> Iterator[FolderState]:
    """Locks, loads and saves a folder's state. Never wait for the network inside this block."""
    folder = state_folder(scope)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        _acquire(lock.fileno())
        state, before = FolderState(), ""
        with suppress(OSError, ValueError, TypeError, KeyError):  # damaged state starts afresh
            saved = json.loads(before := (folder / "state.json").read_text())
            if saved["format"] == _FORMAT:
                vars(state).update(saved)
        yield state
        if (after := json.dumps(vars(state))) != before:
            (folder / "state.new").write_text(after)
            (folder / "state.new").replace(folder / "state.json")


def _acquire(descriptor: int) -> None:
    if sys.platform == "win32":
        raise OSError("the hooks need Linux, macOS or WSL")
    import fcntl  # filelock takes twice as long to import as Python takes to start

    deadline = time.monotonic() + _WAIT_S
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    raise TimeoutError("another skillramp hook is holding this folder")
