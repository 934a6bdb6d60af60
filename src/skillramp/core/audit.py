"""An entry of the audit log, which says who changed what, and why."""

from dataclasses import dataclass
from typing import Any

from skillramp.core.reasons import Reason


@dataclass(frozen=True)
class LogEntry:
    """A line of the audit log. The webhook announces those that have a `state`."""

    action: str
    reason: Reason | str
    skill: str | None = None
    version: str | None = None
    state: str | None = None

    def row(self) -> dict[str, Any]:
        row = vars(self).copy()
        why = row.pop("reason")
        return row | {"text": str(why), "reason_code": why if isinstance(why, Reason) else None}
