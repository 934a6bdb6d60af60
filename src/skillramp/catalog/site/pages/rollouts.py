"""The rollouts in progress, and one rollout with its evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import sqlalchemy as sa
from flask import Response
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.chart import Chart, chart
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.errors import Refused
from skillramp.package.names import key
from skillramp.rollout import commands, session_counts, storage
from skillramp.rollout.analysis import evidence
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import OPEN, Rollout
from skillramp.rollout.status import Status, status
from skillramp.store import tables, transaction
from skillramp.telemetry.daily_totals import DAY_S

_ENDED = 15
_HISTORY = 20
_ERRORS = 8
_EARLIER = 5

# A skill's rollouts are numbered from 1. Their ids would betray how many hidden ones there are.
_others = tables.rollouts.alias()
_ATTEMPT = (
    sa.select(sa.func.count())
    .where(_others.c.skill == tables.rollouts.c.skill, _others.c.id <= tables.rollouts.c.id)
    .scalar_subquery()
)


@page("/rollouts", "readers")
def rollouts(context: RequestContext) -> Response:
    visible, table = context.view.visible(context.caller), tables.rollouts
    newest = sa.select(table.c.id, table.c.skill).order_by(table.c.id.desc())

    def ids(connection: sa.Connection, condition: Any) -> Iterator[int]:
        with connection.execute(newest.where(condition)) as found:
            yield from (number for number, skill in found if skill in visible)

    with context.node.store.read_together() as connection:
        shown = page_of(list(ids(connection, table.c.state.in_(OPEN))))
        ended = list(islice(ids(connection, table.c.state.not_in(OPEN)), _ENDED))
        going, ended_rows = _rows(connection, shown.rows), _rows(connection, ended)
    return render("rollouts.html", page=shown, going=going, ended=ended_rows)


def _rows(connection: sa.Connection, ids: Sequence[int]) -> list[tuple[Any, ...]]:
    """Each rollout, its attempt, and the sessions and the failed sessions of its two arms."""
    table, counts = tables.rollouts, session_counts.counts(connection, ids)
    query = sa.select(table.c.id, table.c.data, _ATTEMPT).where(table.c.id.in_(ids))
    return [
        (
            msgspec.convert(data, Rollout),
            attempt,
            evidence.arms(counts[number]),
            evidence.arms(counts[number], evidence.FAILED),
        )
        for number, data, attempt in connection.execute(query.order_by(table.c.id.desc()))
    ]


@page("/rollouts/<name>", "readers")
def rollout(context: RequestContext, name: str) -> Response:
    skill, store, before = context.skill(name), context.node.store, whole_number("before", 0)
    with store.read_together() as connection:
        update = storage.load_one(connection, skill.name, store.clock())
        attempts = _attempts(connection, skill.name)
        number, shown = _chosen(attempts, update.rollout)
        is_latest = shown == update.rollout
        found = status(connection, replace(update, rollout=shown))
        history = transaction.history(connection, key(name), before=before, most=_HISTORY + 1)
        started = shown if shown and shown.step_at else None
        charts = _charts(connection, started, found, update.now) if started else None
        errors = _errors(connection, started, update.now) if started else []
    return render(
        "rollout.html",
        skill=skill,
        rollout=shown,
        is_latest=is_latest,
        earlier=[(n, each) for n, each in attempts.items() if not number or n < number][:_EARLIER],
        status=found,
        charts=charts,
        errors=errors,
        history=history[:_HISTORY],
        more=len(history) > _HISTORY,
        actions=list(_possible(update)) if is_latest and context.caller.role == "operator" else [],
    )


def _attempts(connection: sa.Connection, name: str) -> dict[int, Rollout]:
    """By number, newest first."""
    table = tables.rollouts
    query = sa.select(table.c.data).filter_by(skill=key(name)).order_by(table.c.id)
    found = enumerate(msgspec.convert(connection.scalars(query).all(), list[Rollout]), 1)
    return dict(reversed(list(found)))


def _chosen(attempts: Mapping[int, Rollout], latest: Rollout | None) -> tuple[int, Rollout | None]:
    number = whole_number("attempt", len(attempts) if latest else 0)
    if number > len(attempts):
        raise NotFound(gettext("This skill has had no rollout number %(number)s.", number=number))
    return number, attempts.get(number)


def _possible(update: RolloutUpdate) -> Iterator[str]:
    """Each command is tried on a copy, so a button is shown exactly when it would do something."""
    setting = {"set": partial(commands.set_percent, percent=1)}
    for action, command in (commands.PLAIN | setting).items():
        trial = deepcopy(update)
        try:
            command(trial, "")
        except Refused:
            continue
        if trial.entries:
            yield action


def _charts(
    connection: sa.Connection, rollout: Rollout, found: Status, now: float
) -> tuple[float, float, dict[str, Chart]]:
    """When the charts begin and end, and one for each test that is on."""
    table = tables.readings
    query = sa.select(table.c.at, table.c.data).filter_by(rollout=rollout.id).order_by(table.c.at)
    readings = [
        (at, data["guards"] | {"safety": data["safety"]}) for at, data in connection.execute(query)
    ]
    start = rollout.created_at
    end = now if rollout.live else readings[-1][0] if readings else rollout.state_at
    charts = {}
    for name, test in found.tests.items():
        if test.evidence is not None:
            series = [(at, values[name]) for at, values in readings if name in values]
            charts[name] = chart([*series, (end, test.evidence)], test.limit, start, end)
    return start, end, charts


def _errors(connection: sa.Connection, rollout: Rollout, now: float) -> list[tuple[str, int, int]]:
    """Error codes with their calls on the canary and on stable, over the rollout's days."""
    table, end = tables.totals, now if rollout.live else rollout.state_at
    query = (
        sa.select(table.c.label, table.c.version, sa.func.sum(table.c.count))
        .filter_by(skill=key(rollout.name), metric="code")
        .where(table.c.day.between(int(rollout.created_at // DAY_S), int(end // DAY_S)))
        .where(table.c.version.in_([rollout.canary, rollout.stable or ""]))
        .group_by(table.c.label, table.c.version)
    )
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for code, version, count in connection.execute(query):
        counts[code][version != rollout.canary] += int(count)
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:_ERRORS]
    return [(code, counts[code][0], counts[code][1]) for code in commonest]
