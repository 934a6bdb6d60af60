"""Claude Code."""

from collections.abc import Iterator

from skillramp.agent.coding_agents.agent import (
    CodingAgent,
    HookInput,
    Use,
    rows_with,
    text_at,
    value_at,
)

_TOKEN_COUNTS = (
    *("input_tokens", "output_tokens"),
    *("cache_creation_input_tokens", "cache_read_input_tokens"),
)


def _find_uses(event: HookInput) -> Iterator[Use]:
    """The model uses a skill through the `Skill` tool, and a person by typing `/name`."""
    if event["hook_event_name"] == "UserPromptExpansion":
        yield Use(text_at(event, "command_name"), text_at(event, "prompt_id"))
    elif event["hook_event_name"] == "PostToolUse" and event.get("tool_name") == "Skill":
        name = text_at(event, "tool_input", "skill").strip().removeprefix("/")
        yield Use(name, text_at(event, "tool_use_id"))


def _count_tokens(lines: list[bytes], use: Use) -> int:
    # A reply takes one row for each of its blocks, and every row repeats the reply's usage.
    usage_by_reply = {
        text_at(row, "message", "id") or index: value_at(row, "message", "usage")
        for index, row in enumerate(rows_with("attributionSkill", lines))
        if text_at(row, "attributionSkill") == use.folder
    }
    counts = (value_at(usage, name) for usage in usage_by_reply.values() for name in _TOKEN_COUNTS)
    return sum(count for count in counts if isinstance(count, int))


CLAUDE = CodingAgent(
    name="claude",
    title="Claude Code",
    config_dir=".claude",
    config_variable="CLAUDE_CONFIG_DIR",
    project_variable="CLAUDE_PROJECT_DIR",
    settings_file="settings.json",
    skills_dir=".claude/skills",
    prefers_user_skills=True,
    hooks={
        "SessionStart": None,
        "UserPromptSubmit": None,
        "UserPromptExpansion": None,
        "PostToolUse": "Skill",
        "PostToolUseFailure": None,
        "Stop": None,
        "SessionEnd": None,
    },
    reload_output={"reloadSkills": True},
    failure_event="PostToolUseFailure",
    # `claude -p /name` looks the skill up before the session's start hook has finished.
    stale_text_event="UserPromptExpansion",
    find_uses=_find_uses,
    count_tokens=_count_tokens,
    next_step="Start a new session to use it.",
)
