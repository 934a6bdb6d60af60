"""What this process remembers of a session's earlier calls."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from skillramp import limits
from skillramp.runtime.fork_safe_lock import Lock
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.sensitive_values import hide

_secrets_lock = Lock()


@dataclass(slots=True)
class SessionMemory:
    succeeded: set[str] = field(default_factory=set)
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and version
    values: dict[str, Any] = field(default_factory=dict)  # for `remember`
    answered: dict[str, str] = field(default_factory=dict)  # by skill, the last version called
    secrets: tuple[str, ...] = ()
    requests: tuple[tuple[str, str], ...] = ()  # the latest reported, as event id and text

    def learn_secrets(self, secrets: Collection[str]) -> None:
        with _secrets_lock:
            older = [secret for secret in self.secrets if secret not in secrets]
            self.secrets = (*older[-limits.SESSION_SECRETS :], *secrets)

    def hide(self, value: Any) -> Any:
        return hide(value, self.secrets)

    def remember(self, skill: LoadedSkill, params: Mapping[str, Any]) -> None:
        for name, declared in skill.manifest.parameters["properties"].items():
            if name not in params:
                continue
            value, slot = params[name], _storage_key(skill, name)
            # A default is not remembered, unless the caller gave it to replace an earlier value.
            replaces = name in skill.remembers and slot in self.values
            if len(str(value)) > limits.REMEMBERED_VALUE_CHARS:
                self.values.pop(slot, None)
            elif replaces or value != declared.get("default"):
                self.values[slot] = value

    def recall(self, skill: LoadedSkill) -> dict[str, Any]:
        """Returns the earlier values that fit this skill's `remember` parameters."""
        earlier = {name: self.values.get(_storage_key(skill, name)) for name in skill.remembers}
        return {name: value for name, value in earlier.items() if skill.accepts(name, value)}


def _storage_key(skill: LoadedSkill, name: str) -> str:
    """Returns the key to store a value under. A sensitive value is private to its skill."""
    return f"{skill.key}/{name}" if name in skill.sensitive else name
