"""Sends a client only the part of a snapshot that has changed, and merges it there.

Removed skills are not listed, since the server does not know which of them the caller could see,
and must not name the others. The client notices a removal by the count, and fetches the whole.
"""

from dataclasses import dataclass
from typing import Any

from skillramp.core.snapshot import Snapshot


@dataclass(frozen=True)
class Partial:
    oldest_revision: int
    skill_count: int


@dataclass(frozen=True, kw_only=True)
class PartialSnapshot(Snapshot):
    partial: Partial


def apply(old: dict[str, Any], received: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the new snapshot's JSON, or None if `received` is not enough to build it."""
    new = dict(received)
    if (partial := new.pop("partial", None)) is None:
        return new
    skills = dict(sorted((old["skills"] | new["skills"]).items()))
    if len(skills) != partial["skill_count"] or new["caller"] != old["caller"]:
        return None
    revisions = (old["revisions"] | new["revisions"]).items()
    live = {revision: n for revision, n in revisions if n >= partial["oldest_revision"]}
    return new | {"skills": skills, "revisions": live}
