"""One attempt to make a version stable."""

from dataclasses import dataclass, field
from typing import Literal

from skillramp.core.reasons import Reason, reason
from skillramp.rollout.plan import Plan
from skillramp.rollout.signals import Cutoffs

State = Literal[
    "pending",
    "shadowing",
    "running",
    "paused",
    "awaiting_approval",
    "inconclusive",
    "promoted",
    "rolled_back",
    "superseded",
]

LIVE: tuple[State, ...] = ("running", "paused", "awaiting_approval", "inconclusive")
OPEN: tuple[State, ...] = ("pending", "shadowing", *LIVE)


@dataclass(frozen=True)
class Rollout:
    name: str
    canary: str
    stable: str | None
    plan: Plan
    state: State
    reason: str  # why it is in this state, as an English sentence
    created_at: float
    state_at: float  # when it entered this state
    step: int = 0
    percent: float = 0  # the step's, unless an operator set another; kept after the end
    step_at: float = 0
    clock_at: float = 0  # the deadline counts from here, less any time spent waiting for a person
    guarded: bool = True  # False once the arms are known to be unfair
    set_by_operator: bool = False  # whether `percent` is an operator's
    paused: bool = False  # kept after the end, unlike the state
    settled_at: float = 0  # after an outage, no step ends before this time
    rules: dict[str, Cutoffs] = field(
        default_factory=dict
    )  # those that its counts follow, by signal
    in_shadow: bool = False  # from the start of its shadow until its first step
    started_at: float | None = None  # when its first step began
    promotion: Literal["earned", "forced"] | None = None  # kept if it is rolled back afterwards
    id: int | None = None  # given when it is first saved
    reason_code: Reason | None = None  # None in a rollout that was stored before there were codes

    @property
    def why(self) -> Reason:
        return self.reason_code or reason("verbatim", text=self.reason)

    @property
    def live(self) -> bool:
        """Whether sessions are being given the canary."""
        return self.state in LIVE and not self.in_shadow

    @property
    def stopped(self) -> bool:
        """Whether an operator has set 0%. Only a person ends that."""
        return self.set_by_operator and self.percent == 0

    @property
    def held_by_operator(self) -> bool:
        """Whether it is paused or stopped, or was so when something else took its place."""
        return self.stopped or self.paused

    def cuts(self, signal: str) -> tuple[float, float] | None:
        return self.rules[signal].cuts if signal in self.rules else None

    @property
    def on_last_step(self) -> bool:
        return self.step == len(self.plan.steps) - 1
