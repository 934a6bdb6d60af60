"""Codex."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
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
    number,
    reads,
    text_at,
    value_at,
    weigh_tokens,
)

_MENTION = r"(?<![\w$])\$([a-z0-9-]{1,64})(?!\w)"
_ONE_RUN = ("exec", "--json", "--skip-git-repo-check", "--ephemeral")
_FIRST_ROW_BYTES = 1 << 20
_MODEL_KEYS = ("model", "model_provider", "model_reasoning_effort", "openai_base_url")
_NOTHING_ELSE = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "features": {"plugins": False, "apps": False},
}
_FEATURES_OF_TOOLS = (
    *("hooks", "shell_tool", "unified_exec", "view_image", "multi_agent", "apps", "plugins"),
    *("image_generation", "browser_use", "computer_use", "goals", "sleep_tool", "memories"),
)
_NO_TOOLS: dict[str, Any] = {
    "notify": [],
    "web_search": "disabled",
    "features": dict.fromkeys(_FEATURES_OF_TOOLS, False),
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "skills": {"include_instructions": False},
}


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
        """The model uses a skill by reading its SKILL.md, and a person by typing `$name`."""
        turn = text_at(given, "turn_id") or text_at(given, "tool_use_id")
        match given:
            case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
                for name in dict.fromkeys(re.findall(_MENTION, prompt)):
                    yield Use(name, turn, "name")
            case {"hook_event_name": "PostToolUse", "tool_name": "Bash"}:
                command = text_at(given, "tool_input", "command")
                yield from reads(turn, text_at(given, "cwd"), command=command)

    def measure(self, event: HookEvent, lines: list[bytes], use: Use) -> dict[str, float]:
        """Codex does not say which skill a reply served, so this counts the whole turn."""
        turn = dropwhile(lambda line: use.key.encode(errors="replace") not in line, lines)
        infos = (value_at(row, "payload", "info") for row in json_rows(turn, "token_count"))
        # A count can be written twice, and is then told by its unchanged running total.
        by_total = {str(value_at(info, "total_token_usage")): info for info in infos}
        usages = (value_at(info, "last_token_usage") for info in by_total.values())
        return {"tokens": sum(map(_tokens, usages))} if lines else {}

    def same_model(self, event: HookEvent) -> list[str] | None:
        """The transcript's first row names the session's provider."""
        first = None
        with suppress(OSError, ValueError):
            if Path(event.transcript).is_file():
                with Path(event.transcript).open("rb") as file:
                    first = next(json_rows([file.readline(_FIRST_ROW_BYTES)]), None)
        model, provider = text_at(event.given, "model"), text_at(first, "payload", "model_provider")
        options = ["-c", *_as_toml({"model_provider": provider})] if provider else []
        return options + [f"--model={model}"] * bool(model)

    def model_settings(self) -> dict[str, Any]:
        config = _read_config(self.user_config_dir())
        config |= value_at(config, "profiles", text_at(config, "profile")) or {}
        found = {name: config[name] for name in _MODEL_KEYS if name in config}
        name = text_at(config, "model_provider")
        if provider := value_at(config, "model_providers", name):
            found["model_providers"] = {name: provider}
        return found

    def fill_home(self, env: dict[str, str]) -> None:
        home = Path(env["HOME"])
        # Codex runs commands in a login shell, and the system's profile may reset PATH.
        (home / ".profile").write_text(f"export PATH={shlex.quote(env['PATH'])}\n")
        (home / self.config_dir).mkdir()
        lines = _as_toml(self.model_settings() | _NOTHING_ELSE)
        (home / self.config_dir / "config.toml").write_text("\n".join(lines), "utf-8")
        if "OPENAI_API_KEY" in env:
            env.setdefault("CODEX_API_KEY", env["OPENAI_API_KEY"])  # `codex exec` reads only this

    def run_options(self, env: dict[str, str], is_confined: bool) -> list[str]:
        # Codex's own sandbox cannot start inside ours, so one of the two confines its commands.
        return [*_ONE_RUN, "--sandbox", "danger-full-access" if is_confined else "workspace-write"]

    def judge_options(self, env: dict[str, str], scratch: Path) -> list[str]:
        """Its login works only beside the user's settings, so each tool in those is turned off."""
        folder = Path(env.get(self.config_variable) or Path(env.get("HOME", ""), self.config_dir))
        servers = _read_config(folder).get("mcp_servers", ())
        overrides = _NO_TOOLS | {"mcp_servers": {name: {"enabled": False} for name in servers}}
        words = (word for line in _as_toml(overrides) for word in ("-c", line))
        return [*_ONE_RUN, "--sandbox", "read-only", *words]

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
                    return Transcript(answer, tuple(actions), tokens=_tokens(usage))
        return None


def _read_config(folder: Path) -> dict[str, Any]:
    import tomllib

    from skillramp.core.errors import SkillrampError

    try:
        return tomllib.loads((folder / "config.toml").read_text("utf-8-sig"))
    except OSError:
        return {}
    except ValueError as error:
        raise SkillrampError(f"{folder / 'config.toml'} is not TOML: {error}") from None


def _as_toml(settings: Mapping[str, Any]) -> list[str]:
    """Returns a line for each setting. Apart from a table, JSON's values are TOML's too."""

    def value(given: Any) -> str:
        if isinstance(given, dict):
            return "{" + ", ".join(f"{value(n)}={value(each)}" for n, each in given.items()) + "}"
        if isinstance(given, list):
            return f"[{', '.join(map(value, given))}]"
        return json.dumps(given, ensure_ascii=False, default=str)

    return [f"{name}={value(each)}" for name, each in settings.items()]


def _tokens(usage: Any) -> int:
    """Its input includes what was cached."""
    cached = number(value_at(usage, "cached_input_tokens"))
    fresh = number(value_at(usage, "input_tokens")) - cached, value_at(usage, "output_tokens")
    return weigh_tokens(fresh, cached)
