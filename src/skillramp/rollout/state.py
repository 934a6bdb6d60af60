"""One attempt to make a version stable."""

from dataclasses import dataclass
from typing import Literal

from skillramp.reasons import Reason, reason
from skillramp.rollout.plan import Plan

State = Literal[
    "pending",
    "running",
    "paused",
    "awaiting_approval",
    "inconclusive",
    "promoted",
    "rolled_back",
    "superseded",
]

LIVE: tuple[State, ...] = ("running", "paused", "awaiting_approval", "inconclusive")
OPEN: tuple[State, ...] = ("pending", *LIVE)


@dataclass(frozen=True)
class Baseline:
    """Stable's latency over sessions' median calls, frozen when the rollout starts."""

    p50_ms: float
    p95_ms: float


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
    baseline: Baseline | None = None
    id: int | None = None  # given when it is first saved
    reason_code: Reason | None = None  # None in a rollout that was stored before there were codes

    @property
    def why(self) -> Reason:
        return self.reason_code or reason("verbatim", text=self.reason)

    @property
    def live(self) -> bool:
        """Whether sessions are being given the canary."""
        return self.state in LIVE

    @property
    def on_last_step(self) -> bool:
        return self.step == len(self.plan.steps) - 1
