"""The signals by which a session is judged.

A flag is something that happened in a session and cannot be undone, so it counts at once. Latency
and measures have a value, which counts once the session's reports of it have gone quiet.
"""

from dataclasses import dataclass
from typing import Literal

from skillramp.core.judge import NotJudged

ERRORS = "errors"  # every session has a count of this flag, so it also counts the sessions
REFUSALS = "refusals"
ASSERTIONS = "assertions"
FEEDBACK = "feedback"
FLAGS = (ERRORS, REFUSALS, ASSERTIONS, FEEDBACK)
LATENCY = "latency"
MEASURE_PREFIX = "measure:"

# These are counted like flags, and have no guard.
FINISHED = "finished"  # the session's calls have gone quiet
USE_ONLY = "use_only"  # its reporter saw a use, and no result
HOST_PREFIX = "host:"  # its host could not run the version, for a cause of the host's own
LATER_PREFIX = "later:"  # it reported the measure that follows again, after it was judged

WATCH_PREFIX = "watch:"  # before any signal of a session that began after the promotion
LEFT_OUT_PREFIX = "left_out:"  # before the cause for which reports are no evidence

LeftOut = Literal[
    "personal_token",
    "not_a_reporter",
    "always_canary",
    "other_team",
    "chosen_version",
    "other_version",
    "earlier_session",
    "not_run",
    "no_call",
    "late",
    "other_judge",
    NotJudged,
]


@dataclass(frozen=True)
class Measure:
    """How a value decides a rollout."""

    name: str
    better: Literal["higher", "lower"] | None  # None: it decides nothing
    tolerance: float = 0  # the canary may be worse by this fraction
    per_session: Literal["sum", "mean"] = "mean"

    @property
    def signal(self) -> str:
        return MEASURE_PREFIX + self.name

    @property
    def sign(self) -> int:
        """Multiplying a value by this makes a higher one worse."""
        return -1 if self.better == "higher" else 1


COST_TOLERANCE = 0.2

# These guard as soon as they are reported.
KNOWN_MEASURES = {
    each.name: each
    for each in (
        Measure("tokens", "lower", COST_TOLERANCE, "sum"),
        Measure("cost_usd", "lower", COST_TOLERANCE, "sum"),
        Measure("tool_errors", "lower", COST_TOLERANCE, "sum"),
        Measure("correct", "higher"),
        Measure("score", "higher"),
    )
}

# A session's value is the time of its median call, in milliseconds.
LATENCY_MEASURE = Measure(LATENCY, "lower", COST_TOLERANCE)
IGNORED_LATENCY_MS = 5
