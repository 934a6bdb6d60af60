"""Sets the rules for a rollout's numbers from stable's sessions before the rollout."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from skillramp.catalog.store.tables import events
from skillramp.core.skill.names import key
from skillramp.rollout import signals
from skillramp.rollout.signals import LATENCY, MEASURE_PREFIX, Cutoffs, Value
from skillramp.rollout.state import Rollout

MIN_SESSIONS = 30
_ENOUGH_SESSIONS = 500
_MOST_EVENTS = 20_000


def wanted_rules(rollout: Rollout) -> dict[str, Cutoffs]:
    """Returns the rules that the rollout's plan asks for, with the cuts that still fit them."""
    rules = {LATENCY.name: Cutoffs()}
    rules |= {each.signal: Cutoffs(each.better, each.tolerance) for each in rollout.plan.measures}
    for name, old in rollout.rules.items():
        if name in rules and rules[name].better == old.better:
            rules[name] = replace(rules[name], cuts=old.cuts)
    return rules


def rules_at_start(connection: sa.Connection, rollout: Rollout) -> dict[str, Cutoffs]:
    """Returns the rules, with cuts where stable has enough earlier sessions.

    The others get theirs from the rollout's own first sessions: see `calibration`.
    """
    rules = wanted_rules(rollout)
    for name, rule in rules.items():
        signal = signals.named(name)
        with closing(_latest_reports(connection, rollout, name)) as reports:
            values = [signal.fold.value(state, rule) for state in _fold(signal, reports)]
        numbers = [value for value in values if not isinstance(value, bool)]
        if len(numbers) >= MIN_SESSIONS:
            rules[name] = replace(rule, cuts=signal.cuts(numbers, rule))
    return rules


def _latest_reports(
    connection: sa.Connection, rollout: Rollout, name: str
) -> Generator[tuple[tuple[str, str], Value], None, None]:
    columns = events.c.token, events.c.session
    if name == LATENCY.name:
        # An error is left out, since it is often fast for the wrong reason.
        query = sa.select(*columns, events.c.duration_ms)
        query = query.where(events.c.outcome.in_(("fine", "refusal")))
    else:
        query = sa.select(*columns, events.c.detail).where(events.c.type == "measure")
    query = query.where(events.c.skill == key(rollout.name), events.c.version == rollout.stable)
    with connection.execute(query.order_by(events.c.at.desc()).limit(_MOST_EVENTS)) as found:
        for token, session, value in found:
            if isinstance(value, dict):
                value = value["values"].get(name.removeprefix(MEASURE_PREFIX))
            if value is not None:
                yield (token, session), value


def _fold(signal: signals.Signal, reports: Iterable[tuple[tuple[str, str], Value]]) -> list[Any]:
    states: dict[tuple[str, str], Any] = {}
    for session, report in reports:
        if session not in states and len(states) == _ENOUGH_SESSIONS:
            break
        states[session] = signal.fold.add(states.get(session), report)
    return list(states.values())
