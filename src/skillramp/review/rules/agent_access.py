"""A skill must declare what it makes a coding agent execute.

An installed skill runs with its user's rights, outside skillramp's sandbox. The summary lists each
of these, and the manifest declares them in `access: {agent: [shell, hooks, tools]}`:

| The skill has | The agent | Declare |
| --- | --- | --- |
| `!` before a command in backquotes, or a code block that opens with `!` | runs it | `shell` |
| `hooks` in its front matter | runs them on its events | `hooks` |
| a `.claude-plugin/` or `hooks/` folder | loads it as a plugin | `hooks` |
| `allowed-tools` | uses those tools without asking | `tools` |

One that is not declared is an error if this change adds or edits it, or promotes its skill from L1.
One that the base already had is a warning.
"""

from collections.abc import Iterator

from skillramp.core.skill.agent_access import AgentAccess, agent_access
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault, Section

_TITLE = "What an agent would execute"
_HEADERS = ("Skill", "It makes the agent", "Where", "New", "Declared")
_ACTIONS = {
    "shell": "run the shell command",
    "hooks": "register the hooks",
    "plugin": "load the plugin file",
    "tools": "use, without asking, the tool",
}
_MAX_FINDINGS = 20


def check(change: Change) -> Iterator[Fault | Section]:
    for skill in change.skills:
        earlier = set(agent_access(skill.previous) if skill.previous else ())
        # No agent was offered an L1 skill, so its promotion is when all of this takes effect.
        if skill.previous and skill.previous.manifest.tier == "L1" != skill.manifest.tier:
            earlier = set()
        found = sorted(agent_access(skill.package), key=lambda each: each in earlier)
        declared = skill.manifest.access.agent
        rows = tuple(
            (
                skill.name,
                f"{_ACTIONS[each.kind]} {each.detail}",
                f"{each.file}:{each.line}",
                "no" if each in earlier else "yes",
                "yes" if each.declaration in declared else "no",
            )
            for each in found
        )
        yield Section(_TITLE, _HEADERS, rows)
        undeclared = [each for each in found if each.declaration not in declared]
        words = ", ".join(sorted({*declared, *(each.declaration for each in undeclared)}))
        for each in undeclared[:_MAX_FINDINGS]:
            yield _fault(skill, each, words, is_new=each not in earlier)


def _fault(skill: Skill, found: AgentAccess, words: str, is_new: bool) -> Fault:
    return skill.fault_in(
        found.file,
        found.line,
        message=f"the skill makes an agent {_ACTIONS[found.kind]} `{found.detail:.200}`",
        help=f"declare `access: {{agent: [{words}]}}` in skill.yaml, or remove it",
        warning=not is_new or skill.restores,
    )
