"""What describes a coding agent, and the neutral terms in which it speaks to hooks and evals."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skillramp.agent.coding_agents.shell import skill_files_read

EventKind = Literal["start", "prompt", "use", "tool_error", "turn_end", "session_end"]

# Providers charge about a tenth for a token that they read from their cache.
_CACHED_WEIGHT = 0.1
_TRANSCRIPT_END_BYTES = 1 << 20
_TIMEOUT_S = {"start": 20, "prompt": 20, "session_end": 3}
NOT_INSTALLED = (
    "skillramp is not installed, or is too old, so the skills that it manages here are missing. "
    "Install it, then run: skillramp login URL"
)


class Use(NamedTuple):
    folder: str  # the name of the skill's folder
    key: str  # the agent's id for the tool call or the turn; one key is one use
    how: Literal["tool", "name", "read"] = "tool"  # by a tool for skills, by a person, or as a file
    path: Path | None = None  # the folder, if the agent tells which of that name it read
    text_age_s: float = 0  # the agent may have given the model a copy that is this old


class HookEvent(NamedTuple):
    kind: EventKind
    name: str  # the agent's own word for it
    session: str
    places: tuple[str, ...]  # the folders around which to look for the project, best first
    transcript: str
    is_resumed: bool
    tool_call: str  # its id
    uses: list[Use]  # a prompt can have some too
    given: Any  # the agent's whole input
    # The agent has paused or woken by itself, and its answer to the user's prompt is still to come.
    is_midway: bool = False


class Transcript(NamedTuple):
    """What happened when an agent ran once."""

    answer: str
    actions: tuple[str, ...] | None = None  # its tool calls; None if the agent does not tell
    loaded: tuple[str, ...] = ()  # the skills that it loaded with a tool made for that
    tokens: int | None = None
    cost_usd: float | None = None
    failed: bool = False  # `answer` then says why

    def used(self, folder: str) -> bool | None:
        """Returns whether the agent loaded the skill in this folder, or None if it is unknown."""
        if self.actions is None:
            return None
        signs = (f"skills/{folder}/", f"skills/{folder} ")
        return folder in self.loaded or any(s in action for action in self.actions for s in signs)


class CodingAgent(ABC):
    """Everything that differs between coding agents.

    The methods for settings, and for a hook's input and output, speak the format that several
    agents share. An agent with another format overrides them.
    """

    name: str  # also that of its program
    title: str

    config_dir: str  # in a project, and unless `user_config_dir` differs, in the user's home
    config_variable: str  # moves the one in the user's home
    settings_file: str  # in `config_dir`
    skills_dir: str  # where its followed skills go
    other_skills_dirs: tuple[str, ...] = ()  # those of other agents that it reads too
    needs_user_hooks = False  # as it skips a project's hooks when it starts in a subfolder
    prefers_user_skills = False  # over a project's skill of the same name
    next_step: str  # what the user must do after connecting

    hooks: Mapping[str, EventKind]  # the events to register, by the agent's own words
    matchers: Mapping[str, str] = {}  # the tools to which an event is limited
    counts_turns = True  # a turn is one use of a skill at most
    stands_in_variable = ""  # is set when it runs another agent's hooks as its own
    project_variable = ""  # tells a hook the project, wherever the agent has moved since
    reload_output: Mapping[str, Any] = {}  # makes it read the skill folders again at a start

    mcp_client = ""  # its name as an MCP host, if its model gets the attachments of a result
    mcp_session_key = ""  # holds its conversation's id in the `_meta` of an MCP call
    mcp_session_variable = ""  # holds that id for an MCP server that it starts

    run_variables: tuple[str, ...]  # patterns for those that it needs to reach its model
    key_variables: str  # tells a user which of them to set

    @abstractmethod
    def find_uses(self, given: Any) -> Iterable[Use]:
        """Returns the uses of skills that a hook's input shows."""

    @abstractmethod
    def measure(self, event: HookEvent, lines: list[bytes], use: Use) -> dict[str, float]:
        """Returns the `tokens` that a use took, and its `cost_usd` if the agent tells.

        `event` ends the turn, and `lines` are those of the transcript that were not measured yet.
        What the agent does not tell is left out, since it is not zero.
        """

    @abstractmethod
    def run_options(self, env: dict[str, str], is_confined: bool) -> list[str]:
        """Returns the options for an eval's run on the prompt in stdin, and completes `env`.

        `is_confined` says that the run is in our sandbox.
        """

    @abstractmethod
    def judge_options(self, env: dict[str, str], scratch: Path) -> list[str]:
        """Does the same for a run with no tools, which leaves no session for its user to resume.

        `env` may lead to the user's own home, with their login. `scratch` is the run's folder.
        """

    @abstractmethod
    def read_run(self, lines: list[bytes]) -> Transcript | None:
        """Reads what such a run printed. Returns None if it has no result."""

    def model_settings(self) -> dict[str, Any]:
        """Returns the user's choice of a model and its provider, and no other setting."""
        return {}

    def fill_home(self, env: dict[str, str]) -> None:  # noqa: B027
        """Puts what an eval's run needs, such as `model_settings`, in its empty home."""

    def user_config_dir(self) -> Path:
        return Path(os.environ.get(self.config_variable) or Path.home() / self.config_dir)

    def read_event(self, given: Any) -> HookEvent | None:
        """Returns what a hook's input says, or None if it is nothing that skillramp acts on."""
        name = text_at(given, "hook_event_name")
        if name not in self.hooks:
            return None
        return HookEvent(
            kind=self.hooks[name],
            name=name,
            session=text_at(given, "session_id"),
            places=(os.environ.get(self.project_variable, ""), text_at(given, "cwd")),
            transcript=text_at(given, "transcript_path"),
            is_resumed=text_at(given, "source") in ("resume", "fork", "compact"),
            tool_call=text_at(given, "tool_use_id"),
            uses=list(self.find_uses(given)),
            given=given,
            is_midway=self.is_midway(given),
        )

    def same_model(self, event: HookEvent) -> list[str] | None:
        """Returns the options that give a judge this turn's provider, or None if none can.

        A session may have a local model for a reason, and its text must not go to another.
        """
        return []

    def is_midway(self, given: Any) -> bool:
        return False

    def await_transcript(self, event: HookEvent) -> None:  # noqa: B027
        """Returns once the transcript has the whole turn that `event` ends."""

    def answer(self, event: HookEvent) -> str | None:
        """Returns the last message of the turn that `event` ends, or None if it does not tell."""
        answer = value_at(event.given, "last_assistant_message")
        return answer if isinstance(answer, str) else None

    def hook_output(
        self, event: HookEvent, for_user: str, for_model: str = "", reload: bool = False
    ) -> dict[str, Any]:
        """Returns the JSON that passes on these texts, and has the skill folders read again."""
        output = self.notice_output(for_user) if for_user else {}
        specific = dict(self.reload_output) if reload else {}
        if for_model:
            specific["additionalContext"] = for_model
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": event.name, **specific}
        return output

    def own_hooks_file(self) -> str | None:
        """Returns the text of `settings_file`, or None if that holds the user's settings too."""
        return None

    def hook_command(self, kind: EventKind, advises: bool = True) -> tuple[str, int]:
        """Returns a shell command and its timeout in seconds."""
        # The command succeeds even without skillramp, as exit code 2 would block the agent.
        advice = f"echo '{json.dumps(self.notice_output(NOT_INSTALLED))}'"
        otherwise = advice if kind == "start" and advises else "true"
        return f"skillramp hook {self.name} 2>/dev/null || {otherwise}", _TIMEOUT_S.get(kind, 10)

    def notice_output(self, for_user: str) -> dict[str, Any]:
        return {"systemMessage": for_user}

    def can_hold_hooks(self, settings: Any) -> bool:
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        return isinstance(hooks, dict) and all(
            isinstance(hooks.get(name, []), list) for name in self.hooks
        )

    def add_hooks(self, settings: dict[str, Any], advises: bool) -> None:
        """With `advises`, a session's start says so if skillramp is missing."""
        for name, kind in self.hooks.items():
            groups = settings.setdefault("hooks", {}).setdefault(name, [])
            matcher = {"matcher": self.matchers[name]} if name in self.matchers else {}
            for group in groups:
                if (ours := _our_handlers(group)) and ours == group["hooks"]:
                    group |= matcher  # an earlier release may have asked for fewer tools
            if not any(map(_our_handlers, groups)):
                command, timeout = self.hook_command(kind, advises)
                handler = {"type": "command", "command": command, "timeout": timeout}
                groups.append(matcher | {"hooks": [handler]})

    def remove_hooks(self, settings: dict[str, Any]) -> None:
        """Removes our handlers, and each list or mapping that held nothing else."""
        hooks = settings.get("hooks", {})
        for name, groups in list(hooks.items()):
            for group in list(groups) if isinstance(groups, list) else ():
                for handler in _our_handlers(group):
                    group["hooks"].remove(handler)
                    if not group["hooks"]:
                        groups.remove(group)
                    if not groups:
                        del hooks[name]
                    if not hooks:
                        del settings["hooks"]


def _our_handlers(group: Any) -> list[Any]:
    handlers = found if isinstance(found := value_at(group, "hooks"), list) else []
    return [
        each for each in handlers if re.search(r"\bskillramp hook \w", text_at(each, "command"))
    ]


def reads(key: str, folder: str, *, command: str = "", file: str = "") -> list[Use]:
    """Returns a use for each SKILL.md that a shell command, or a tool for files, has read."""
    files = [Path(folder, file)] if file.endswith("SKILL.md") and "\0" not in file else []
    found = (each for each in files or skill_files_read(command, folder) if each.name == "SKILL.md")
    return [Use(each.parent.name, key, "read", each.parent) for each in found]


def last_rows(transcript: str) -> Iterator[Any]:
    """Yields the rows at the end of a transcript, latest first."""
    lines = []
    with suppress(OSError, ValueError):
        if Path(transcript).is_file():
            with Path(transcript).open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TRANSCRIPT_END_BYTES, 0))
                lines = file.read(_TRANSCRIPT_END_BYTES).splitlines()
    return json_rows(reversed(lines))


def weigh_tokens(fresh: Iterable[Any], cached: Any) -> int:
    """Adds up counts so that the sum follows the cost. `fresh` are all but reads of the cache."""
    return round(sum(map(number, fresh)) + _CACHED_WEIGHT * number(cached))


def number(value: Any) -> float:
    """Returns a count or a price from the agent's JSON, or 0 if it is none."""
    return value if isinstance(value, int | float) and 0 <= value < 1e12 else 0


def text_at(data: Any, *path: str) -> str:
    """Returns the text at a path in the agent's JSON, or "" if a newer version has moved it."""
    value = value_at(data, *path)
    return value if isinstance(value, str) else ""


def value_at(data: Any, *path: str) -> Any:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def json_rows(lines: Iterable[bytes], containing: str = "") -> Iterator[Any]:
    """Parses the lines that are JSON. Most are long, so a word picks those that matter."""
    for line in lines:
        if containing.encode() in line:
            with suppress(ValueError, RecursionError):
                yield json.loads(line)
