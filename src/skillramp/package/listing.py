"""The part of a manifest that is enough to choose a skill, without its contract or code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    name: str
    version: str
    description: str
    domain: str = ""
    not_for: str = ""
    keywords: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    priority: int = 0
    status: str = "active"
    replaced_by: str | None = None
