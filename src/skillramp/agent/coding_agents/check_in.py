"""Checks in with the catalog, and brings the followed folders to what it answers."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from skillramp.agent.coding_agents.connection import Connection, TimeBudget
from skillramp.agent.coding_agents.state import AgentSession, Answer, Claim, HookState, editing
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders import follow
from skillramp.agent.folders.folder import Folder
from skillramp.agent.folders.follow import Standing
from skillramp.core import limits
from skillramp.core.protocol.tokens import expiry_warning
from skillramp.core.skill.names import folder_name

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill


class News(NamedTuple):
    for_user: list[str]
    for_model: list[str]


class Refresh:
    """One update of a workspace's folders, for a session or, with None, for a command.

    What cannot be fetched stays as it is until the next prompt, unless it is withdrawn. Nothing
    depends on an earlier update having finished. Only a thorough one looks at every file.
    """

    def __init__(
        self, workspace: Workspace, session_id: str | None, is_thorough: bool = True
    ) -> None:
        self._workspace, self._session_id, self._is_thorough = workspace, session_id, is_thorough
        self._project, self._skills_dir = workspace.project, workspace.skills_dir
        self._wanted: dict[str, Standing] = {}  # by folder name, as are the next three
        self._withdrawn: dict[str, str] = {}  # the versions that must go, edited or not
        self._leaving: dict[str, str] = {}  # why, for those that are no longer followed
        self.arrived: dict[str, AgentSkill] = {}
        self._has_token = self._has_lost_access = False
        self.notices: list[str] = []  # what is wrong now
        self.new_folders: list[Path] = []

    def run(self, catalog: Connection | None, download_s: float = limits.HOOK_DOWNLOAD_S) -> None:
        """Without a catalog, it only removes what is no longer listed."""
        may_write = self._project.may_write(self._skills_dir)
        self._has_token = bool(catalog and catalog.credentials.token)
        with editing(self._workspace) as state:
            state.read_settings(self._workspace)
            if may_write and self._is_thorough:
                self.notices += follow.clear_interrupted_swaps(self._project, self._skills_dir)
            folders = self._survey(state, may_write)
            if catalog:
                catalog.choose_route(state.routes)
        held = {each["name"]: each["version"] for each in state.held.values()}
        has_work = state.entries or held or self._is_thorough
        answer = self._check_in(catalog, state, held) if catalog and has_work else None
        if state.settings_problem:
            self.notices.append(
                f"the last good list applies until you fix {state.settings_problem}"
            )
        if not may_write and state.entries:
            link = self._workspace.agent.skills_dir
            self.notices.append(f"nothing is followed, because {link} leads out of this project.")

        # Recalls are saved before a folder changes, so that sessions are told even after a kill.
        with editing(self._workspace) as state:
            if catalog:
                self._note_answer(state, catalog, answer)
            if may_write:
                self._decide(state, folders, answer)
        try:
            if catalog and answer:
                self._download(catalog, state, folders, TimeBudget(download_s))
        finally:  # Nothing about one release may hold up the recall of another.
            with editing(self._workspace) as state:
                self._change_folders(state, answer)
                state.survey(self._workspace, finds_edits=self._is_thorough)
        self.notices += self._problems(state, held, answer)
        advice = self._advice(catalog, answer) if catalog else []
        self.notices = list(dict.fromkeys(filter(None, advice + self.notices)))

    def _survey(self, state: HookState, may_write: bool) -> dict[str, Folder]:
        folders = state.survey(self._workspace)
        lost = {name: skill for name, skill in state.wanted().items() if name not in folders}
        if not (may_write and lost):
            return folders
        for name, skill in lost.items():
            Folder(self._skills_dir / name).adopt(skill)
        return state.survey(self._workspace)

    def _check_in(
        self, catalog: Connection, state: HookState, held: dict[str, str]
    ) -> Answer | None:
        session = state.sessions.get(self._session_id or "")
        request = {
            "follow": state.entries,
            "session": self._session_id,
            "revision": session and session["revision"],
            "held": held,
            "known": state.answer and state.answer["fingerprint"],
        }
        got = catalog.post("check-in", request)
        return None if got is None else cast(Answer, got) or state.answer

    def _note_answer(self, state: HookState, catalog: Connection, answer: Answer | None) -> None:
        state.quiet_since = time.time() if catalog.budget.left <= 0 else 0
        if catalog.failure and (why := catalog.failure.refused):
            # An unknown token that never worked here is only a typing error.
            self._has_lost_access = why != "unknown" or state.answered_token == catalog.token_hash
        if answer:
            state.answered_token = catalog.token_hash
            state.has_unsent |= self._is_thorough
            state.answer = answer
            state.catalog = state.catalog or shown_address(catalog.credentials.url)
            if session := state.sessions.get(self._session_id or ""):
                session["revision"] = answer["revision"]

    def _decide(self, state: HookState, folders: dict[str, Folder], answer: Answer | None) -> None:
        wanted, skills = state.wanted(), answer["skills"] if answer else {}
        offered = {name: skills[skill] for name, skill in wanted.items() if skill in skills}
        self._wanted = {name: each for name, each in offered.items() if each["version"]}
        has_token = self._has_token and answer is not None
        # Without a token, a skill may only be hidden. Without an answer, a set may hold anything.
        resolved = state.answer["resolved"] if state.answer else {}
        knows_all = has_token or all(entry in resolved for entry in state.entries)
        may_unfollow = knows_all and not state.settings_problem
        for name, folder in folders.items():
            skill, version = folder.marker.name if folder.marker else "", folder.version()
            standing = skills.get(skill)
            if name in wanted and standing and standing["version"] == version:
                continue
            is_gone = standing["state"] == "disabled" if standing else has_token
            may_be_hidden = bool(answer and state.entries and not (standing or has_token))
            if self._has_lost_access or follow.is_withdrawn(standing):
                self._withdrawn[name] = version
                state.recall(name, version, follow.describe_problem(version, standing))
            elif name not in wanted and folder.is_copy():
                continue
            elif is_gone:
                self._withdrawn[name] = version
                state.recall(name, version, self._why_it_leaves(skill, standing))
            elif name not in wanted and may_unfollow and not may_be_hidden:
                self._leaving[name] = self._why_it_leaves(skill, standing)

    def _why_it_leaves(self, name: str, standing: Standing | None) -> str:
        successor = standing and standing["successor"]
        if successor and folder_name(successor) in self._wanted:
            return f"{name} is replaced by {successor}, which you now follow."
        if standing and standing["state"] == "disabled":
            return follow.describe_problem(None, standing)
        return f"{name} is no longer among the skills that you follow." if self._session_id else ""

    def _may_change(self, state: HookState, name: str, folder: Folder) -> bool:
        is_free = name in self._withdrawn or not folder.version()
        return is_free or state.may_claim(name, self._session_id, time.time())

    def _download(
        self, catalog: Connection, state: HookState, folders: dict[str, Folder], budget: TimeBudget
    ) -> None:
        # What replaces a withdrawn version comes first, as the time may not do for all.
        for name in sorted(self._wanted, key=lambda each: each not in self._withdrawn):
            standing = self._wanted[name]
            folder = folders.get(name) or Folder(self._skills_dir / name)
            if follow.is_someone_elses(folder):
                if name not in state.held:  # A lock is the engineer's own choice.
                    shown = self._project.show(folder.path)
                    self.notices.append(
                        f"{standing['name']} is not followed: {shown} already exists."
                    )
                del self._wanted[name]
                continue
            is_needed = follow.needs_release(folder, standing["digest"], self._is_thorough)
            if is_needed and self._may_change(state, name, folder):
                self._fetch(catalog, name, budget)

    def _fetch(self, catalog: Connection, name: str, budget: TimeBudget) -> None:
        from skillramp.agent.folders.releases import download
        from skillramp.agent.http import Unreachable
        from skillramp.core.errors import SkillrampError

        def fetch(standing: Standing) -> None:
            release = standing["name"], standing["version"] or "", standing["digest"] or ""
            try:
                skill = download(catalog.api, *release).skill
            except Unreachable:
                raise
            except SkillrampError as error:
                self.notices.append(f"{standing['name']} was not updated, because {error}.")
            else:
                self.arrived[name] = skill

        catalog.attempt(partial(fetch, self._wanted[name]), budget)

    def _change_folders(self, state: HookState, answer: Answer | None) -> None:
        for name in dict.fromkeys([*self._withdrawn, *self._leaving, *self._wanted]):
            folder = Folder(self._skills_dir / name)  # another hook may just have changed it
            had = folder.marker.digest if folder.marker else ""
            try:
                self.notices.append(self._change(state, name, folder, answer))
            except OSError as error:
                shown = self._project.show(folder.path)
                self.notices.append(f"{shown} could not be changed ({error.strerror}).")
            has_changed = had != (folder.marker.digest if folder.marker else "")
            state.has_unsent |= has_changed
            if has_changed and self._session_id:
                state.changed_at[name] = time.time()
                self.new_folders += [] if had else [folder.path]

    def _change(self, state: HookState, name: str, folder: Folder, answer: Answer | None) -> str:
        """Returns why the folder stays as it is, if that needs telling."""
        had, standing = folder.version(), self._wanted.get(name)
        must_go = had == self._withdrawn.get(name)
        if name in self._leaving:
            why_not = follow.remove(self._project, folder, must_go=False)
            if not why_not:
                state.recall(name, had, self._leaving[name])
                state.claims.pop(name, None)
            return why_not
        why_not = ""
        if standing and answer and self._may_change(state, name, folder):
            if follow.needs_release(folder, standing["digest"], self._is_thorough):
                if name in self.arrived:
                    why_not = follow.place(
                        self._project, folder, standing, self.arrived[name], must_go
                    )
            elif folder.is_copy():
                folder.adopt(standing["name"])
            if folder.marker and folder.marker.digest == standing["digest"]:
                if name in state.recalls and state.recalls[name]["version"] == standing["version"]:
                    del state.recalls[name]  # it is back, as after a yank was undone
                state.claims.pop(name, None)
                if self._session_id:
                    revision, now = answer["revision"], time.time()
                    state.claims[name] = Claim(session=self._session_id, revision=revision, at=now)
                return why_not
        if must_go:
            state.claims.pop(name, None)
            return follow.remove(self._project, folder, must_go=True)
        return why_not

    def _problems(
        self, state: HookState, held: dict[str, str], answer: Answer | None
    ) -> Iterator[str]:
        if answer is None:
            return
        for entry in state.entries:
            standing = answer["skills"].get(entry)
            if entry not in answer["resolved"]:
                yield f"{entry} is not in the catalog for your token." if self._has_token else ""
            elif standing and not answer["resolved"][entry]:
                is_disabled = standing["state"] == "disabled"
                why = follow.describe_problem(None, standing) if is_disabled else ""
                yield why or f"{entry} has no version to use."
        for name, each in state.held.items():
            standing = answer["skills"].get(each["name"])
            is_about_it = held.get(each["name"]) == each["version"]
            if not each["followed"]:
                problem = follow.describe_problem(
                    each["version"], standing if is_about_it else None
                )
                advice = f" Run {self._project.install_command('--update')}."
                if problem:
                    yield problem + advice * follow.is_withdrawn(standing)
            elif name in self._wanted:
                if standing and standing["state"] == "deprecated":
                    yield follow.describe_problem(None, standing)
                if each["edited"]:
                    folder = Folder(Path(each["path"]))
                    yield follow.describe_edits(self._project, folder, folder.edits_since_placed())

    def _advice(self, catalog: Connection, answer: Answer | None) -> list[str]:
        """Returns one line on why skills may be missing or out of date, or none."""
        failure, url = catalog.failure, shown_address(catalog.credentials.url)
        log_in = f"run `skillramp login {url}`"
        if failure and failure.refused:
            cause = f"the catalog refused your token ({failure.refused})"
            what = (
                "you follow no skill here" if self._has_lost_access else "skills stay as they are"
            )
            return [f"{cause}, so {what} until you {log_in}."]
        if not catalog.credentials.token and (failure.needs_token if failure else answer):
            what = "you get no skill or update" if failure else "your team's skills may be missing"
            return [f"you have no token, so {what}: {log_in}."]
        if failure:
            # An outage that begins in the middle of a session asks nothing of its user.
            is_told = self._is_thorough or not failure.is_outage
            return [f"skills stay as they are for now: {failure.text}."] if is_told else []
        warning = answer and expiry_warning(url, answer["token_expires_at"], time.time())
        return [warning] if warning else []


def shown_address(url: str) -> str:
    """Returns a catalog's address without a user and password, or a last slash."""
    scheme, _, rest = url.strip().rstrip("/").partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def news_for(session: AgentSession, state: HookState, workspace: Workspace) -> News:
    """Returns the recalls that a session has not heard of, and the changes to what it has used."""
    news = News([], [])
    recalls = {name: r for name, r in state.recalls.items() if r["serial"] > session["heard"]}
    for name in dict.fromkeys([*recalls, *session["used"]]):
        recall, use, held = recalls.get(name), session["used"].get(name), state.held.get(name)
        had, has = recall["version"] if recall else use and use["version"], held and held["version"]
        path, for_user = workspace.skills_dir / name, recall["reason"] if recall else ""
        if not recall and (had == has or (held and not held["followed"])):
            continue
        if has and not had:
            news.for_model.append(
                f"The skill {name} may be used again. Follow {path / 'SKILL.md'}."
            )
        elif has and has != had:
            news.for_model.append(
                f"The skill {name} changed from {had} to {has}, and any copy that you were given "
                f"may be the old one. When you use it, follow {path / 'SKILL.md'}."
            )
            for_user += f" You now have {has}." if for_user else ""
            for_user = (
                for_user if recall else f"{name} changed from {had} to {has} in this session."
            )
        elif had:
            news.for_model.append(f"The skill {name} was withdrawn. Do not use it.")
        if recall and (kept := follow.edits_folder(workspace.project, path, had or "")).exists():
            for_user += f" Your edits to {name} are kept in {workspace.project.show(kept)}."
        if for_user:
            news.for_user.append(for_user.strip())
        if use:
            use["version"] = has or ""
    session["heard"] = state.serial
    return news
