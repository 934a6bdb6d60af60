"""The rollouts in progress, and one rollout with a chart of its evidence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from flask import Response
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import evidence, queries, storage
from skillramp.catalog.controller.status import status
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store import transaction
from skillramp.core.errors import Refused
from skillramp.core.protocol.rollouts import Status
from skillramp.core.reasons import reason
from skillramp.core.skill.names import key
from skillramp.rollout import commands
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import Rollout

# Evidence multiplies, so the scale is logarithmic. A value beyond it is drawn at its edge.
_LOWEST, _HIGHEST = 0.1, 1000
_TICKS = (0.1, 1, 10, 100, 1000)


@dataclass(frozen=True)
class Chart:
    points: list[tuple[float, float]]
    limit: float
    ticks: list[tuple[float, float]]  # a value, and its height


def chart(series: Sequence[tuple[float, float]], limit: float, start: float, end: float) -> Chart:
    """Returns the chart of `series`. The line starts at 1, which means no evidence either way."""
    width = max(end - start, 1e-9)
    points = [
        (round(min(max(100 * (at - start) / width, 0), 100), 2), _height(value))
        for at, value in [(start, 1), *series]
    ]
    return Chart(points, _height(limit), [(tick, _height(tick)) for tick in _TICKS])


def _height(value: float) -> float:
    shown = min(max(value, _LOWEST), _HIGHEST)
    return round(100 * math.log(_HIGHEST / shown) / math.log(_HIGHEST / _LOWEST), 2)


_ENDED = 15
_HISTORY = 20
_EARLIER = 5


@page("/rollouts", "readers")
def rollouts(context: RequestContext) -> Response:
    visible = context.view.visible(context.caller)
    with context.node.store.read_together() as connection:
        shown = page_of(list(queries.ids(connection, visible, ended=False)))
        ended = list(islice(queries.ids(connection, visible, ended=True), _ENDED))
        counts = evidence.counts_of(connection, [*shown.rows, *ended])
        found = queries.with_attempts(connection, [*shown.rows, *ended])
        updates = storage.load(connection, {key(each.name) for each, _ in found}, 0)
    going: list[tuple[Any, ...]] = []
    ended_rows: list[tuple[Any, ...]] = []
    for each, attempt in found:
        sessions = counts[each.id or 0]
        yanked = each.canary in updates[key(each.name)].history.yanked
        row = each, attempt, sessions.sessions(), sessions.bad(), yanked
        (ended_rows if each.id in ended else going).append(row)
    return render("rollouts.html", page=shown, going=going, ended=ended_rows)


@page("/rollouts/<name>", "readers")
def rollout(context: RequestContext, name: str) -> Response:
    skill, store, before = context.skill(name), context.node.store, whole_number("before", 0)
    with store.read_together() as connection:
        update = storage.load_one(connection, skill.name, store.clock())
        attempts = queries.attempts(connection, skill.name)
        number, shown = _chosen(attempts, update.rollout)
        is_latest = shown == update.rollout
        found = status(connection, replace(update, rollout=shown), context.caller)
        history = transaction.history(connection, key(name), before=before, most=_HISTORY + 1)
        started = shown if shown and shown.step_at else None
        readings = queries.evidence_over_time(connection, started) if started else []
        charts = _charts(readings, started, found, update.now) if started else None
        errors = queries.error_codes(connection, started, update.now) if started else None
        may_steer = is_latest and context.caller.role == "operator"
        actions = list(_possible(update)) if may_steer else []
        last_entry = transaction.history(connection, key(name), most=1)
    wanted = update.history.tip.wanted
    return render(
        "rollout.html",
        skill=skill,
        rollout=shown,
        is_latest=is_latest,
        earlier=[(n, each) for n, each in attempts.items() if not number or n < number][:_EARLIER],
        status=found,
        yanked=shown and shown.canary in update.history.yanked,
        restarts=wanted if wanted in update.history.rolled_back else None,
        next_plan=update.history.plan,
        last_entry=last_entry[0]["id"] if last_entry else 0,
        charts=charts,
        errors=errors,
        history=history[:_HISTORY],
        more=len(history) > _HISTORY,
        actions=actions,
    )


def _chosen(attempts: Mapping[int, Rollout], latest: Rollout | None) -> tuple[int, Rollout | None]:
    number = whole_number("attempt", len(attempts) if latest else 0)
    if number > len(attempts):
        raise NotFound(gettext("This skill has had no rollout number %(number)s.", number=number))
    return number, attempts.get(number)


def _possible(update: RolloutUpdate) -> Iterator[str]:
    """Yields the commands that would do something now, by trying each on a copy."""
    setting = {"set": partial(commands.set_percent, percent=1)}
    for action, command in (commands.PLAIN | setting).items():
        trial = update.trial()
        try:
            command(trial, reason("verbatim", text=""))
        except Refused:
            continue
        if trial.entries:
            yield action


def _charts(
    readings: list[tuple[float, dict[str, float]]], rollout: Rollout, found: Status, now: float
) -> tuple[float, float, dict[str, Chart]]:
    """Returns when the charts begin and end, and a chart for each test that is on."""
    start = rollout.started_at or rollout.created_at
    end = now if rollout.live else readings[-1][0] if readings else rollout.state_at
    charts = {}
    for name, test in found.tests.items():
        if test.evidence is not None:
            series = [(at, values[name]) for at, values in readings if name in values]
            charts[name] = chart([*series, (end, test.evidence)], test.limit, start, end)
    return start, end, charts
