"""Prometheus metrics. They are read from the database, so every node gives the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from flask import Response
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.package.names import key
from skillramp.rollout import session_counts, storage
from skillramp.rollout.analysis import evidence
from skillramp.store.tables import audit, refusals, totals


@route("GET", "/metrics", "readers", answer="text/plain")
def metrics(context: RequestContext) -> Response:
    """Calls and rollouts of the skills that the caller may see, and this node's health."""
    text = generate_latest(_Collector(context))
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass(frozen=True)
class _Collector:
    context: RequestContext

    def collect(self) -> Iterator[Metric]:
        context, row = self.context, self.context.state.catalog
        yield from ProcessCollector(registry=None).collect()
        yield _gauge("skills", "Skills listed.", len(context.view.visible(context.caller)))
        yield _gauge("leader", "1 on the node that syncs and decides.", context.node.leads)
        yield _gauge("sync_failing", "1 while the branch cannot be read.", bool(row.sync_error))
        with context.node.store.read() as connection:
            yield _calls(context, connection)
            yield from _rollouts(context, connection)
            if context.caller.role == "operator":
                news = (audit.c.id > row.announced, audit.c.state.is_not(None))
                waiting = connection.scalar(sa.select(sa.func.count()).where(*news))
                refused = connection.scalar(sa.select(sa.func.count()).select_from(refusals))
                yield _gauge("webhooks_waiting", "Changes not yet announced.", waiting or 0)
                yield _gauge("refusals", "Skills and files that sync refuses.", refused or 0)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"skillramp_{name}", about, value)


def _calls(context: RequestContext, connection: sa.Connection) -> Metric:
    visible = context.view.visible(context.caller)
    calls = CounterMetricFamily("skillramp_calls", "Calls.", labels=("skill", "version", "outcome"))
    columns = (totals.c.skill, totals.c.version, totals.c.label)
    query = sa.select(*columns, sa.func.sum(totals.c["count"])).filter_by(metric="outcome")
    for skill, version, outcome, count in connection.execute(query.group_by(*columns)):
        if skill in visible:
            calls.add_metric((visible[skill].name, version, outcome), int(count))
    return calls


def _rollouts(context: RequestContext, connection: sa.Connection) -> tuple[Metric, ...]:
    def family(name: str, about: str, *labels: str) -> GaugeMetricFamily:
        labelled = ("skill", "version", *labels)
        return GaugeMetricFamily(f"skillramp_rollout_{name}", about, labels=labelled)

    state = family("state", "1 for the state of a skill's latest rollout.", "state")
    percent = family("percent", "A live canary's share of new sessions.")
    sessions = family("sessions", "Sessions that have reported.", "arm")
    failed = family("failed_sessions", "Sessions with an error.", "arm")
    tests = family("evidence", "A guard's evidence, or the safety test's.", "test")
    visible = context.view.visible(context.caller)
    latest = [each for each in storage.latest_rollouts(connection) if key(each.name) in visible]
    live = {each.id: each for each in latest if each.live and each.id}
    for rollout in latest:
        state.add_metric((rollout.name, rollout.canary, rollout.state), 1)
    counts = session_counts.counts(connection, live)
    for number, rollout in live.items():
        of = (rollout.name, rollout.canary)
        percent.add_metric(of, rollout.percent)
        for metric, mark in ((sessions, 0), (failed, evidence.FAILED)):
            for arm, n in zip(
                ("stable", "canary"), evidence.arms(counts[number], mark), strict=True
            ):
                metric.add_metric((*of, arm), n)
        reading = evidence.read(rollout, counts[number])
        for test, value in {**reading.guards, "safety": reading.safety}.items():
            tests.add_metric((*of, test), value)
    return state, percent, sessions, failed, tests
