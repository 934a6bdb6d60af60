"""The published state, with enough history to work out any live session's versions."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from skillramp.core import limits
from skillramp.core.judge import Judge
from skillramp.core.result_paths import Shadow
from skillramp.core.skill.manifest import Listing, SkillStatus, Tier

# A session's `seen_at` is written at most this often. Expiry allows for the delay.
TOUCH_S = 300

Role = Literal["anonymous", "reader", "agent", "auditor", "operator"]


def is_offered(tier: str, status: str = "active") -> bool:
    """Returns whether agents may be given a skill. An L1 or disabled skill is only listed.

    A release has no status of its own, so only its tier is passed.
    """
    return tier != "L1" and status != "disabled"


# Without slots, the fields of a decoded dataclass are slower to read, and `assign` reads many.
@dataclass(frozen=True, slots=True)
class Caller:
    name: str = ""
    role: Role = "anonymous"
    teams: tuple[str, ...] = ()
    gives_evidence: bool = True  # False: its reports count as usage, and in no rollout

    @property
    def reads_all(self) -> bool:
        """Whether it sees every skill and the audit log. Payloads are not for auditors."""
        return self.role in ("operator", "auditor")


class StoredSession(NamedTuple):
    """The revision that a session keeps until it expires."""

    revision: int
    seen_at: float
    created_at: float
    offer: Any

    def is_live(self, now: float, known: Container[int]) -> bool:
        idle = now - self.seen_at > limits.SESSION_IDLE_S + TOUCH_S
        return not idle and now - self.created_at < limits.SESSION_LIFE_S and self.revision in known

    def is_fresh(self, now: float, known: Container[int]) -> bool:
        """Returns whether the session can be used without a write to the database."""
        return now - self.seen_at <= TOUCH_S and self.is_live(now, known)


@dataclass(frozen=True, slots=True)
class Period:
    """What a skill offered new sessions, from revision number `since` until the next phase."""

    since: int
    stable: str | None
    canary: str | None = None
    percent: float = 0
    always_canary: tuple[str, ...] = ()
    rollout: int | None = None


@dataclass(frozen=True)
class PublishedRelease:
    """A release that some session may be given."""

    listing: Listing
    digest: str


@dataclass(frozen=True, slots=True)
class SkillState:
    # These come from the branch's tip, and hold for every version at once.
    name: str
    tip: str
    tier: Tier
    owner: str | None
    teams: tuple[str, ...]
    status: SkillStatus
    replaced_by: str | None

    pin: str | None
    phases: tuple[Period, ...]  # oldest first; never empty
    withdrawn: Mapping[str, int]  # by version: the revision at which sessions had to leave it
    offers: Mapping[str, PublishedRelease]  # by version; the tip is always among them
    shadow: Shadow | None = None
    judge: Judge | None = None  # the plan's; only a caller that reports is given it

    @property
    def now(self) -> Period:
        return self.phases[-1]

    @property
    def active_version(self) -> str | None:
        """The version that a new session outside the canary gets."""
        return (self.pin or self.now.stable) if is_offered(self.tier, self.status) else None

    @property
    def versions_in_use(self) -> set[str]:
        """The versions that a new session, or one that is still running, can get."""
        if not is_offered(self.tier, self.status):
            return set()
        given = {version for each in self.phases for version in (each.stable, each.canary)}
        given = given - self.withdrawn.keys() | {self.now.stable, self.now.canary}
        return {self.pin} if self.pin else set(filter(None, given))

    def listing(self, version: str | None = None) -> Listing:
        listing = self.offers[version or self.active_version or self.tip].listing
        return replace(listing, name=self.name, status=self.status, replaced_by=self.replaced_by)


@dataclass(frozen=True)
class Snapshot:
    """Everything that one caller may be offered."""

    revision: str
    revisions: Mapping[str, int]  # each revision that a live session may hold, and its number
    skills: Mapping[str, SkillState]  # by `names.key`
    caller: Caller = field(default_factory=Caller)
    capture: Literal["metadata", "payloads"] = "metadata"


@dataclass(frozen=True)
class Partial:
    oldest_revision: int
    skill_count: int


@dataclass(frozen=True)
class SnapshotChanges(Snapshot):
    """What has changed since a revision or, without `partial`, the whole snapshot.

    Removed skills are not listed, since the server does not know which of them the caller could
    see, and must not name the others. A client notices a removal by the count.
    """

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
