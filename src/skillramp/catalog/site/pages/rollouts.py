"""The rollouts in progress, and one rollout with its evidence."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from flask import Response
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.chart import Chart, chart
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.errors import Refused
from skillramp.package.names import key
from skillramp.reasons import reason
from skillramp.rollout import commands, queries, session_counts, storage
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.signals import BAD, ERRORS
from skillramp.rollout.state import Rollout
from skillramp.rollout.status import Status, status
from skillramp.store import transaction

_ENDED = 15
_HISTORY = 20
_EARLIER = 5


@page("/rollouts", "readers")
def rollouts(context: RequestContext) -> Response:
    visible = context.view.visible(context.caller)
    with context.node.store.read_together() as connection:
        shown = page_of(list(queries.ids(connection, visible, ended=False)))
        ended = list(islice(queries.ids(connection, visible, ended=True), _ENDED))
        counts = session_counts.counts(connection, [*shown.rows, *ended])
        found = queries.with_attempts(connection, [*shown.rows, *ended])
        updates = storage.load(connection, {key(each.name) for each, _ in found}, 0)
    going: list[tuple[Any, ...]] = []
    ended_rows: list[tuple[Any, ...]] = []
    for each, attempt in found:
        sessions = counts[each.id or 0]
        yanked = each.canary in updates[key(each.name)].history.yanked
        row = each, attempt, sessions.arms(), sessions.arms(ERRORS.name, BAD), yanked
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
        actions=list(_possible(update)) if is_latest and context.caller.role == "operator" else [],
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
        trial = deepcopy(update)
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
