"""What the hook remembers about one skills folder between its runs: sessions, skills and uses."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from skillramp.agent.coding_agents.agent import CodingAgent, Use
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders.folder import Folder
from skillramp.core import limits
from skillramp.core.user_folders import cache_entry

# An agent that crashes never says that its session ended.
IDLE_S = 3600
# Someone who always has a session open must still get new versions.
SHARED_SESSION_S = 24 * 3600
_WAIT_S = 3
_FORMAT = 1
_MAX_TRANSCRIPT_BYTES = 32 << 20


class Held(TypedDict):
    """A skill that is on disk."""

    name: str
    version: str
    path: str
    followed: bool
    edited: bool


class Subject(TypedDict):
    """The session and the release that an event is about."""

    session: str
    skill: str
    version: str
    revision: NotRequired[str | None]
    forced: NotRequired[bool]
    at: NotRequired[float]


class OpenUse(TypedDict):
    """A use in the current turn, whose measures are reported when the turn ends."""

    key: str
    event: Subject
    tool_errors: int


class AgentSession(TypedDict):
    seen_at: float
    told: list[str]  # the notices that its user has had
    model_told_at: float  # its model knows of the changes until then
    counted: list[str]  # the ids in this turn, as the same hook may be registered twice
    uses: dict[str, OpenUse]  # by folder name
    transcript_offset: int


class HookState:
    """Agent sessions that overlap in a folder share its files, so the catalog sees one session.

    It is plain JSON, and so are the events in it, because a prompt has no time to load msgspec.
    """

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
        self.last_use: dict[str, Subject] = {}  # by folder name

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

    def survey(self, workspace: Workspace) -> None:
        """Records which skills are on disk. For an invalid list or lock, it only raises."""
        skills_dir = workspace.skills_dir
        if self.settings_stamp != (stamp := workspace.settings_stamp()):
            from skillramp.agent.folders.lock import read_lock
            from skillramp.core.skill.agent_skill import folder_name

            names = [n.strip() for each in workspace.sharers() for n in each.followed_names()]
            self.locked = [
                (entry.name, str(workspace.project.root / folder))
                for entry in read_lock(workspace.project.lock_file).skills.values()
                for folder in entry.folders
            ]
            self.follow = {folder_name(name): name for name in names}
            self.settings_stamp, self.check_in = stamp, {}
        self.held = {}
        # Of a skill's locked folders, the one that this agent reads comes last and wins.
        locked = sorted(self.locked, key=lambda each: Path(each[1]).parent == skills_dir)
        places = [(name, Path(path), False) for name, path in locked]
        places += [(name, skills_dir / folder, True) for folder, name in self.follow.items()]
        for name, path, followed in places:
            folder = Folder(path)
            if followed == bool(folder.marker) and (version := folder.version()):
                edited = bool(folder.edits().changed)
                self.held[path.name] = Held(
                    name=name, version=version, path=str(path), followed=followed, edited=edited
                )

    def subject(self, held: Held) -> Subject | None:
        """Returns what an event about a folder is about now, or None if the folder was edited."""
        folder = Folder(Path(held["path"]))
        version, edits = folder.version(), folder.edits()
        if not version or edits.changed or edits.missing or held["followed"] != bool(folder.marker):
            return None
        subject = Subject(session=self.shared_session, skill=held["name"], version=version)
        # The engineer chose a locked version, so its use says nothing about a canary.
        return (
            {**subject, "revision": self.revision} if folder.marker else {**subject, "forced": True}
        )

    def record_use(self, session: AgentSession, use: Use, now: float) -> None:
        held = self.held[use.folder]
        if _is_repeat(session, use.key and f"{use.folder} {use.key}"):
            return
        if held["name"] not in self.newly_used:
            self.newly_used.append(held["name"])
        self.has_unsent = True
        if (subject := self.subject(held)) is None:
            self.last_use.pop(use.folder, None)
            return
        self.last_use[use.folder] = {**subject, "at": now}
        self.queue({"type": "call", **subject, "status": "success", "observed": "use", "at": now})
        if held["followed"]:
            opened = OpenUse(key=use.key, event=subject, tool_errors=0)
            session["uses"].setdefault(use.folder, opened)

    def end_turn(
        self, session: AgentSession, agent: CodingAgent, transcript: str, now: float
    ) -> None:
        """Reports the measures of each skill that was used in the turn."""
        lines = _new_lines(session, Path(transcript)) if session["uses"] else []
        sees_errors = "tool_error" in agent.hooks.values()
        for folder, use in session["uses"].items():
            values = {"tool_errors": use["tool_errors"]} if sees_errors else {}
            if tokens := agent.count_tokens(lines, Use(folder, use["key"])):
                values["tokens"] = tokens
            if values:
                self.queue({"type": "measure", **use["event"], "values": values, "at": now})
        session["uses"], session["counted"], session["seen_at"] = {}, [], now

    def queue(self, event: dict[str, Any]) -> None:
        self.events = [*self.events[1 - limits.HOOK_WAITING_EVENTS :], event]
        self.has_unsent = True


def is_reporting_on() -> bool:
    chosen = os.environ.get("SKILLRAMP_REPORTING", "").strip().lower()
    return chosen not in ("off", "0", "false", "no")


def record_tool_error(session: AgentSession, key: str) -> None:
    if session["uses"] and not _is_repeat(session, key):
        for use in session["uses"].values():
            use["tool_errors"] += 1


def skip_earlier_turns(session: AgentSession, transcript: str) -> None:
    """Keeps a resumed session from counting tokens that were reported before."""
    with suppress(OSError, ValueError):
        session["transcript_offset"] = Path(transcript).stat().st_size


def _is_repeat(session: AgentSession, key: str) -> bool:
    if key in session["counted"]:
        return True
    session["counted"] += [key] if key else []
    return False


def _new_lines(session: AgentSession, transcript: Path) -> list[bytes]:
    with suppress(OSError, ValueError):
        if transcript.is_file():
            size = transcript.stat().st_size
            start = session["transcript_offset"] if session["transcript_offset"] <= size else 0
            with transcript.open("rb") as file:
                file.seek(max(start, size - _MAX_TRANSCRIPT_BYTES))
                lines = file.read(_MAX_TRANSCRIPT_BYTES).splitlines()
                session["transcript_offset"] = file.tell()
            return lines
    return []


def state_folder(workspace: Workspace) -> Path:
    return cache_entry("hooks", str(workspace.skills_dir.resolve()))


@contextmanager
def editing(workspace: Workspace) -> Iterator[HookState]:
    """Locks, loads and saves a folder's state. Never wait for the network inside this block."""
    folder = state_folder(workspace)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        _acquire(lock.fileno())
        state, before = HookState(), ""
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
