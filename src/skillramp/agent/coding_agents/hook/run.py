"""Handles one hook event. Whatever goes wrong, the agent carries on."""

import json
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent, HookInput, Use, text_at
from skillramp.agent.coding_agents.hook import usage
from skillramp.agent.coding_agents.hook.deadline import TimeBudget
from skillramp.agent.coding_agents.hook.scopes import Scope, find_scopes
from skillramp.agent.coding_agents.hook.state import FolderState, editing
from skillramp.agent.credentials import Credentials, find_credentials
from skillramp.core import limits
from skillramp.core.user_folders import cache_root

ERROR_LOG = "hook-error.log"
_AGENT_RELOADS_WITHIN_S = 10
_MAX_CONTEXT_BYTES = 9000  # Claude Code cuts a hook's text at 10,000 characters
_LOG_IN = "run `skillramp login URL` to get this project's skills from your company's catalog."


def run_hook(agent_name: str, folder: str) -> None:
    """Reads the agent's JSON from stdin, and prints the JSON for the agent. It never raises."""
    event: HookInput = {}
    try:
        if agent_name not in AGENTS:
            print(f"error: name one of these agents: {', '.join(AGENTS)}", file=sys.stderr)
            return
        event = _read_event()
        output = _Hook(AGENTS[agent_name], event, folder).run() if event else {}
    except Exception as error:
        import traceback

        with suppress(OSError):
            (cache_root() / ERROR_LOG).write_text(traceback.format_exc(), errors="replace")
        is_start = event.get("hook_event_name") == "SessionStart"
        output = {"systemMessage": f"skillramp: the hook failed: {error}"} if is_start else {}
    if output:
        with suppress(OSError):
            print(json.dumps(output), flush=True)


def _read_event() -> HookInput:
    """Returns nothing for input that is not an event of a session."""
    raw = sys.stdin.buffer.read(limits.HOOK_INPUT_BYTES)
    while sys.stdin.buffer.read(1 << 20):  # the agent's write must not fail on a closed pipe
        pass
    try:
        event = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    session = text_at(event, "session_id")
    is_valid = 0 < len(session) <= limits.SESSION_ID_CHARS and session.isprintable()
    return event if is_valid and text_at(event, "hook_event_name") else {}


class _Hook:
    def __init__(self, agent: CodingAgent, event: HookInput, folder: str) -> None:
        self._agent, self._event, self._name = agent, event, event["hook_event_name"]
        self._session_id, self._now = event["session_id"], time.time()
        project = os.environ.get(agent.project_variable or "", "")
        self._starts = (project, text_at(event, "cwd"), folder)
        self._budget = TimeBudget()
        self._notices: list[str] = []
        self._for_model: list[str] = []

    def run(self) -> dict[str, Any]:
        uses = list(self._agent.find_uses(self._event))
        is_tool_call = self._name == "PostToolUse"
        if self._name not in self._agent.hooks or (is_tool_call and not uses):
            return {}
        known = find_scopes(self._agent, *self._starts)
        if not any(scope.is_in_use for scope in known):
            return {}
        if (credentials := find_credentials()) is None:
            is_start = self._name == "SessionStart"
            return {"systemMessage": f"skillramp: {_LOG_IN}"} if is_start else {}
        self._handle(uses, known, credentials)
        return self._output()

    def _handle(self, uses: list[Use], known: list[Scope], credentials: Credentials) -> None:
        scopes = [scope for scope in known if scope.is_in_use]
        if self._name in ("SessionStart", "UserPromptSubmit"):
            for scope in scopes:
                self._update_folders(scope, credentials)
        if usage.is_reporting_on():
            for use in uses:
                self._record_use(use, known)
        for scope in scopes:
            if self._name == self._agent.stale_text_event:
                self._correct_stale_text(scope, uses[0].folder)
            elif self._name in ("Stop", "SessionEnd"):
                self._end_turn(scope)
            elif self._name == self._agent.failure_event and not self._event.get("is_interrupt"):
                with editing(scope) as state:
                    session = state.join(self._session_id, self._now)
                    usage.record_tool_error(session, text_at(self._event, "tool_use_id"))
        if self._name in ("SessionStart", "Stop", "SessionEnd"):
            for scope in scopes:
                self._send_reports(scope, credentials)

    def _update_folders(self, scope: Scope, credentials: Credentials) -> None:
        with editing(scope) as state:
            is_new = self._session_id not in state.sessions
            session = state.join(self._session_id, self._now)
            is_resumed = self._event.get("source") in ("resume", "fork", "compact")
            if is_new and is_resumed:
                usage.skip_earlier_turns(session, text_at(self._event, "transcript_path"))
        messages = None
        if self._name == "SessionStart" or self._may_be_outdated(scope, state, credentials):
            from skillramp.agent.coding_agents.hook.catalog import Catalog
            from skillramp.agent.coding_agents.hook.sync import refresh

            with Catalog(credentials, self._budget) as catalog:
                messages = refresh(scope, catalog)
        with editing(scope) as state:
            session = state.join(self._session_id, self._now)
            if messages:
                state.notices = messages.for_user
            untold = [notice for notice in state.notices if notice not in session["told"]]
            self._notices += untold
            if is_resumed or not is_new:
                since = session["model_told_at"]
                self._for_model += [text for at, text in state.changes.values() if at > since]
            session["told"], session["model_told_at"] = session["told"] + untold, time.time()

    def _correct_stale_text(self, scope: Scope, folder: str) -> None:
        """Gives the model the current text, if the agent may have loaded the one before it."""
        with editing(scope) as state:
            changed_at, message = state.changes.get(folder, (0, ""))
        if self._now - changed_at < _AGENT_RELOADS_WITHIN_S:
            file = scope.skills_dir / folder / "SKILL.md"
            if file.is_file() and file.stat().st_size < _MAX_CONTEXT_BYTES:
                message += f" It says:\n\n{file.read_text(errors='replace')}"
            self._for_model.append(message)

    def _may_be_outdated(self, scope: Scope, state: FolderState, credentials: Credentials) -> bool:
        if state.settings_stamp != scope.settings_stamp():
            return True
        if self._now < state.quiet_until or (state.check_in and not (state.follow or state.held)):
            return False
        if not state.check_in or state.direct_url != credentials.url:
            return True
        from skillramp.agent.coding_agents.hook.probe import has_news

        try:
            return self._budget.run(lambda: has_news(credentials, state.check_in))
        except TimeoutError:
            with editing(scope) as latest:
                latest.quiet_until = self._now + limits.HOOK_QUIET_S
            return False

    def _record_use(self, use: Use, scopes: list[Scope]) -> None:
        """Records a use in the scope whose folder the agent reads, which may not be ours."""
        if not re.fullmatch(r"[a-z0-9-]{1,64}", use.folder):
            return
        holding = [each for each in scopes if (each.skills_dir / use.folder).is_dir()]
        for scope in (scope for scope in holding[:1] or scopes if scope.is_in_use):
            with editing(scope) as state:
                session = state.join(self._session_id, self._now)
                if state.settings_stamp != scope.settings_stamp():
                    from skillramp.agent.coding_agents.hook.sync import survey

                    survey(scope, state)
                if use.folder in state.held and state.may_report:
                    usage.record_use(state, session, use, self._now)
                    return

    def _end_turn(self, scope: Scope) -> None:
        with editing(scope) as state:
            if session := state.sessions.get(self._session_id):
                transcript = text_at(self._event, "transcript_path")
                usage.end_turn(state, session, self._agent, transcript, self._now)
                session["seen_at"] = self._now
            if self._name == "SessionEnd":
                state.sessions.pop(self._session_id, None)

    def _send_reports(self, scope: Scope, credentials: Credentials) -> None:
        with editing(scope) as state:
            is_due = state.has_unsent and state.may_report and time.time() >= state.quiet_until
        if is_due and credentials.token and usage.is_reporting_on():
            from skillramp.agent.coding_agents.hook.catalog import Catalog
            from skillramp.agent.coding_agents.hook.reports import send_reports

            with Catalog(credentials, self._budget) as catalog:
                send_reports(scope, catalog)

    def _output(self) -> dict[str, Any]:
        output: dict[str, Any] = {}
        if self._notices:
            lines = (f"skillramp: {notice}" for notice in dict.fromkeys(self._notices))
            output["systemMessage"] = "\n".join(lines)
        specific = dict(self._agent.reload_output) if self._name == "SessionStart" else {}
        if self._for_model:
            specific["additionalContext"] = "\n".join(self._for_model)
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": self._name, **specific}
        return output
