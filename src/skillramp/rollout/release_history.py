"""A skill's way from version to version, and the few moves that every change is made of.

Nothing here touches a database or a clock. `merges` and `commands` say which move follows what.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from skillramp.package.manifest import Status, Tier
from skillramp.package.names import key
from skillramp.rollout.plan import Plan
from skillramp.rollout.state import OPEN, Rollout, State
from skillramp.snapshot.model import is_offered
from skillramp.store.transaction import LogEntry


@dataclass(frozen=True)
class BranchTip:
    """What the branch says of a skill. It holds for every version at once."""

    name: str
    version: str
    folder: str | None  # None: deleted
    tier: Tier
    owner: str | None = None
    teams: tuple[str, ...] = ()
    status: Status = "active"
    replaced_by: str | None = None

    @property
    def wanted(self) -> str | None:
        """The version that the branch asks agents to get."""
        return self.version if self.folder and is_offered(self.tier, self.status) else None


@dataclass
class ReleaseHistory:
    """This much is stored."""

    tip: BranchTip
    plan: Plan = field(default_factory=Plan)
    stables: list[str] = field(default_factory=list)  # oldest first; yanked ones keep their place
    yanked: dict[str, str] = field(default_factory=dict)  # with the reason
    rolled_back: list[str] = field(default_factory=list)

    @property
    def usable_stables(self) -> list[str]:
        return [version for version in self.stables if version not in self.yanked]

    @property
    def stable(self) -> str | None:
        return next(reversed(self.usable_stables), None)

    @property
    def pin(self) -> str | None:
        """The plan's pin, or today's stable where the pinned version has been taken back."""
        pin = self.plan.active_version
        return self.stable if pin and not self.is_usable(pin) else pin

    def is_usable(self, version: str) -> bool:
        return version not in self.yanked and version not in self.rolled_back


@dataclass
class RolloutUpdate:
    """A track and its latest rollout, while they are being changed at the time `now`."""

    history: ReleaseHistory
    rollout: Rollout | None
    now: float
    entries: list[LogEntry] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)  # running sessions must leave these versions
    replaced: list[Rollout] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.history.tip.name

    @property
    def open(self) -> Rollout | None:
        return self.rollout if self.rollout and self.rollout.state in OPEN else None

    def note(self, action: str, version: str | None, text: str, *, news: bool = True) -> None:
        state = self.rollout.state if self.rollout else "none"
        self.entries.append(
            LogEntry(action, text, key(self.name), version, state if news else None)
        )

    def move(self, action: str, state: State, text: str, **changes: Any) -> None:
        """Changes the rollout. `text` follows the skill's name and version in a sentence."""
        assert self.rollout
        if state != self.rollout.state:
            changes["state_at"] = self.now
        reason = f"{self.name} {self.rollout.canary} {text}"
        self.rollout = replace(self.rollout, state=state, reason=reason, **changes)
        self.note(action, self.rollout.canary, reason)

    def begin(self, canary: str | None) -> None:
        """Puts the latest rollout aside for a new one, which has no evidence and is yet to move."""
        if self.rollout:
            self.replaced.append(self.rollout)
        history = self.history
        self.rollout = (
            Rollout(
                self.name, canary, history.stable, history.plan, "pending", "", self.now, self.now
            )
            if canary
            else None
        )

    def start(self, why: str, percent: float | None = None) -> None:
        percent = self.history.plan.steps[0].percent if percent is None else percent
        times = {"step_at": self.now, "clock_at": self.now}
        self.move("start", "running", f"started at {percent:g}%: {why}", percent=percent, **times)

    def wait(self, why: str) -> None:
        self.move("wait", "pending", f"has not started: {why}")

    def advance(self, why: str, action: str = "advance") -> None:
        assert self.rollout
        step = self.rollout.step + 1
        # An operator's percent stands until a higher step begins.
        percent = max(self.rollout.percent, self.rollout.plan.steps[step].percent)
        changes = {"step": step, "percent": percent, "step_at": self.now}
        self.move(action, "running", f"went on to {percent:g}%: {why}", **changes)

    def promote(self, why: str) -> None:
        assert self.rollout
        self.make_stable(self.rollout.canary)
        self.move("promote", "promoted", f"promoted{self._at()}: {why}")

    def roll_back(self, why: str) -> None:
        assert self.rollout
        canary = self.rollout.canary
        self.history.stables = [version for version in self.history.stables if version != canary]
        self.history.rolled_back = sorted({*self.history.rolled_back, canary})
        self.withdrawn.add(canary)
        self.move("rollback", "rolled_back", f"rolled back{self._at()}: {why}")

    def supersede(self, why: str) -> None:
        assert self.rollout
        self.withdrawn.add(self.rollout.canary)
        self.move("supersede", "superseded", f"superseded{self._at()}: {why}")

    def make_stable(self, version: str) -> None:
        self.history.stables = [
            *(each for each in self.history.stables if each != version),
            version,
        ]

    def _at(self) -> str:
        return f" at {self.rollout.percent:g}%" if self.rollout and self.rollout.live else ""
