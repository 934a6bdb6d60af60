"""The rollouts in progress, and one rollout with a chart of its evidence."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flask import Response
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import evidence, queries, storage
from skillramp.catalog.controller.status import status
from skillramp.catalog.controller.worst_sessions import worst_sessions
from skillramp.catalog.insight import shared_failures
from skillramp.catalog.insight.records import is_owner
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store import transaction
from skillramp.core.errors import Refused
from skillramp.core.protocol.rollouts import Status
from skillramp.core.reasons import Reason, reason
from skillramp.core.skill.names import key
from skillramp.rollout import commands
from skillramp.rollout.evidence import Counts
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.signals import WATCH_PREFIX
from skillramp.rollout.state import Rollout

# Evidence multiplies, so the scale is logarithmic. A value beyond it is drawn at its edge.
_LOWEST, _HIGHEST = 0.1, 1000
_TICKS = (0.1, 1, 10, 100, 1000)


@dataclass(frozen=True)
class Chart:
    points: list[tuple[float, float]]
    limit: float
    seconds: float
    ticks: list[tuple[float, float]]  # a value, and its height


def chart(series: Sequence[tuple[float, float]], limit: float, start: float, end: float) -> Chart:
    """Returns the chart of `series`. The line starts at 1, which means no evidence either way."""
    width = max(end - start, 1e-9)
    points = [
        (round(min(max(100 * (at - start) / width, 0), 100), 2), _height(value))
        for at, value in [(start, 1), *series]
    ]
    return Chart(points, _height(limit), end - start, [(tick, _height(tick)) for tick in _TICKS])


def _height(value: float) -> float:
    shown = min(max(value, _LOWEST), _HIGHEST)
    return round(100 * math.log(_HIGHEST / shown) / math.log(_HIGHEST / _LOWEST), 2)


_ENDED = 15
_HISTORY = 20
_EARLIER = 5
_WORST = 10


@dataclass(frozen=True)
class _ListedRollout:
    rollout: Rollout
    attempt: int
    counts: Counts
    yanked: bool


@page("/rollouts", "readers")
def rollouts(context: RequestContext) -> Response:
    visible = context.view.visible(context.caller)
    with context.node.store.read_together() as connection:
        alarms, watched = queries.watched_ids(connection, visible)
        going = queries.open_ids(connection, visible)
        shown = page_of([*alarms, *going, *watched])
        ended = queries.ended_ids(connection, visible, _ENDED)
        counts = evidence.counts_of(connection, [*shown.rows, *ended])
        found = queries.with_attempts(connection, [*shown.rows, *ended])
        updates = storage.load(connection, {key(each.name) for each, _ in found.values()}, 0)
        last_entry = transaction.last_entry(connection)
    rows = {
        number: _ListedRollout(
            each, attempt, counts[number], each.canary in updates[key(each.name)].history.yanked
        )
        for number, (each, attempt) in found.items()
    }
    groups = {"alarms": alarms, "going": going, "watched": watched, "ended": ended}
    return render(
        "rollouts.html",
        page=shown,
        totals={name: len(ids) for name, ids in groups.items()},
        rows={name: [rows[n] for n in ids if n in rows] for name, ids in groups.items()},
        last_entry=last_entry,
    )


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
        readings = queries.evidence_over_time(connection, shown) if shown else []
        was_given = shown and (shown.step_at or shown.promotion)
        errors = queries.error_codes(connection, shown, update.now) if shown and was_given else None
        shadow_errors = queries.shadow_error_codes(connection, shown) if shown else []
        worst = []
        if shown and is_owner(context.caller, skill):
            same = [
                each for n, each in attempts.items() if n <= number and each.canary == shown.canary
            ]
            worst = worst_sessions(connection, same, context.view.settings, _WORST)
        may_steer = is_latest and context.caller.role == "operator"
        actions = dict(_possible(update, skill.versions_in_use)) if may_steer else {}
        last_entry = transaction.last_entry(connection)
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
        last_entry=last_entry,
        on_trial=_on_trial(update),
        charts=_charts(readings, shown, found, update.now) if shown else {},
        shadow_errors=shadow_errors,
        errors=errors,
        worst=worst,
        shared=shared_failures.count(store, skill.name) if worst else 0,
        history=history[:_HISTORY],
        more=len(history) > _HISTORY,
        actions=actions,
    )


def _chosen(attempts: Mapping[int, Rollout], latest: Rollout | None) -> tuple[int, Rollout | None]:
    number = whole_number("attempt", len(attempts) if latest else 0)
    if number > len(attempts):
        raise NotFound(gettext("This skill has had no rollout number %(number)s.", number=number))
    return number, attempts.get(number)


def _on_trial(update: RolloutUpdate) -> str | None:
    """Returns the version that Roll back takes back. Under a pin, nobody gets any other."""
    return update.history.pin or (update.rollout.canary if update.rollout else None)


def _possible(update: RolloutUpdate, in_use: Container[str]) -> Iterator[tuple[str, str | None]]:
    """Yields each command that would do something now, and the version that it leaves stable."""
    tried: list[tuple[str, Callable[[RolloutUpdate, Reason], None]]] = [
        *(each for each in commands.PLAIN.items() if each[0] != "rollback"),
        # In a freeze, or once the guards have stopped, a percent can only fall.
        *(("set", partial(commands.set_percent, percent=percent)) for percent in (0, 1)),
    ]
    if version := _on_trial(update):
        tried += [("rollback", partial(commands.rollback_version, version=version, in_use=in_use))]
    for action, command in tried:
        trial = update.trial()
        try:
            command(trial, reason("verbatim", text=""))
        except Refused:
            continue
        if trial.entries:
            yield action, trial.history.pin or trial.history.stable


def _charts(
    readings: list[tuple[float, dict[str, float]]], rollout: Rollout, found: Status, now: float
) -> dict[str, Chart]:
    """Returns a chart for each test that is on. The canary's end where the watch's begin."""
    began = rollout.started_at or rollout.created_at
    end = now if rollout.phase != "ended" else readings[-1][0] if readings else rollout.state_at
    promoted = _promoted_at(readings, rollout, began, end)
    charts = {}
    for name, test in found.tests.items():
        if test.evidence is not None:
            series = [(at, values[name]) for at, values in readings if name in values]
            start, stop = (promoted, end) if name.startswith(WATCH_PREFIX) else (began, promoted)
            charts[name] = chart([*series, (stop, test.evidence)], test.limit, start, stop)
    return charts


def _promoted_at(
    readings: list[tuple[float, dict[str, float]]], rollout: Rollout, began: float, end: float
) -> float:
    """Returns when the watch began, or `end` if there was none."""
    if rollout.phase == "watched":
        return rollout.state_at
    before = [at for at, values in readings if f"{WATCH_PREFIX}errors" not in values]
    return end if len(before) == len(readings) else max(before, default=began)
