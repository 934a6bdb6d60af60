"""GitHub's Copilot CLI."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import (
    CodingAgent,
    EventKind,
    HookEvent,
    Transcript,
    Use,
    json_rows,
    last_rows,
    number,
    reads,
    text_at,
    value_at,
    weigh_tokens,
)

# Its input does not name the event, so the first of these fields that it has tells.
_EVENT_BY_FIELD = {
    "toolResult": "postToolUse",
    "reason": "sessionEnd",
    "error": "postToolUseFailure",
    "toolName": "postToolUse",
    "prompt": "userPromptSubmitted",
    "stopReason": "agentStop",
    "transcriptPath": "agentStop",
    "sessionId": "sessionStart",
}
# It also runs the hooks in a project's .claude/settings.json, and gives them Claude Code's words.
_CLAUDES_EVENTS = {
    "SessionStart": "sessionStart",
    "UserPromptSubmit": "userPromptSubmitted",
    "PostToolUse": "postToolUse",
    "PostToolUseFailure": "postToolUseFailure",
    "Stop": "agentStop",
    "SessionEnd": "sessionEnd",
}
_CLAUDES_FIELDS = {
    "session_id": "sessionId",
    "transcript_path": "transcriptPath",
    "tool_name": "toolName",
    "tool_input": "toolArgs",
    "tool_result": "toolResult",
    "text_result_for_llm": "textResultForLlm",
}
_ONE_RUN = (
    "--no-auto-update",
    "--disable-builtin-mcps",
    "--no-ask-user",
    "--output-format",
    "json",
)
_TRANSCRIPT_POLLS = 50
_FAILED_COMMAND = r"with exit code [1-9]\d*>\s*$"


class Copilot(CodingAgent):
    name = "copilot"
    title = "Copilot CLI"

    config_dir = ".github"
    config_variable = "COPILOT_HOME"
    settings_file = "hooks/skillramp.json"
    skills_dir = ".agents/skills"
    other_skills_dirs = (".claude/skills",)
    next_step = (
        "Copilot runs a project's hooks only once you trust its folder. Start a new session."
    )

    hooks: Mapping[str, EventKind] = {
        "sessionStart": "start",
        "userPromptSubmitted": "prompt",
        "postToolUse": "use",
        "postToolUseFailure": "tool_error",
        "agentStop": "turn_end",
        "sessionEnd": "session_end",
    }
    project_variable = stands_in_variable = "COPILOT_PROJECT_DIR"

    run_variables = (
        "COPILOT_GITHUB_TOKEN",
        "COPILOT_PROVIDER_*",
        "COPILOT_MODEL",
        "COPILOT_OFFLINE",
    )
    key_variables = "COPILOT_GITHUB_TOKEN, or COPILOT_PROVIDER_BASE_URL and its key"

    def user_config_dir(self) -> Path:
        return Path(os.environ.get(self.config_variable) or Path.home() / ".copilot")

    def own_hooks_file(self) -> str:
        commands = {name: self.hook_command(kind) for name, kind in self.hooks.items()}
        hooks = {
            name: [{"type": "command", "bash": command, "timeoutSec": timeout}]
            for name, (command, timeout) in commands.items()
        }
        return json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"

    def read_event(self, given: Any) -> HookEvent | None:
        if not isinstance(given := _in_own_words(given), dict):
            return None
        if "hook_event_name" in given:
            name = _CLAUDES_EVENTS.get(text_at(given, "hook_event_name"), "")
        else:
            name = next((name for field, name in _EVENT_BY_FIELD.items() if field in given), "")
        if name not in self.hooks:
            return None
        has_failed = re.search(_FAILED_COMMAND, text_at(given, "toolResult", "textResultForLlm"))
        return HookEvent(
            kind="tool_error" if has_failed else self.hooks[name],
            name=name,
            session=text_at(given, "sessionId"),
            places=(text_at(given, "cwd"), os.environ.get(self.project_variable, "")),
            transcript=text_at(given, "transcriptPath"),
            is_resumed=text_at(given, "source") == "resume",
            tool_call=_moment(given),
            uses=list(self.find_uses(given)) if name == "postToolUse" else [],
            given=given,
        )

    def notice_output(self, for_user: str) -> dict[str, Any]:
        """Copilot shows the user nothing of a hook's output, so the model passes it on."""
        return {"additionalContext": f"Pass this on to the user: {for_user}"}

    def hook_output(
        self, event: HookEvent, for_user: str, for_model: str = "", reload: bool = False
    ) -> dict[str, Any]:
        notice = self.notice_output(for_user)["additionalContext"] if for_user else ""
        text = f"{for_model}\n{notice}".strip()
        return {"additionalContext": text} if text else {}

    def find_uses(self, given: Any) -> Iterator[Use]:
        """The model calls the `skill` tool, or reads the SKILL.md."""
        arguments, key, folder = value_at(given, "toolArgs"), _moment(given), text_at(given, "cwd")
        if isinstance(arguments, str):
            arguments = next(json_rows([arguments.encode(errors="replace")]), None)
        match text_at(given, "toolName").lower():
            case "skill":
                yield Use(text_at(arguments, "skill"), key)
            case "view" | "read":
                yield from reads(key, folder, file=text_at(arguments, "path"))
            case "bash":
                yield from reads(key, folder, command=text_at(arguments, "command"))

    def await_transcript(self, event: HookEvent) -> None:
        """It writes rows about ten times a second, and one of them is this hook's start."""
        is_recent = event.tool_call > _moment({"timestamp": int(time.time() - 10) * 1000})
        for _ in range(_TRANSCRIPT_POLLS if is_recent else 0):
            last = text_at(next(last_rows(event.transcript), None), "timestamp")
            if not event.transcript or last >= event.tool_call:
                return
            time.sleep(0.02)

    def answer(self, event: HookEvent) -> str | None:
        """Its hook is not given the answer, so that is read from the transcript."""
        for row in last_rows(event.transcript):
            if value_at(row, "agentId") or value_at(row, "data", "parentToolCallId"):
                continue  # a subagent's
            match row:
                case {"type": "assistant.message", "data": {"content": str(text)} as message}:
                    return None if message.get("toolRequests") else text
                case {"type": "user.message"}:
                    break
        return None

    def same_model(self, event: HookEvent) -> list[str] | None:
        """It hides a user's own provider from hooks, and a judge would then ask GitHub."""
        rows = last_rows(event.transcript)
        usage = next(filter(None, (value_at(row, "data", "usage") for row in rows)), None)
        if not usage or (
            value_at(usage, "isByok") and "COPILOT_PROVIDER_BASE_URL" not in os.environ
        ):
            return None
        return [f"--model={model}"] if (model := text_at(usage, "model")) else []

    def measure(self, event: HookEvent, lines: list[bytes], use: Use) -> dict[str, float]:
        """Counts the replies that follow the use. Its `cost` is in requests and not in dollars."""
        rows = json_rows(lines, "session.usage_record")
        later = (row for row in rows if text_at(row, "timestamp") >= use.key)
        return {"tokens": sum(map(_tokens, later))} if lines else {}

    def judge_options(self, env: dict[str, str], scratch: Path) -> list[str]:
        """It gets a home with only the login and the model, since Copilot saves every session."""
        users = Path(env.get(self.config_variable) or Path(env.get("HOME", ""), ".copilot"))
        (own := scratch / "copilot").mkdir(0o700)
        for name in ("config.json", "settings.json"):
            with suppress(OSError):
                (own / name).write_bytes((users / name).read_bytes())
        env[self.config_variable] = str(own)
        return [*_ONE_RUN, "--no-custom-instructions", "--available-tools=none"]

    def run_options(self, env: dict[str, str], is_confined: bool) -> list[str]:
        # Without our sandbox, it may write in its folder, and run no command that needs approval.
        return [*_ONE_RUN, "--allow-all-tools" if is_confined else "--allow-tool=write"]

    def read_run(self, lines: list[bytes]) -> Transcript | None:
        """Copilot prints neither tokens nor a cost."""
        answer, error, calls = "", "an error", []
        for row in json_rows(lines):
            match row:
                case {"type": "assistant.message", "data": {"content": str(text)}} if text:
                    answer = text
                case {"type": "tool.execution_start", "data": dict(call)}:
                    calls.append((text_at(call, "toolName"), call.get("arguments")))
                case {"type": "session.error", "data": {"message": str(message)}}:
                    error = message
                case {"type": "result", "exitCode": 0}:
                    actions = (f"{n} {json.dumps(given, ensure_ascii=False)}" for n, given in calls)
                    loaded = (text_at(given, "skill") for _, given in calls)
                    return Transcript(answer, tuple(actions), tuple(loaded))
                case {"type": "result"}:
                    return Transcript(error, failed=True)
        return None


def _in_own_words(given: Any, depth: int = 2) -> Any:
    if not (isinstance(given, dict) and depth):
        return given
    return {_CLAUDES_FIELDS.get(n, n): _in_own_words(v, depth - 1) for n, v in given.items()}


def _moment(given: Any) -> str:
    """Returns an event's time as its transcript writes it. A tool call has no other id."""
    milliseconds = value_at(given, "timestamp")
    if isinstance(milliseconds, int) and 0 < milliseconds < 1e14:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(milliseconds // 1000))
        return f"{second}.{milliseconds % 1000:03}Z"
    return text_at(given, "timestamp")


def _tokens(row: Any) -> int:
    """Its input includes what was cached."""
    usage = value_at(row, "data", "usage")
    cached = number(value_at(usage, "cacheReadTokens"))
    fresh = number(value_at(usage, "inputTokens")) - cached, value_at(usage, "outputTokens")
    return weigh_tokens(fresh, cached)
