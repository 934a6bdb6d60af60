"""Handles one event of a coding agent. Whatever goes wrong, the agent carries on."""

import json
import os
import re
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents import AGENTS, judging, prompts
from skillramp.agent.coding_agents.agent import CodingAgent, HookEvent, Use
from skillramp.agent.coding_agents.check_in import Refresh, news_for
from skillramp.agent.coding_agents.connection import Connection, TimeBudget
from skillramp.agent.coding_agents.reports import send_reports
from skillramp.agent.coding_agents.state import HookState, editing
from skillramp.agent.coding_agents.uses import (
    begin_turn,
    end_turn,
    is_reporting_on,
    record_tool_error,
    record_use,
    skip_earlier_turns,
)
from skillramp.agent.coding_agents.workspace import Workspace, find_workspaces
from skillramp.agent.credentials import credentials_for
from skillramp.core import limits
from skillramp.core.user_folders import cache_root

ERROR_LOG = "hook-error.log"
_MAX_CONTEXT_CHARS = 9000  # an agent may cut a hook's text at 10,000 characters


def run_hook(agent_name: str, folder: str) -> None:
    """Reads the agent's JSON from stdin, and prints the JSON for the agent. It never raises."""
    if (agent := AGENTS.get(agent_name)) is None:
        print(f"error: name one of these agents: {', '.join(AGENTS)}", file=sys.stderr)
        return
    event, output = None, {}
    agent = next((a for a in AGENTS.values() if _is_standing_in(a, agent)), agent)
    try:
        if (event := _read_event(agent)) and judging.JUDGE_VARIABLE not in os.environ:
            output = _respond(agent, event, folder)
    except Exception as error:
        import traceback

        with suppress(OSError):
            (cache_root() / ERROR_LOG).write_text(traceback.format_exc(), errors="replace")
        if event and event.kind in ("start", "prompt"):
            output = agent.hook_output(event, f"skillramp: the hook failed: {error}")
    if output:
        with suppress(OSError):
            print(json.dumps(output), flush=True)


def _is_standing_in(runner: CodingAgent, named: CodingAgent) -> bool:
    """Whether a hook that was registered for one agent is being run by another."""
    return named.skills_dir in runner.other_skills_dirs and runner.stands_in_variable in os.environ


def _read_event(agent: CodingAgent) -> HookEvent | None:
    """Returns None for input that is not an event of a session, or that asks for nothing."""
    raw = sys.stdin.buffer.read(limits.HOOK_INPUT_BYTES)
    while sys.stdin.buffer.read(1 << 20):  # the agent's write must not fail on a closed pipe
        pass
    try:
        event = agent.read_event(json.loads(raw))
    except (ValueError, RecursionError):
        return None
    if event is None or (event.kind == "use" and not event.uses):
        return None
    is_valid = 0 < len(event.session) <= limits.SESSION_ID_CHARS and event.session.isprintable()
    return event if is_valid else None


def _respond(agent: CodingAgent, event: HookEvent, folder: str) -> dict[str, Any]:
    workspaces = find_workspaces(agent, *event.places, folder)
    if not any(each.is_connected for each in workspaces):
        return {}
    hook = _Hook(agent, event)
    with hook.connections:
        hook.run(workspaces)
    for_user = "\n".join(f"skillramp: {notice}" for notice in dict.fromkeys(hook.for_user))
    for_model = "\n".join(dict.fromkeys(hook.for_model))
    return agent.hook_output(event, for_user, for_model, reload=event.kind == "start")


class _Hook:
    def __init__(self, agent: CodingAgent, event: HookEvent) -> None:
        self._agent, self._event = agent, event
        self._now, self._budget = time.time(), TimeBudget()
        self._catalogs: dict[str, Connection | None] = {}
        self._for_a_model: list[tuple[Workspace, list[judging.Task]]] = []
        self.connections = ExitStack()
        self.for_user: list[str] = []
        self.for_model: list[str] = []

    def run(self, workspaces: list[Workspace]) -> None:
        event, in_use = self._event, [each for each in workspaces if each.is_in_use]
        for workspace in in_use:
            if event.kind in ("start", "prompt"):
                self._update_folders(workspace)
            elif event.kind in ("turn_end", "session_end"):
                self._end_turn(workspace)
            elif event.kind == "tool_error":
                with editing(workspace) as state:
                    record_tool_error(state.join(event.session, self._now), event.tool_call)
        for use in event.uses:
            self._record_use(use, workspaces)
        if event.kind in ("start", "turn_end", "session_end"):
            for workspace in in_use:
                with editing(workspace) as state:
                    catalog = self._catalog_of(state) if state.has_unsent else None
                if catalog:
                    send_reports(workspace, catalog)
        for workspace, tasks in self._for_a_model:  # last, so that it does not slow this hook
            judging.start_model_judge(workspace, tasks)

    def _catalog_of(self, state: HookState) -> Connection | None:
        if state.catalog not in self._catalogs:
            credentials = credentials_for(state.catalog)
            found = credentials and Connection(credentials, self._budget)
            self._catalogs[state.catalog] = found and self.connections.enter_context(found)
        return self._catalogs[state.catalog]

    def _update_folders(self, workspace: Workspace) -> None:
        event, is_start = self._event, self._event.kind == "start"
        with editing(workspace) as state:
            has_new_settings = state.read_settings(workspace)
            is_new = event.session not in state.sessions or state.sessions[event.session]["is_over"]
            session = state.join(event.session, self._now)
            if is_new and event.is_resumed:
                skip_earlier_turns(session, event.transcript)
            if event.kind == "prompt" and not event.is_midway:
                begin_turn(session, event)
        is_thorough = is_start or is_new or has_new_settings
        refresh, catalog = Refresh(workspace, event.session, is_thorough), self._catalog_of(state)
        if is_thorough or not state.is_quiet(self._now):
            refresh.run(catalog)
        if catalog is None:
            log_in = f"run `skillramp login {state.catalog or 'URL'}`"
            refresh.notices.append(f"{log_in} to get this project's skills from its catalog.")
        with editing(workspace) as state:
            session = state.join(event.session, self._now)
            if is_start:
                session["started_at"] = time.time()
                if catalog and catalog.credentials.token and not catalog.failure:
                    self._advise_user_hooks(workspace, state)
            if is_reporting_on() and state.may_report and state.held and not event.is_midway:
                prompts.begin_turn(workspace, event, self._now)
            news = news_for(session, state, workspace)
            untold = [notice for notice in refresh.notices if notice not in session["told"]]
            session["told"] += untold
            self.for_user += dict.fromkeys(news.for_user + untold)
            self.for_model += news.for_model
            if refresh.new_folders and not self._agent.reload_output:
                session["unlisted"] += [each.name for each in refresh.new_folders]
                self.for_model += _introductions(refresh.new_folders)

    def _advise_user_hooks(self, workspace: Workspace, state: HookState) -> None:
        """Says once what a teammate who has only cloned the project still lacks."""
        agent = self._agent
        if workspace.agent is agent and workspace.follow_file.exists():
            is_lacking = workspace.lacks_user_hooks()
            if is_lacking and not state.has_advised_user_hooks:
                self.for_user.append(
                    f"run `skillramp connect {agent.name}` here once, so that sessions which start "
                    "in a subfolder get updates and recalls too."
                )
            state.has_advised_user_hooks = is_lacking

    def _record_use(self, use: Use, workspaces: list[Workspace]) -> None:
        """Records a use in the workspace whose folder the agent reads, which may not be ours."""
        if not re.fullmatch(r"[a-z0-9-]{1,64}", use.folder):
            return
        holding = [each for each in workspaces if (each.skills_dir / use.folder).is_dir()]
        candidates = workspaces if use.path else holding[:1] or workspaces
        for workspace in (each for each in candidates if each.is_in_use):
            with editing(workspace) as state:
                if state.read_settings(workspace):
                    state.survey(workspace)
                held = state.held.get(use.folder)
                if not held or (use.path and use.path.resolve() != Path(held["path"]).resolve()):
                    continue
                session = state.join(self._event.session, self._now)
                if record_use(state, self._event.session, use, self._agent.counts_turns, self._now):
                    prompts.note_use(workspace, self._event.session, use.folder, self._now)
                    # A start has the agent read the folders again, but not in time for a name.
                    changed_at = state.changed_at.get(use.folder, 0)
                    was_reloaded = use.how == "tool" and changed_at <= session["started_at"]
                    is_stale = abs(self._now - changed_at) < use.text_age_s and not was_reloaded
                    if is_stale or (use.how == "name" and use.folder in session["unlisted"]):
                        self.for_model.append(_current_text(Path(held["path"]), held["version"]))
                return

    def _end_turn(self, workspace: Workspace) -> None:
        event, due = self._event, []
        with editing(workspace) as state:
            if session := state.sessions.get(event.session):
                end_turn(state, session, self._agent, event, self._now)
                if event.kind == "turn_end" and not event.is_midway:
                    due = judging.take_due(state, session, event.session)
            request = prompts.of_turn(workspace, event.session) if due else None
            if not event.is_midway:
                prompts.end_turn(workspace, event)
            if event.kind == "session_end":
                state.leave(event.session)
        # A slow pattern must not hold the lock, for which other sessions' hooks wait.
        if due and (
            tasks := judging.judge_answer(workspace, self._agent, event, due, request, self._now)
        ):
            self._for_a_model.append((workspace, tasks))


def _current_text(folder: Path, version: str) -> str:
    """Returns a skill's text, for a model that may have been given an earlier one or none."""
    file = folder / "SKILL.md"
    text = (
        f"The skill {folder.name} is now at {version}, and any other copy that you were given is "
        f"out of date. Follow {file}."
    )
    fits = file.is_file() and file.stat().st_size < _MAX_CONTEXT_CHARS
    return f"{text} It says:\n\n{file.read_text(errors='replace')}" if fits else text


def _introductions(folders: list[Path]) -> list[str]:
    """Returns a list of new skills, for an agent that has listed its skills before the hook ran."""
    from skillramp.core.errors import InvalidFile
    from skillramp.core.skill.skill_md import read_skill_md

    lines, room = [], _MAX_CONTEXT_CHARS // len(folders)
    for folder in folders:
        with suppress(OSError, InvalidFile):
            front = read_skill_md((folder / "SKILL.md").read_bytes(), "").front_matter
            if str(front.get("disable-model-invocation")).lower() != "true":
                line = f"- {folder.name}: {' '.join(str(front.get('description', '')).split())}"
                lines.append(line[: max(room, len(folder.name) + 2)])
    how = f"To use one, read {folders[0].parent}/NAME/SKILL.md and follow it."
    heading = f"These skills have just arrived, so your own list of skills may lack them. {how}"
    return ["\n".join([heading, *lines])] if lines else []
