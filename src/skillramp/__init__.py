"""A Git-based marketplace for AI-agent skills, with a canary controller.

The names in `__all__` are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillramp.client.cards import Card
    from skillramp.client.client import Client
    from skillramp.client.session import Session
    from skillramp.errors import SkillrampError
    from skillramp.package.result import Result, SkillError
    from skillramp.runtime.sandbox.worker_process.entry_point import skill

__all__ = ["Card", "Client", "Result", "Session", "SkillError", "SkillrampError", "skill"]

# Loaded on first use: a skill imports this package too, in an environment without its libraries.
_MODULES = {
    "Card": "skillramp.client.cards",
    "Client": "skillramp.client.client",
    "Session": "skillramp.client.session",
    "skill": "skillramp.runtime.sandbox.worker_process.entry_point",
    "Result": "skillramp.package.result",
    "SkillError": "skillramp.package.result",
    "SkillrampError": "skillramp.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'skillramp' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
