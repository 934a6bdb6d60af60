"""What the hook remembers about one skills folder between its runs: sessions, skills and uses."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders.folder import Folder
from skillramp.agent.folders.follow import Standing, followed_folders
from skillramp.core import limits
from skillramp.core.skill.names import folder_name
from skillramp.core.user_folders import cache_entry

if TYPE_CHECKING:
    from skillramp.core.judge import Judge

# An agent that crashes never says that its turn or its session ended.
IDLE_S = 3600
# What a turn started, such as a script in the background, may go on reading the skill's files.
HOLD_S = 15 * 60
# Sessions that always overlap must still get new versions.
CLAIM_S = 24 * 3600
_REMEMBERED_SESSIONS = 200
_WAIT_S = 3
_FORMAT = 2


class Answer(TypedDict):
    """The protocol's `CheckInResult`."""

    revision: str
    may_report: bool
    skills: dict[str, Standing]
    fingerprint: str
    resolved: dict[str, list[str]]
    token_expires_at: float | None


class Held(TypedDict):
    """A skill that is on disk."""

    name: str
    version: str
    path: str
    followed: bool
    edited: bool


class Claim(TypedDict):
    """The session whose version a folder holds."""

    session: str
    revision: str | None
    at: float


class Recall(TypedDict):
    """The last version that was taken out of a folder for good."""

    serial: int  # It orders what sessions have heard, as the clock may be set back.
    version: str
    reason: str  # for the user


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
    how: Literal["tool", "name", "read"]
    event: Subject | None  # None if it is no evidence
    tool_errors: int


class Unjudged(TypedDict):
    """A use whose answer is still to come."""

    key: str
    subject: Subject


class LastUse(TypedDict):
    version: str  # the one that the model knows
    claimed_by: str
    at: float


class AgentSession(TypedDict):
    started_at: float
    seen_at: float
    is_over: bool  # it is remembered since it may be resumed
    revision: str | None
    told: list[str]  # the notices that its user has had
    heard: int  # the last recall that it knows of
    counted: list[str]  # the ids in this turn, as the same hook may be registered twice
    unlisted: list[str]  # the folders that came after the agent had listed its skills for this turn
    uses: dict[str, OpenUse]  # by folder name
    used: dict[str, LastUse]  # by folder name
    transcript_offset: int
    unjudged: NotRequired[dict[str, Unjudged]]  # by folder name
    sampled: NotRequired[list[str]]  # the folders whose expectations have had their one grade


class HookState:
    """Sessions in one folder share its files, and take turns.

    At each prompt, a session claims every folder that no other is using, and gets its own version
    there. A use counts for the session that has the claim, whoever made it. Who has a claim never
    depends on a version, so the canary's share of the evidence stays the assigned one.

    It is plain JSON, and so are the events in it, because a hook has no time to load msgspec.
    """

    def __init__(self) -> None:
        self.format = _FORMAT
        self.id = os.urandom(16).hex()  # stands for the folder's path in the inventory
        self.sessions: dict[str, AgentSession] = {}

        # Parsing the lists is slow, so it is done only when `settings_stamp` changes.
        self.settings_stamp = ""
        self.settings_problem = ""  # then the last good lists still apply
        self.entries: list[str] = []  # the followed names and sets
        self.locked: list[tuple[str, str]] = []  # each skill's name, and a path
        self.catalog = ""  # as the list names it, or else the first that answered here
        self.has_advised_user_hooks = False

        self.held: dict[str, Held] = {}  # by folder name, as are the next three
        self.claims: dict[str, Claim] = {}
        self.changed_at: dict[str, float] = {}
        self.recalls: dict[str, Recall] = {}
        self.serial = 0

        self.answer: Answer | None = None  # the last
        self.answered_token = ""  # the hash of the token that it was for
        self.routes: dict[str, str] = {}
        self.quiet_since = 0.0  # after a timeout, prompts do not each wait for their own

        self.events: list[dict[str, Any]] = []
        self.has_unsent = False
        self.newly_used: list[str] = []
        self.last_use: dict[str, Subject] = {}  # by folder name

    @property
    def may_report(self) -> bool:
        return self.answer is None or self.answer["may_report"]

    def is_quiet(self, now: float) -> bool:
        return 0 <= now - self.quiet_since < limits.HOOK_QUIET_S

    def wanted(self) -> dict[str, str]:
        """Returns the name of each skill that should be here, by folder, as far as is known."""
        resolved = self.answer["resolved"] if self.answer else {}
        found = (resolved.get(each, [] if each[:1] == "@" else [each]) for each in self.entries)
        return {folder_name(name): name for names in found for name in names}

    def judge_of(self, skill: str) -> "Judge | None":
        """Returns the judge of a skill's plan, as the catalog last sent it."""
        standing = self.answer["skills"].get(skill) if self.answer else None
        return standing.get("judge") if standing else None

    def join(self, session_id: str, now: float) -> AgentSession:
        if session_id not in self.sessions:
            kept = [each for each in self.sessions.items() if _is_worth_keeping(each[1], now)]
            self.sessions = dict(kept[1 - _REMEMBERED_SESSIONS :])
        # The dictionary is in the order of last activity.
        session = self.sessions.pop(session_id, None) or new_session(now, heard=self.serial)
        session["seen_at"], session["is_over"] = now, False
        self.sessions[session_id] = session
        return session

    def leave(self, session_id: str) -> None:
        if (session := self.sessions.get(session_id)) and session["used"]:
            session["is_over"], session["told"] = True, []
            session.pop("unjudged", None)
        else:
            self.sessions.pop(session_id, None)

    def may_claim(self, folder: str, session_id: str | None, now: float) -> bool:
        """Whether a session, or with None a command, may put its own version in a folder."""
        claim = self.claims.get(folder)
        if not claim or claim["session"] == session_id or abs(now - claim["at"]) > CLAIM_S:
            return True
        live = {name: each for name, each in self.sessions.items() if _is_live(each, now)}
        if session_id is None and claim["session"] in live:
            return False
        mine = live[session_id]["used"].get(folder) if session_id in live else None
        is_returning = mine is not None and mine["claimed_by"] == session_id
        for session in live.values():
            if (use := session["used"].get(folder)) and use["claimed_by"] == claim["session"]:
                is_recent = abs(now - use["at"]) < HOLD_S
                if folder in session["uses"] or (is_recent and not is_returning):
                    return False
        return True

    def recall(self, folder: str, version: str, reason: str) -> None:
        last = self.recalls.get(folder)
        if not last or (last["version"], last["reason"]) != (version, reason):
            self.serial += 1
            self.recalls[folder] = Recall(serial=self.serial, version=version, reason=reason)

    def read_settings(self, workspace: Workspace) -> bool:
        """Reads the lock and the lists of followed skills if they changed, and returns whether."""
        if self.settings_stamp == (stamp := workspace.settings_stamp()):
            return False
        from skillramp.agent.credentials import is_same_address
        from skillramp.agent.folders.lock import read_lock
        from skillramp.core.errors import InvalidFile

        self.settings_stamp, self.settings_problem = stamp, ""
        try:
            lists = [each.follow_list() for each in workspace.sharers()]
            self.entries = list(dict.fromkeys(name for each in lists for name in each.entries))
            catalog = next((each.catalog for each in lists if each.catalog), self.catalog)
            if self.catalog and not is_same_address(catalog, self.catalog):
                self.forget_catalog(workspace)
            self.catalog = catalog
            self.locked = [
                (entry.name, str(workspace.project.root / folder))
                for entry in read_lock(workspace.project.lock_file).skills.values()
                for folder in entry.folders
            ]
        except InvalidFile as error:
            self.settings_problem = str(error)
        return True

    def forget_catalog(self, workspace: Workspace) -> None:
        """Drops what only the catalog that it was for may be told."""
        import shutil

        self.catalog, self.answer, self.claims, self.sessions = "", None, {}, {}
        self.events, self.last_use = [], {}
        shutil.rmtree(spool_folder(workspace), ignore_errors=True)
        shutil.rmtree(prompts_folder(workspace), ignore_errors=True)

    def survey(self, workspace: Workspace, finds_edits: bool = False) -> dict[str, Folder]:
        """Records which skills are on disk, and returns the followed folders by name."""
        skills_dir, before, self.held = workspace.skills_dir, self.held, {}
        followed = {each.path.name: each for each in followed_folders(skills_dir)}
        # Of a skill's locked folders, the one that this agent reads comes last and wins.
        locked = sorted(self.locked, key=lambda each: Path(each[1]).parent == skills_dir)
        places = [(name, each) for name, path in locked if not (each := Folder(Path(path))).marker]
        places += [(each.marker.name, each) for each in followed.values() if each.marker]
        for name, folder in places:
            if version := folder.version():
                last = before.get(folder.path.name)
                edited = bool(last and last["version"] == version and last["edited"])
                if finds_edits or edited:
                    edited = bool(folder.edits_since_placed().changed)
                self.held[folder.path.name] = Held(
                    name=name,
                    version=version,
                    path=str(folder.path),
                    followed=bool(folder.marker),
                    edited=edited,
                )
        return followed

    def subject(self, held: Held, session_id: str) -> Subject | None:
        """Returns what an event about a folder is about now, or None if the folder was edited."""
        folder = Folder(path := Path(held["path"]))
        version, edits = folder.version(), folder.edits_since_placed()
        if not version or any(edits) or held["followed"] != bool(folder.marker):
            return None
        subject = Subject(session=session_id, skill=held["name"], version=version)
        if not (folder.marker and path.name in self.wanted()):
            return {**subject, "forced": True}  # The engineer chose it, and no canary did.
        if claim := self.claims.get(path.name):
            return {**subject, "session": claim["session"], "revision": claim["revision"]}
        return subject

    def queue(self, event: dict[str, Any], now: float) -> None:
        """An event has its id from now on, so that one which is sent twice counts once."""
        event = {"id": f"{time.time_ns():x}{os.urandom(6).hex()}", "at": now} | event
        self.events = [*self.events[1 - limits.HOOK_WAITING_EVENTS :], event]
        self.has_unsent = True


def new_session(now: float, heard: int) -> AgentSession:
    return AgentSession(
        started_at=now,
        seen_at=now,
        is_over=False,
        revision=None,
        told=[],
        heard=heard,
        counted=[],
        unlisted=[],
        uses={},
        used={},
        transcript_offset=0,
    )


def _is_live(session: AgentSession, now: float) -> bool:
    return not session["is_over"] and abs(now - session["seen_at"]) < IDLE_S


def _is_worth_keeping(session: AgentSession, now: float) -> bool:
    return bool(session["used"]) or abs(now - session["seen_at"]) < limits.SESSION_LIFE_S


def state_folder(workspace: Workspace) -> Path:
    return cache_entry("hooks", str(workspace.skills_dir.resolve()))


def spool_folder(workspace: Workspace) -> Path:
    """Events stay with the folder and not with the token, so that a new login still sends them."""
    return state_folder(workspace) / "events"


def prompts_folder(workspace: Workspace) -> Path:
    return state_folder(workspace) / "prompts"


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
            if saved["format"] == 1:
                state = _from_format_1(saved)
            elif saved["format"] == _FORMAT:
                vars(state).update(saved)
        yield state
        if (after := json.dumps(vars(state))) != before:
            (folder / "state.new").write_text(after)
            (folder / "state.new").replace(folder / "state.json")


def _from_format_1(saved: dict[str, Any]) -> HookState:
    """In format 1, one session had every folder, and events got their ids when they were sent."""
    state, shared = HookState(), saved["shared_session"]
    for name in ("id", "held", "has_unsent", "newly_used", "last_use"):
        setattr(state, name, saved[name])
    state.catalog, state.entries = saved["direct_url"], list(saved["follow"].values())
    for event in saved["events"]:
        state.queue(event, time.time())
    if shared:
        claim = Claim(session=shared, revision=saved["revision"], at=saved["shared_since"])
        state.claims = dict.fromkeys(saved["follow"], claim)
    for name, old in saved["sessions"].items():
        session = state.sessions[name] = new_session(old["seen_at"], heard=0)
        session["revision"] = saved["revision"] if name == shared else None
        session["told"], session["counted"] = old["told"], old["counted"]
        session["transcript_offset"] = old["transcript_offset"]
        for folder, use in old["uses"].items():
            session["uses"][folder] = use | {"how": "tool"}
        for folder, last in saved["last_use"].items():
            if last["session"] == shared:
                use = LastUse(version=last["version"], claimed_by=shared, at=old["seen_at"])
                session["used"][folder] = use
    return state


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
