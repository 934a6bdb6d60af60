"""`Card`, one result of routing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    """A skill that fits a request, in the version that this session gets."""

    name: str
    version: str
    score: float
    description: str
    not_for: str = ""
    domain: str = ""
    replaced_by: str | None = None
