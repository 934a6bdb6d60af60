"""Claude Code."""

import json
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import (
    CodingAgent,
    EventKind,
    HookEvent,
    Transcript,
    Use,
    json_rows,
    reads,
    text_at,
    value_at,
    weigh_tokens,
)

_FRESH_TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens")
_RELOADS_WITHIN_S = 10
_ONE_RUN = ("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence")


class ClaudeCode(CodingAgent):
    name = "claude"
    title = "Claude Code"

    config_dir = ".claude"
    config_variable = "CLAUDE_CONFIG_DIR"
    settings_file = "settings.json"
    skills_dir = ".claude/skills"
    prefers_user_skills = True
    needs_user_hooks = True
    next_step = "Start a new session to use it."

    hooks: Mapping[str, EventKind] = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "UserPromptExpansion": "use",
        "PostToolUse": "use",
        "PostToolUseFailure": "tool_error",
        "Stop": "turn_end",
        "SessionEnd": "session_end",
    }
    # Copilot runs these hooks too, and its tool is `skill`.
    matchers: Mapping[str, str] = {"PostToolUse": "Skill|skill|Read|Bash"}
    counts_turns = False
    project_variable = "CLAUDE_PROJECT_DIR"
    reload_output: Mapping[str, Any] = {"reloadSkills": True}

    mcp_client = "claude-code"
    mcp_session_variable = "CLAUDE_CODE_SESSION_ID"

    run_variables = ("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*")
    key_variables = "ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`"

    def read_event(self, given: Any) -> HookEvent | None:
        """A tool call that the user interrupted is announced as a failure, and is none."""
        return None if value_at(given, "is_interrupt") else super().read_event(given)

    def is_midway(self, given: Any) -> bool:
        """It stops while a subagent works, and the subagent's result then comes as a prompt."""
        tasks = found if isinstance(found := value_at(given, "background_tasks"), list) else []
        kinds = ((text_at(each, "type"), text_at(each, "status")) for each in tasks)
        is_woken = text_at(given, "prompt").startswith("<task-notification>")
        return is_woken or ("subagent", "running") in kinds

    def find_uses(self, given: Any) -> Iterator[Use]:
        """The model calls the `Skill` tool or reads the SKILL.md, and a person types `/name`."""
        call, folder = text_at(given, "tool_use_id"), text_at(given, "cwd")
        match given:
            case {"hook_event_name": "UserPromptExpansion"}:
                # `claude -p /name` looks the skill up before the start's hook has finished.
                name, prompt = text_at(given, "command_name"), text_at(given, "prompt_id")
                yield Use(name, prompt, "name", text_age_s=_RELOADS_WITHIN_S)
            case {"hook_event_name": "PostToolUse", "tool_name": "Skill"}:
                name = text_at(given, "tool_input", "skill").strip().removeprefix("/")
                yield Use(name, call, text_age_s=_RELOADS_WITHIN_S)
            case {"hook_event_name": "PostToolUse", "tool_name": "Read"}:
                yield from reads(call, folder, file=text_at(given, "tool_input", "file_path"))
            case {"hook_event_name": "PostToolUse", "tool_name": "Bash"}:
                yield from reads(call, folder, command=text_at(given, "tool_input", "command"))

    def measure(self, event: HookEvent, lines: list[bytes], use: Use) -> dict[str, float]:
        """Claude Code gives a cost only for a whole session, which says nothing about one skill."""
        if use.how == "read":  # It attributes no reply to a file, so all that follow count.
            key = use.key.encode(errors="replace")
            replies = list(json_rows(dropwhile(lambda line: key not in line, lines), '"usage"'))
            replies = [row for row in replies if _reply_id(row) != _reply_id(replies[0])]
        else:
            rows = json_rows(lines, "attributionSkill")
            replies = [row for row in rows if text_at(row, "attributionSkill") == use.folder]
        # A reply takes one row for each of its blocks, and every row repeats the reply's usage.
        usages = {
            _reply_id(row) or index: value_at(row, "message", "usage")
            for index, row in enumerate(replies)
        }
        return {"tokens": sum(map(_tokens, usages.values()))} if lines else {}

    def judge_options(self, env: dict[str, str], scratch: Path) -> list[str]:
        env.pop("CLAUDECODE", None)  # With it, some versions refuse to start inside a session.
        options = [*_ONE_RUN, "--strict-mcp-config", "--disable-slash-commands"]
        return [*options, "--settings", json.dumps({"disableAllHooks": True}), "--tools", ""]

    def run_options(self, env: dict[str, str], is_confined: bool) -> list[str]:
        options = [*_ONE_RUN, "--permission-mode", "acceptEdits", "--permission-prompts", "none"]
        if is_confined:
            return [*options, "--allowedTools", "Skill,Bash"]
        # Without our sandbox, it may run only the commands that its own can confine.
        settings = {"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}}
        return [*options, "--allowedTools", "Skill", "--settings", json.dumps(settings)]

    def read_run(self, lines: list[bytes]) -> Transcript | None:
        """Subagents work in the background, so there can be several results. The last counts."""
        calls, results = [], []
        for row in json_rows(lines):
            match row:
                case {"type": "assistant", "message": {"content": list(blocks)}}:
                    calls += [block for block in blocks if block.get("type") == "tool_use"]
                case {"type": "result"}:
                    results.append(row)
        match results:
            case [*_, {"is_error": True} as last]:
                return Transcript(
                    last.get("result") or last.get("subtype", "an error"), failed=True
                )
            case [*_, {"result": str(answer), "usage": dict()} as last]:
                actions = tuple(
                    f"{call['name']} {json.dumps(call['input'], ensure_ascii=False)}"
                    for call in calls
                )
                loaded = tuple(text_at(call, "input", "skill") for call in calls)
                return Transcript(
                    answer, actions, loaded, _run_tokens(results), last.get("total_cost_usd")
                )
        return None


def _run_tokens(results: list[Any]) -> int:
    """A result's `usage` is of its own turn. `modelUsage` is of the whole run, with subagents."""
    if not (by_model := results[-1].get("modelUsage")):
        return sum(_tokens(each.get("usage")) for each in results)
    fresh = ("inputTokens", "outputTokens", "cacheCreationInputTokens")
    return sum(
        weigh_tokens((value_at(each, n) for n in fresh), value_at(each, "cacheReadInputTokens"))
        for each in by_model.values()
    )


def _reply_id(row: Any) -> str:
    return text_at(row, "message", "id")


def _tokens(usage: Any) -> int:
    fresh = (value_at(usage, name) for name in _FRESH_TOKENS)
    return weigh_tokens(fresh, value_at(usage, "cache_read_input_tokens"))
