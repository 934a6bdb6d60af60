"""A Git-based marketplace for AI-agent skills, with a canary controller.

The names in `__all__` are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillramp.errors import SkillrampError
    from skillramp.package.result import Result, SkillError

__all__ = ["Result", "SkillError", "SkillrampError"]

# Loaded on first use: a skill imports this package too, in an environment without its libraries.
_HOMES = {
    "Result": "skillramp.package.result",
    "SkillError": "skillramp.package.result",
    "SkillrampError": "skillramp.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skillramp' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value
