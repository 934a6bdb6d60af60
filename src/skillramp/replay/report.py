"""The types that hold a replay's findings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# One of the catalog's records, as /api/v1/records gives it.
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Difference:
    type: Literal["route", "call"]
    id: str  # The record's id.
    skill: str | None
    given: Any  # The request, or the parameters.
    before: Any
    after: Any


@dataclass
class Outcome:
    requests: int = 0
    calls: int = 0
    differences: list[Difference] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # Counted by reason.
