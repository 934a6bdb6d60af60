"""The interface that a catalog and a working tree both offer to a client."""

from collections.abc import Mapping
from typing import Any, Protocol

from skillramp.package.package import Package
from skillramp.snapshot.model import SkillState, Snapshot

EMPTY_SNAPSHOT = Snapshot("", {}, {})


class Source(Protocol):
    snapshot: Snapshot

    @property
    def is_frozen(self) -> bool:
        """Whether the source has stopped answering, so that a caller should not wait for it."""

    @property
    def dropped_batches(self) -> int:
        """How many batches of events have been dropped for lack of room."""

    def why_absent(self, name: str) -> str | None:
        """Returns the error that keeps a skill out of the snapshot, if there is one."""

    def refresh(self) -> bool:
        """Updates the snapshot. Returns False if the source could not be reached."""

    def pin(self, session_id: str, held: str | None) -> str | None:
        """Returns the session's revision, or None in an outage. `held` was chosen offline."""

    def pin_many(self, held: Mapping[str, str]) -> Mapping[str, str] | None:
        """Does `pin` for sessions that began offline. `held` has the revision of each."""

    def digest(self, skill: SkillState, version: str) -> str:
        """Returns the digest of a release that the caller asked for by version."""

    def package(self, skill: SkillState, version: str, digest: str) -> Package: ...

    def report(self, event: dict[str, Any]) -> None: ...

    def flush(self) -> bool:
        """Sends the waiting events. Returns False if some are left."""

    def close(self) -> None: ...
