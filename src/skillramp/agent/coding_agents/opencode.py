"""OpenCode. It has no hooks, so a plugin, opencode.js, gives its events the shared format."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import (
    NOT_INSTALLED,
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


class OpenCode(CodingAgent):
    name = "opencode"
    title = "OpenCode"

    config_dir = ".opencode"
    config_variable = "OPENCODE_CONFIG_DIR"
    settings_file = "plugins/skillramp.js"
    skills_dir = ".agents/skills"
    other_skills_dirs = (".claude/skills",)
    next_step = "Restart it to use it."

    hooks: Mapping[str, EventKind] = {
        "session.created": "start",
        "chat.message": "prompt",
        "tool.execute.after": "use",
        "tool.error": "tool_error",
        "session.idle": "turn_end",
        "dispose": "session_end",
    }

    run_variables = (
        *("OPENCODE_API_KEY", "OPENCODE_DISABLE_*", "npm_config_offline"),
        *("ANTHROPIC_*", "OPENAI_*", "OPENROUTER_API_KEY"),
    )
    key_variables = "ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY or OPENCODE_API_KEY"

    def user_config_dir(self) -> Path:
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return Path(os.environ.get(self.config_variable) or settings / self.name)

    def own_hooks_file(self) -> str:
        plugin = Path(__file__).with_suffix(".js").read_text()
        return f"{plugin}\nconst NOT_INSTALLED =\n  {json.dumps(NOT_INSTALLED)}\n"

    def is_midway(self, given: Any) -> bool:
        """A turn that was interrupted, or that ended in an error, has no answer either."""
        return bool(value_at(given, "is_unfinished"))

    def same_model(self, event: HookEvent) -> list[str] | None:
        return [f"--model={model}"] if (model := text_at(event.given, "model")) else []

    def find_uses(self, given: Any) -> Iterator[Use]:
        """The model calls the `skill` tool or reads the SKILL.md, and a person types `/name`."""
        call, folder = text_at(given, "tool_use_id"), text_at(given, "cwd")
        match given:
            case {"command_name": str(name)}:
                # A command has the text that its skill had when OpenCode started.
                age = number(value_at(given, "loaded_s_ago")) + 1
                yield Use(name, "", "name", text_age_s=age)
            case {"hook_event_name": "tool.execute.after", "tool_name": "skill"}:
                yield Use(text_at(given, "tool_input", "name"), call)
            case {"hook_event_name": "tool.execute.after", "tool_name": "read"}:
                yield from reads(call, folder, file=text_at(given, "tool_input", "filePath"))
            case {"hook_event_name": "tool.execute.after", "tool_name": "bash"}:
                folder = str(Path(folder, text_at(given, "tool_input", "workdir")))
                yield from reads(call, folder, command=text_at(given, "tool_input", "command"))

    def measure(self, event: HookEvent, lines: list[bytes], use: Use) -> dict[str, float]:
        """OpenCode does not say which skill a reply served, so this counts the whole turn."""
        if not isinstance(replies := value_at(event.given, "replies"), list):
            return {}
        return {"tokens": sum(map(_tokens, replies)), "cost_usd": _cost(replies)}

    def model_settings(self) -> dict[str, Any]:
        config: dict[str, Any] = {}
        for name in ("opencode.json", "opencode.jsonc"):
            with suppress(OSError, ValueError):
                users = json.loads((self.user_config_dir() / name).read_bytes())
                config |= {key: users[key] for key in ("model", "provider") if key in users}
        if chosen := text_at(config, "model").partition("/")[0]:
            provider = value_at(config, "provider", chosen)
            config["provider"] = {chosen: provider} if provider else {}
        return config

    def fill_home(self, env: dict[str, str]) -> None:
        (folder := Path(env["HOME"], ".config", self.name)).mkdir(parents=True)
        config = json.dumps(self.model_settings(), ensure_ascii=False)
        (folder / "opencode.json").write_text(config, "utf-8")

    def run_options(self, env: dict[str, str], is_confined: bool) -> list[str]:
        # OpenCode has no sandbox, so without ours it runs no command.
        limited = {} if is_confined else {"bash": "deny", "external_directory": "deny"}
        return _one_run(env, {"permission": {"*": "allow"} | limited})

    def judge_options(self, env: dict[str, str], scratch: Path) -> list[str]:
        # An agent's own permissions come after the user's, so none of those can allow a tool.
        judge = {"mode": "primary", "permission": {"*": "deny"}}
        env["OPENCODE_DB"] = str(scratch / "opencode.db")
        options = _one_run(env, {"agent": {"skillramp-judge": judge}, "share": "disabled"})
        return [*options, "--pure", "--agent", "skillramp-judge", "--title", "A grade"]

    def read_run(self, lines: list[bytes]) -> Transcript | None:
        answer, calls, steps = "", [], []
        for row in json_rows(lines):
            match row:
                case {"type": "text", "part": {"text": str(text)}}:
                    answer = text
                case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                    calls.append((tool, state.get("input")))
                case {"type": "step_finish", "part": dict(step)}:
                    steps.append(step)
                case {"type": "error", "error": error}:
                    why = text_at(error, "data", "message") or text_at(error, "name")
                    return Transcript(why or "an error", failed=True)
        if not steps:
            return None
        actions = tuple(f"{tool} {json.dumps(given, ensure_ascii=False)}" for tool, given in calls)
        loaded = tuple(text_at(given, "name") for tool, given in calls if tool == "skill")
        return Transcript(answer, actions, loaded, sum(map(_tokens, steps)), _cost(steps))


def _one_run(env: dict[str, str], config: dict[str, Any]) -> list[str]:
    env |= {"OPENCODE_DISABLE_AUTOUPDATE": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    return ["run", "--format", "json"]


def _tokens(reply: Any) -> int:
    counts = value_at(reply, "tokens")
    fresh = [value_at(counts, name) for name in ("input", "output", "reasoning")]
    written, read = (value_at(counts, "cache", name) for name in ("write", "read"))
    return weigh_tokens([*fresh, written], read)


def _cost(replies: list[Any]) -> float:
    return round(sum(number(value_at(reply, "cost")) for reply in replies), 8)
