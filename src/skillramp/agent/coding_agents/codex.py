"""Codex."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from skillramp.agent.coding_agents.agent import (
    CodingAgent,
    HookInput,
    Use,
    rows_with,
    text_at,
    value_at,
)

_MENTION = r"(?<![\w$])\$([a-z0-9-]{1,64})(?!\w)"
_READER = r"\b(?:cat|sed|head|tail|nl|awk|less|more|bat|rg|grep)\s"
_SKILL_FILE = r"\.\w+/skills/([a-z0-9-]{1,64})(?:/SKILL\.md|/?['\"]? *(?:&&|;) .{0,80} SKILL\.md)"


def _find_uses(event: HookInput) -> Iterator[Use]:
    """The model uses a skill by reading its SKILL.md, and a person by typing `$name`.

    One turn often does both, or reads the file in pieces, so a turn is one use.
    """
    names, command = [], text_at(event, "tool_input", "command")
    if event["hook_event_name"] == "UserPromptSubmit":
        names = re.findall(_MENTION, text_at(event, "prompt"))
    elif event["hook_event_name"] == "PostToolUse" and "SKILL.md" in command:
        is_read = event.get("tool_name") == "Bash" and re.search(_READER, command)
        names = re.findall(_SKILL_FILE, command) if is_read else []
    for name in dict.fromkeys(names):
        yield Use(name, text_at(event, "turn_id") or text_at(event, "tool_use_id"))


def _count_tokens(lines: list[bytes], use: Use) -> int:
    """Codex does not say which skill a reply served, so this counts the whole turn."""
    turn = dropwhile(lambda line: use.key.encode(errors="replace") not in line, lines)
    infos = (value_at(row, "payload", "info") for row in rows_with("token_count", turn))
    # A count can be written twice, and is then told by its unchanged running total.
    by_total = {
        str(value_at(info, "total_token_usage")): value_at(info, "last_token_usage", "total_tokens")
        for info in infos
    }
    return sum(count for count in by_total.values() if isinstance(count, int))


CODEX = CodingAgent(
    name="codex",
    title="Codex",
    config_dir=".codex",
    config_variable="CODEX_HOME",
    project_variable=None,
    settings_file="hooks.json",
    skills_dir=".agents/skills",
    prefers_user_skills=False,
    hooks={
        "SessionStart": None,
        "UserPromptSubmit": None,
        "PostToolUse": "Bash",
        "Stop": None,
        "SessionEnd": None,
    },
    reload_output={},
    failure_event=None,
    stale_text_event=None,
    find_uses=_find_uses,
    count_tokens=_count_tokens,
    next_step="Codex runs new hooks only once you trust them: start it, and review them in /hooks.",
)
