"""Reads what Claude Code and Codex print in their JSON modes."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skillramp.core.errors import SkillrampError


class AgentFailed(SkillrampError):
    """The agent or the judge did not do its job, which says nothing about the skill."""


@dataclass(frozen=True)
class Transcript:
    answer: str
    actions: tuple[str, ...] | None = None  # its tool calls; None if the agent does not tell
    tokens: int | None = None
    cost_usd: float | None = None

    def used(self, folder: str) -> bool | None:
        """Returns whether the agent loaded the skill in this folder, or None if it is unknown."""
        if self.actions is None:
            return None
        signs = (f'"skill": "{folder}"', f"skills/{folder}/", f"skills/{folder} ")
        return any(sign in action for action in self.actions for sign in signs)


def read_claude(output: str) -> Transcript | None:
    """Reads `claude -p --output-format stream-json`. Returns None if the run has no result."""
    actions = []
    for event in _events(output):
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                actions += [
                    f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
                    for block in blocks
                    if block.get("type") == "tool_use"
                ]
            case {"type": "result", "is_error": True}:
                raise AgentFailed(event.get("result") or event.get("subtype", "an error"))
            case {"type": "result", "result": str(answer), "usage": dict(usage)}:
                tokens = sum(count for name, count in usage.items() if name.endswith("put_tokens"))
                return Transcript(answer, tuple(actions), tokens, event.get("total_cost_usd"))
    return None


def read_codex(output: str) -> Transcript | None:
    """Reads `codex exec --json`, which gives no cost. Returns None if the run has no result."""
    answer, actions = "", []
    for event in _events(output):
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                answer = text
            case {"type": "item.completed", "item": {"command": str(command)}}:
                actions.append(command)
            case {"type": "item.completed", "item": {"changes": list(changes)}}:
                actions += [f"{change['kind']} {change['path']}" for change in changes]
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                raise AgentFailed(message)
            case {"type": "turn.completed", "usage": dict(usage)}:
                tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
                return Transcript(answer, tuple(actions), tokens)
    return None


def _events(output: str) -> Iterator[Any]:
    for line in output.split("\n"):
        with suppress(ValueError):
            yield json.loads(line)
