"""Runs a skill of type prompt, by rendering its prompt.md as a Jinja template."""

from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from skillramp.agent.runtime.sandbox.worker_process.entry_point import Entry
from skillramp.core.skill.templates import workspace


class _Templates(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Prefers a key to a method, so that `order.items` is the order's items."""
        is_key = isinstance(obj, dict) and attribute in obj
        return obj[attribute] if is_key else super().getattr(obj, attribute)


def load(file: Path, declared: list[str]) -> Entry:
    """A misspelt name is an error, and a declared parameter that was not given is empty."""
    jinja = _Templates(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = jinja.from_string(file.read_text("utf-8-sig"))
    empty = dict.fromkeys(declared, ImmutableSandboxedEnvironment().undefined())

    def render(params: dict[str, Any], context: Any) -> dict[str, str]:
        return {"prompt": template.render(workspace(empty | params))}

    return render
