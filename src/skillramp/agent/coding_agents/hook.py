"""Handles one event of a coding agent. Whatever goes wrong, the agent carries on."""

import json
import re
import sys
import time
from contextlib import suppress
from typing import Any

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent, HookEvent, Use
from skillramp.agent.coding_agents.probe import TimeBudget, has_news
from skillramp.agent.coding_agents.state import (
    HookState,
    editing,
    is_reporting_on,
    record_tool_error,
    skip_earlier_turns,
)
from skillramp.agent.coding_agents.workspace import Workspace, find_workspaces
from skillramp.agent.credentials import Credentials, find_credentials
from skillramp.core import limits
from skillramp.core.user_folders import cache_root

ERROR_LOG = "hook-error.log"
_AGENT_RELOADS_WITHIN_S = 10
_MAX_CONTEXT_BYTES = 9000  # an agent may cut a hook's text at 10,000 characters
_LOG_IN = "run `skillramp login URL` to get this project's skills from your company's catalog."


def run_hook(agent_name: str, folder: str) -> None:
    """Reads the agent's JSON from stdin, and prints the JSON for the agent. It never raises."""
    if (agent := AGENTS.get(agent_name)) is None:
        print(f"error: name one of these agents: {', '.join(AGENTS)}", file=sys.stderr)
        return
    event, output = None, {}
    try:
        if event := _read_event(agent):
            output = _respond(agent, event, folder)
    except Exception as error:
        import traceback

        with suppress(OSError):
            (cache_root() / ERROR_LOG).write_text(traceback.format_exc(), errors="replace")
        if event and event.kind == "start":
            output = agent.hook_output(event, f"skillramp: the hook failed: {error}")
    if output:
        with suppress(OSError):
            print(json.dumps(output), flush=True)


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
    workspaces, is_start = find_workspaces(agent, *event.places, folder), event.kind == "start"
    if not any(each.is_in_use for each in workspaces):
        return {}
    if (credentials := find_credentials()) is None:
        return agent.hook_output(event, f"skillramp: {_LOG_IN}") if is_start else {}
    hook = _Hook(event, credentials)
    hook.run(workspaces)
    for_user = "\n".join(f"skillramp: {notice}" for notice in dict.fromkeys(hook.for_user))
    return agent.hook_output(event, for_user, "\n".join(hook.for_model), reload=is_start)


class _Hook:
    def __init__(self, event: HookEvent, credentials: Credentials) -> None:
        self._event, self._credentials = event, credentials
        self._now, self._budget = time.time(), TimeBudget()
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
            if is_reporting_on():
                self._record_use(use, workspaces)
            if use.may_be_stale:
                self._correct_stale_text(use, in_use)
        if event.kind in ("start", "turn_end", "session_end"):
            for workspace in in_use:
                self._send_reports(workspace)

    def _update_folders(self, workspace: Workspace) -> None:
        event, notices = self._event, None
        with editing(workspace) as state:
            is_new = event.session not in state.sessions
            session = state.join(event.session, self._now)
            if is_new and event.is_resumed:
                skip_earlier_turns(session, event.transcript)
        if event.kind == "start" or self._may_be_outdated(workspace, state):
            from skillramp.agent.coding_agents.check_in import TimedCatalog, refresh

            with TimedCatalog(self._credentials, self._budget) as catalog:
                notices = refresh(workspace, catalog)
        with editing(workspace) as state:
            session = state.join(event.session, self._now)
            if notices is not None:
                state.notices = notices
            untold = [notice for notice in state.notices if notice not in session["told"]]
            self.for_user += untold
            if event.is_resumed or not is_new:
                since = session["model_told_at"]
                self.for_model += [text for at, text in state.changes.values() if at > since]
            session["told"], session["model_told_at"] = session["told"] + untold, time.time()

    def _may_be_outdated(self, workspace: Workspace, state: HookState) -> bool:
        if state.settings_stamp != workspace.settings_stamp():
            return True
        if self._now < state.quiet_until or (state.check_in and not (state.follow or state.held)):
            return False
        if not state.check_in or state.direct_url != self._credentials.url:
            return True
        try:
            return self._budget.run(lambda: has_news(self._credentials, state.check_in))
        except TimeoutError:
            with editing(workspace) as latest:
                latest.quiet_until = self._now + limits.HOOK_QUIET_S
            return False

    def _record_use(self, use: Use, workspaces: list[Workspace]) -> None:
        """Records a use in the workspace whose folder the agent reads, which may not be ours."""
        if not re.fullmatch(r"[a-z0-9-]{1,64}", use.folder):
            return
        holding = [each for each in workspaces if (each.skills_dir / use.folder).is_dir()]
        for workspace in (each for each in holding[:1] or workspaces if each.is_in_use):
            with editing(workspace) as state:
                session = state.join(self._event.session, self._now)
                if state.settings_stamp != workspace.settings_stamp():
                    state.survey(workspace)
                if use.folder in state.held and state.may_report:
                    state.record_use(session, use, self._now)
                    return

    def _correct_stale_text(self, use: Use, workspaces: list[Workspace]) -> None:
        """Gives the model the current text, if the agent may have loaded the one before it."""
        for workspace in workspaces:
            with editing(workspace) as state:
                changed_at, message = state.changes.get(use.folder, (0, ""))
            if self._now - changed_at < _AGENT_RELOADS_WITHIN_S:
                file = workspace.skills_dir / use.folder / "SKILL.md"
                if file.is_file() and file.stat().st_size < _MAX_CONTEXT_BYTES:
                    message += f" It says:\n\n{file.read_text(errors='replace')}"
                self.for_model.append(message)

    def _end_turn(self, workspace: Workspace) -> None:
        with editing(workspace) as state:
            if session := state.sessions.get(self._event.session):
                state.end_turn(session, workspace.agent, self._event.transcript, self._now)
            if self._event.kind == "session_end":
                state.sessions.pop(self._event.session, None)

    def _send_reports(self, workspace: Workspace) -> None:
        with editing(workspace) as state:
            is_due = state.has_unsent and state.may_report and time.time() >= state.quiet_until
        if is_due and self._credentials.token and is_reporting_on():
            from skillramp.agent.coding_agents.check_in import TimedCatalog, send_reports

            with TimedCatalog(self._credentials, self._budget) as catalog:
                send_reports(workspace, catalog)
