"""One attempt to make a version stable: its phase, and what holds it there."""

from dataclasses import dataclass, field
from typing import Literal

from skillramp.core.protocol.rollouts import State
from skillramp.core.reasons import Reason
from skillramp.rollout.plan import Plan
from skillramp.rollout.signals import Cutoffs

Phase = Literal["pending", "shadow", "canary", "ended"]
OPEN: tuple[Phase, ...] = ("pending", "shadow", "canary")

# Why the controller takes no step forward. The guards go on, unless the arms' shares are unfair.
Hold = Literal["pause", "approval", "deadline", "unfair_shares"]

Ending = Literal["promoted", "rolled_back", "superseded"]

_STATE_OF_HOLD: dict[Hold, State] = {
    "pause": "paused",
    "approval": "awaiting_approval",
    "deadline": "inconclusive",
    "unfair_shares": "inconclusive",
}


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
    settled_at: float = 0  # after an outage, no step ends before this time
    rules: dict[str, Cutoffs] = field(default_factory=dict)  # those that its counts follow
    started_at: float | None = None  # when its first step began
    promotion: Literal["earned", "forced"] | None = None  # kept if it is rolled back afterwards
    id: int | None = None  # given when it is first saved

    @property
    def state(self) -> State:
        """The one word that users see for the phase, the hold and the ending."""
        if self.ending:
            return self.ending
        if self.phase == "pending":
            return "pending"
        if self.hold:
            return _STATE_OF_HOLD[self.hold]
        return "shadowing" if self.phase == "shadow" else "running"

    @property
    def live(self) -> bool:
        """Whether sessions are being given the canary."""
        return self.phase == "canary"

    @property
    def guarded(self) -> bool:
        return self.hold != "unfair_shares"

    @property
    def stopped(self) -> bool:
        """Whether an operator has set 0%. Only a person ends that."""
        return self.set_by_operator and self.percent == 0

    @property
    def held_by_operator(self) -> bool:
        """Whether it is paused or stopped, or was so when something else took its place."""
        return self.stopped or self.hold == "pause"

    def cuts(self, signal: str) -> tuple[float, float] | None:
        return self.rules[signal].cuts if signal in self.rules else None

    @property
    def on_last_step(self) -> bool:
        return self.step == len(self.plan.steps) - 1
