"""Session counts for the controller's pure functions."""

from collections import Counter

from skillramp.rollout.assessment import Cell
from skillramp.rollout.signals import GOOD, VERY_BAD

FAILED = {"errors": VERY_BAD}
SLOW = {"latency": VERY_BAD}


def sessions(percent, stable, canary, levels=None, *, finished=True):
    """Returns the cells of sessions that are alike. `levels` is by signal. Add them with `+`."""
    levels = {"errors": GOOD} | (levels or {}) | ({"finished": VERY_BAD} if finished else {})
    return Counter(
        {
            Cell(signal, arm, round(percent * 100), level, levels["errors"] > GOOD): count
            for signal, level in levels.items()
            for arm, count in ((False, stable), (True, canary))
        }
    )
