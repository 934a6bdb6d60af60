"""Sends a client only the part of a snapshot that has changed, and merges it there.

Removed skills are not listed, since the server does not know which of them the caller could see,
and must not name the others. The client notices a removal by the count, and fetches the whole.
"""

from dataclasses import dataclass

from skillramp.core.snapshot import Snapshot


@dataclass(frozen=True)
class Partial:
    oldest_revision: int
    skill_count: int


@dataclass(frozen=True)
class SnapshotChanges(Snapshot):
    """What has changed since a revision or, without `partial`, the whole snapshot."""

    partial: Partial | None = None

    def applied_to(self, old: Snapshot) -> Snapshot | None:
        """Returns the new snapshot, or None if these changes are not enough to build it."""
        skills, live = self.skills, self.revisions
        if self.partial:
            skills = dict(sorted({**old.skills, **skills}.items()))
            if len(skills) != self.partial.skill_count or self.caller != old.caller:
                return None
            known = {**old.revisions, **live}.items()
            live = {revision: n for revision, n in known if n >= self.partial.oldest_revision}
        return Snapshot(self.revision, live, skills, self.caller, self.capture)
