"""Keeps a live rollout's rules in step with its plan, and sets the cuts that it still lacks.

Each change of a rule judges the sessions so far again, from their stored values.
"""

from dataclasses import replace

import sqlalchemy as sa

from skillramp.catalog.controller import session_counts
from skillramp.catalog.controller.baselines import MIN_SESSIONS, wanted_rules
from skillramp.catalog.controller.session_counts import Changes, SessionEvidence
from skillramp.catalog.store.tables import evidence
from skillramp.rollout import signals
from skillramp.rollout.assessment import Counts
from skillramp.rollout.signals import BASELINE, GOOD, UNJUDGED, Cutoffs
from skillramp.rollout.state import Rollout


def signals_due(rollout: Rollout, counts: Counts) -> list[str]:
    """Returns the signals whose rule has changed, or that now have enough sessions for cuts."""
    wanted = wanted_rules(rollout)

    def can_get_cuts(name: str) -> bool:
        waiting = counts.arms(name, UNJUDGED)[0] - counts.arms(name, GOOD)[0]
        return name in wanted and not wanted[name].cuts and waiting >= MIN_SESSIONS

    names = sorted(wanted.keys() | rollout.rules.keys())
    return [n for n in names if wanted.get(n) != rollout.rules.get(n) or can_get_cuts(n)]


def calibrate(connection: sa.Connection, rollout: Rollout, due: list[str]) -> Rollout:
    """Returns the rollout with its new rules, and counts its sessions by them."""
    assert rollout.id
    rollout = replace(rollout, rules=wanted_rules(rollout))
    for name in due:
        has_signal = evidence.c.signals.contains(f'"{name}":', autoescape=True)
        query = sa.select(evidence).where(evidence.c.rollout == rollout.id, has_signal)
        rows = [SessionEvidence.of(row) for row in connection.execute(query)]
        rows = sorted((r for r in rows if name in r.signals), key=lambda r: (r.session, r.token))
        changes = Changes()
        for row in rows:
            changes.remove(row)
            row.judge(name, row.signals[name][2], rollout)
        if (rule := rollout.rules.get(name)) and not rule.cuts:
            rollout = replace(rollout, rules=rollout.rules | {name: _with_cuts(name, rule, rows)})
        for row in rows:
            row.judge(name, row.signals[name][2], rollout)
            changes.put(row)
        changes.save(connection)
    session_counts.forget_floors(connection, [rollout.id or 0])
    return rollout


def _with_cuts(name: str, rule: Cutoffs, rows: list[SessionEvidence]) -> Cutoffs:
    """Takes the cuts from some of stable's sessions, which then stay out of this signal's test."""
    waiting = [row for row in rows if row.canary is False and row.signals[name][0] == UNJUDGED]
    if len(waiting) < MIN_SESSIONS:
        return rule
    chosen = waiting[:MIN_SESSIONS]
    for row in chosen:
        row.signals[name] = (BASELINE, *row.signals[name][1:])
    return replace(rule, cuts=signals.named(name).cuts([r.signals[name][1] for r in chosen], rule))
