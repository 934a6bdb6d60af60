"""One attempt to make a version stable: its phase, and what holds it there."""

from dataclasses import dataclass, field
from typing import Literal

from skillramp.core.protocol.rollouts import PromotionKind, State
from skillramp.core.reasons import Reason
from skillramp.rollout.plan import Plan

Phase = Literal["pending", "shadow", "canary", "watched", "ended"]
OPEN: tuple[Phase, ...] = ("pending", "shadow", "canary")

Hold = Literal[
    # Why a pending rollout does not start.
    "manual_start",
    "operator",  # a person had held this version, or must look at it again
    "freeze",
    "yanked_lines",
    # Why a started one takes no step forward. Its guards go on, unless the shares are unfair.
    "pause",
    "approval",
    "deadline",
    "doubt",  # its deadline passed while a guard had doubt
    "unfair_shares",
]

Ending = Literal["promoted", "rolled_back", "superseded"]

RECHECK_PERCENT = 50

_STATE_OF_HOLD: dict[Hold, State] = {"pause": "paused", "approval": "awaiting_approval"}


@dataclass(frozen=True)
class Rollout:
    name: str
    canary: str
    stable: str | None
    plan: Plan
    why: Reason  # the latest change
    created_at: float
    state_at: float  # when `state` last changed
    phase: Phase = "pending"
    hold: Hold | None = None  # kept after the end
    ending: Ending | None = None
    step: int = 0
    percent: float = 0  # the step's, unless an operator set another; kept after the end
    step_at: float = 0
    clock_at: float = 0  # the deadline counts from here, less any time spent waiting for a person
    set_by_operator: bool = False  # whether `percent` is an operator's
    lowered: bool = False  # an operator lowered it, so only a person raises it
    was_paused: bool = False  # when its guards were stopped
    settled_at: float = 0  # after an outage, nothing finishes before this time
    started_at: float | None = None  # when its first step began
    basis: PromotionKind = "direct"  # what a promotion that awaits approval would rest on
    promotion: PromotionKind | None = None  # kept if it is rolled back afterwards
    watched_until: float | None = None
    alarm: Reason | None = None  # the watch's latest alarm that went to a person
    alarm_at: float = 0
    # A re-check is a rollout of its own. It goes on with the scores of the version's earlier ones.
    rechecked_because: Reason | None = None
    earlier_scores: dict[str, list[float]] = field(default_factory=dict)
    id: int | None = None  # given when it is first saved

    @property
    def state(self) -> State:
        """The one word that users see for the phase, the hold and the ending."""
        if self.ending:
            return self.ending
        if self.phase == "pending":
            return "pending"
        if self.hold:
            return _STATE_OF_HOLD.get(self.hold, "inconclusive")
        if self.phase == "shadow":
            return "shadowing"
        return "rechecking" if self.is_recheck else "running"

    @property
    def is_recheck(self) -> bool:
        return self.rechecked_because is not None

    @property
    def live(self) -> bool:
        """Whether sessions on the canary are being compared with those on stable."""
        return self.phase == "canary"

    @property
    def guarded(self) -> bool:
        return self.hold != "unfair_shares"

    @property
    def is_closed(self) -> bool:
        """Whether the controller gives no new session the canary, whatever the percent."""
        return self.hold in ("doubt", "unfair_shares")

    @property
    def offered_percent(self) -> float:
        return 0 if self.is_closed else self.percent

    @property
    def planned_percent(self) -> float:
        return RECHECK_PERCENT if self.is_recheck else self.plan.steps[self.step].percent

    @property
    def held_by_operator(self) -> bool:
        """Whether a person paused or lowered it, or had done so when something took its place."""
        is_paused = self.hold == "pause" or (self.was_paused and not self.guarded)
        return self.lowered or is_paused or self.hold == "operator"

    @property
    def on_last_step(self) -> bool:
        return self.step == len(self.plan.steps) - 1
