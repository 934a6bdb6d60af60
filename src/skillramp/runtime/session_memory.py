"""What has happened in a session, as far as this process has seen."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from skillramp.runtime.fork_safe_lock import Lock
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.sensitive_values import hide

MAX_SECRETS = 200
# Thousands of sessions are held at once, so a document that passed through one is not kept.
MAX_REMEMBERED_CHARS = 4000

_learning = Lock()


@dataclass(slots=True)
class SessionMemory:
    succeeded: set[str] = field(default_factory=set)
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and version
    values: dict[str, Any] = field(default_factory=dict)  # for `remember`
    answered: dict[str, str] = field(default_factory=dict)  # the version that last did
    secrets: tuple[str, ...] = ()

    def learn_secrets(self, secrets: Collection[str]) -> None:
        with _learning:
            older = [secret for secret in self.secrets if secret not in secrets]
            self.secrets = (*older[-MAX_SECRETS:], *secrets)

    def hide(self, value: Any) -> Any:
        return hide(value, self.secrets)

    def remember(self, skill: LoadedSkill, params: Mapping[str, Any]) -> None:
        for name, declared in skill.manifest.parameters["properties"].items():
            if name not in params:
                continue
            value, slot = params[name], _slot(skill, name)
            # A default is nobody's choice, unless it was asked for in place of a remembered value.
            replaces = name in skill.remembers and slot in self.values
            if len(str(value)) > MAX_REMEMBERED_CHARS:
                self.values.pop(slot, None)
            elif replaces or value != declared.get("default"):
                self.values[slot] = value

    def recall(self, skill: LoadedSkill) -> dict[str, Any]:
        """The earlier values that fit this skill's `remember` parameters."""
        earlier = {name: self.values.get(_slot(skill, name)) for name in skill.remembers}
        return {name: value for name, value in earlier.items() if skill.accepts(name, value)}


def _slot(skill: LoadedSkill, name: str) -> str:
    """A secret is for the skill that was given it, and not for whichever names it next."""
    return f"{skill.key}/{name}" if name in skill.sensitive else name
