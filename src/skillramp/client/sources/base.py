"""Where a client's skills come from: a catalog (`remote`) or a working tree (`local`)."""

from typing import Any, Protocol

from skillramp.package.package import Package
from skillramp.snapshot.model import SkillState, Snapshot

NOTHING = Snapshot("", {}, {})


class Source(Protocol):
    snapshot: Snapshot

    def why_absent(self, name: str) -> str | None:
        """Why a skill that is not in the snapshot may exist all the same."""

    def refresh(self) -> bool:
        """False if the source could not be reached."""

    def pin(self, session_id: str, held: str | None) -> str | None:
        """The session's revision, or None if nobody can say now. `held` was chosen offline."""

    def digest(self, skill: SkillState, version: str) -> str:
        """Of a release that the caller chose."""

    def package(self, skill: SkillState, version: str, digest: str) -> Package: ...

    def report(self, event: dict[str, Any]) -> None: ...

    def flush(self) -> bool:
        """False if events are still waiting."""

    def close(self) -> None: ...
