"""When a call counts as slow."""

import statistics
from collections import defaultdict

import sqlalchemy as sa

from skillramp.rollout.state import Baseline
from skillramp.store.tables import events

BASELINE_SESSIONS = 50
BASELINE_CALLS = 5000
TOLERATED_FACTOR = 1.2
IGNORED_GAP_MS = 5


def measure_baseline(connection: sa.Connection, skill: str, stable: str | None) -> Baseline | None:
    """From stable's latest calls. An error is left out: it is often fast for the wrong reason."""
    query = (
        sa.select(events.c.token, events.c.session, events.c.duration_ms)
        .where(events.c.skill == skill, events.c.version == stable)
        .where(events.c.outcome.in_(("fine", "refusal")), events.c.duration_ms.is_not(None))
        .order_by(events.c.at.desc())
        .limit(BASELINE_CALLS)
    )
    times = defaultdict(list)
    for token, session, duration_ms in connection.execute(query):
        times[token, session].append(duration_ms)
    if len(times) < BASELINE_SESSIONS:
        return None
    cuts = statistics.quantiles(map(statistics.median, times.values()), n=20, method="inclusive")
    return Baseline(p50_ms=cuts[9], p95_ms=cuts[18])


def is_over(baseline: Baseline, duration_ms: float, canary: bool) -> tuple[bool, bool]:
    """Whether a call was slower than the p50, and than the p95."""
    judged = duration_ms / (TOLERATED_FACTOR if canary else 1) - IGNORED_GAP_MS
    return judged > baseline.p50_ms, judged > baseline.p95_ms
