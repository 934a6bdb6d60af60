"""Everything that differs between coding agents."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

HookInput = Mapping[str, Any]


class Use(NamedTuple):
    folder: str  # the name of the skill's folder
    key: str  # the agent's id for the tool call or the turn; one key is one use


class CodingAgent(NamedTuple):
    name: str
    title: str
    config_dir: str  # in a project, and in the user's home
    config_variable: str  # moves the one in the user's home
    project_variable: str | None  # tells a hook the project, wherever the agent has moved since
    settings_file: str  # in `config_dir`
    skills_dir: str
    prefers_user_skills: bool  # over a project's skill of the same name
    hooks: Mapping[str, str | None]  # the events to register, each with its matcher
    reload_output: Mapping[str, Any]  # makes it read the skill folders again at a session's start
    failure_event: str | None  # fires when a tool call fails
    stale_text_event: str | None  # a use whose text the agent may have read before a change
    find_uses: Callable[[HookInput], Iterable[Use]]
    count_tokens: Callable[[list[bytes], Use], int]  # from the lines of a transcript
    next_step: str  # what the user must do after connecting


def text_at(data: Any, *path: str) -> str:
    """Returns the text at a path in the agent's JSON, or "" if a newer version has moved it."""
    value = value_at(data, *path)
    return value if isinstance(value, str) else ""


def value_at(data: Any, *path: str) -> Any:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def rows_with(word: str, lines: Iterable[bytes]) -> Iterator[Any]:
    """Parses only the transcript's lines that contain a word, since most are long."""
    for line in lines:
        if word.encode() in line:
            with suppress(ValueError, RecursionError):
                yield json.loads(line)
