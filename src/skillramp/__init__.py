"""A Git-based marketplace for AI-agent skills, with a canary controller.

The names in `__all__` are public, and so are the adapters in `frameworks`. Every other module
is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillramp.agent.client.client import Client
    from skillramp.agent.client.session import Session
    from skillramp.agent.client.tool_definitions import Card
    from skillramp.agent.runtime.sandbox.worker_process.entry_point import skill
    from skillramp.core.errors import SkillrampError
    from skillramp.core.skill.result import Result, SkillError

__all__ = ["Card", "Client", "Result", "Session", "SkillError", "SkillrampError", "skill"]

# Loaded on first use: a skill imports this package too, in an environment without its libraries.
_MODULES = {
    "Card": "skillramp.agent.client.tool_definitions",
    "Client": "skillramp.agent.client.client",
    "Session": "skillramp.agent.client.session",
    "skill": "skillramp.agent.runtime.sandbox.worker_process.entry_point",
    "Result": "skillramp.core.skill.result",
    "SkillError": "skillramp.core.skill.result",
    "SkillrampError": "skillramp.core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'skillramp' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
