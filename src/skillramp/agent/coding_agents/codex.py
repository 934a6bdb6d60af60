"""Codex."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import (
    CodingAgent,
    EventKind,
    Transcript,
    Use,
    json_rows,
    text_at,
    value_at,
)

_MENTION = r"(?<![\w$])\$([a-z0-9-]{1,64})(?!\w)"
_READER = r"\b(?:cat|sed|head|tail|nl|awk|less|more|bat|rg|grep)\s"
_SKILL_FILE = r"\.\w+/skills/([a-z0-9-]{1,64})(?:/SKILL\.md|/?['\"]? *(?:&&|;) .{0,80} SKILL\.md)"


class Codex(CodingAgent):
    name = "codex"
    title = "Codex"

    config_dir = ".codex"
    config_variable = "CODEX_HOME"
    settings_file = "hooks.json"
    skills_dir = ".agents/skills"
    next_step = (
        "Codex runs new hooks only once you trust them: start it, and review them in /hooks."
    )

    hooks: Mapping[str, EventKind] = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PostToolUse": "use",
        "Stop": "turn_end",
        "SessionEnd": "session_end",
    }
    matchers: Mapping[str, str] = {"PostToolUse": "Bash"}

    mcp_client = "codex-mcp-client"
    mcp_session_key = "threadId"

    run_variables = ("OPENAI_*", "CODEX_API_KEY")
    key_variables = "OPENAI_API_KEY"

    def find_uses(self, given: Any) -> Iterator[Use]:
        """The model uses a skill by reading its SKILL.md, and a person by typing `$name`.

        One turn often does both, or reads the file in pieces, so a turn is one use.
        """
        names, command = [], text_at(given, "tool_input", "command")
        match given:
            case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
                names = re.findall(_MENTION, prompt)
            case {"hook_event_name": "PostToolUse", "tool_name": "Bash"} if "SKILL.md" in command:
                names = re.findall(_SKILL_FILE, command) if re.search(_READER, command) else []
        for name in dict.fromkeys(names):
            yield Use(name, text_at(given, "turn_id") or text_at(given, "tool_use_id"))

    def count_tokens(self, lines: list[bytes], use: Use) -> int:
        """Codex does not say which skill a reply served, so this counts the whole turn."""
        turn = dropwhile(lambda line: use.key.encode(errors="replace") not in line, lines)
        infos = (value_at(row, "payload", "info") for row in json_rows(turn, "token_count"))
        # A count can be written twice, and is then told by its unchanged running total.
        by_total = {str(value_at(info, "total_token_usage")): info for info in infos}
        counts = (value_at(info, "last_token_usage", "total_tokens") for info in by_total.values())
        return sum(count for count in counts if isinstance(count, int))

    def prepare_run(self, env: dict[str, str], is_judge: bool, is_confined: bool) -> list[str]:
        home = Path(env["HOME"])
        # Codex runs commands in a login shell, and the system's profile may reset PATH.
        (home / ".profile").write_text(f"export PATH={shlex.quote(env['PATH'])}\n")
        (home / self.config_dir).mkdir()
        users = Path(os.environ.get(self.config_variable) or Path.home() / self.config_dir)
        if (config := users / "config.toml").is_file():  # it names the model
            (home / self.config_dir / config.name).write_bytes(config.read_bytes())
        if "OPENAI_API_KEY" in env:
            env.setdefault("CODEX_API_KEY", env["OPENAI_API_KEY"])  # `codex exec` reads only this
        # Codex's own sandbox cannot start inside ours, so one of the two confines its commands.
        mode = "danger-full-access" if is_confined else "workspace-write"
        options = ["exec", "--json", "--skip-git-repo-check", "--ephemeral"]
        return [*options, "--sandbox", "read-only" if is_judge else mode]

    def read_run(self, lines: list[bytes]) -> Transcript | None:
        """Codex gives no cost."""
        answer, actions = "", []
        for row in json_rows(lines):
            match row:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(t)}}:
                    answer = t
                case {"type": "item.completed", "item": {"command": str(command)}}:
                    actions.append(command)
                case {"type": "item.completed", "item": {"changes": list(changes)}}:
                    actions += [f"{change['kind']} {change['path']}" for change in changes]
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    return Transcript(message, failed=True)
                case {"type": "turn.completed", "usage": dict(usage)}:
                    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
                    return Transcript(answer, tuple(actions), tokens=tokens)
        return None
