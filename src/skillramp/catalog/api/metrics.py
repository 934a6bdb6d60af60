"""Prometheus metrics. They are read from the database, so every node gives the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from flask import Response
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import evidence, shadow, storage
from skillramp.catalog.insight import usage
from skillramp.catalog.store.lease import silent_for_s
from skillramp.catalog.sync.publish import refused
from skillramp.core.skill.names import key
from skillramp.rollout.signals import LEFT_OUT_PREFIX, MEASURE_PREFIX


@route("GET", "/metrics", "readers", response="text/plain")
def metrics(context: RequestContext) -> Response:
    """Returns metrics of the skills that the caller may see, and of this node's health."""
    text = generate_latest(_Collector(context))
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass(frozen=True)
class _Collector:
    context: RequestContext

    def collect(self) -> Iterator[Metric]:
        context, row = self.context, self.context.state.catalog
        yield from ProcessCollector(registry=None).collect()
        yield _gauge("skills", "Skills listed.", len(context.view.visible(context.caller)))
        decides = context.node.leads and not silent_for_s(row.ticked_at, context.node.store.clock())
        yield _gauge("leader", "1 on the node that syncs and decides.", decides)
        yield _gauge("sync_failing", "1 while the branch cannot be read.", bool(row.sync_error))
        yield _calls(context)
        yield from _rollouts(context)
        if context.caller.reads_all:
            waiting = usage.unannounced_changes(context.node.store, row.announced)
            yield _gauge("webhooks_waiting", "Changes not yet announced.", waiting)
            refusals = len(refused(context.node.store))
            yield _gauge("refusals", "Skills and files that sync refuses.", refusals)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"skillramp_{name}", about, value)


def _calls(context: RequestContext) -> Metric:
    visible = context.view.visible(context.caller)
    calls = CounterMetricFamily("skillramp_calls", "Calls.", labels=("skill", "version", "outcome"))
    for skill, version, outcome, count in usage.call_counts(context.node.store):
        if skill in visible:
            calls.add_metric((visible[skill].name, version, outcome), int(count))
    return calls


def _rollouts(context: RequestContext) -> tuple[Metric, ...]:
    def family(name: str, about: str, *labels: str) -> GaugeMetricFamily:
        labelled = ("skill", "version", *labels)
        return GaugeMetricFamily(f"skillramp_rollout_{name}", about, labels=labelled)

    state = family("state", "1 for the state of a skill's latest rollout.", "state")
    percent = family("percent", "A live canary's share of new sessions.")
    sessions = family("sessions", "Sessions that have reported.", "arm")
    bad = family("bad_sessions", "Sessions that a guard counts as bad.", "arm", "signal")
    measured = family("measure_sessions", "Sessions that reported a measure.", "arm", "measure")
    means = family("measure_mean", "The mean of a measure over its sessions.", "arm", "measure")
    tests = family("evidence", "The evidence of a guard, a safety test or a watch.", "test")
    left_out = family("reports_left_out", "Reports that are no evidence.", "cause")
    watched = family("watched_until", "When a promoted version's watch ends, in Unix time.")
    alarm = family("alarm", "1 while a watched version is worse than the previous one's history.")
    shadows = family("shadow_sessions", "Sessions of a shadow, by what was found.", "found")
    visible = context.view.visible(context.caller)
    with context.node.store.read() as connection:
        latest = [each for each in storage.latest_rollouts(connection) if key(each.name) in visible]
        judged = {e.id: e for e in latest if e.phase in ("canary", "watched") and e.id}
        assessed = evidence.assess(connection, judged)
        frozen = storage.freeze_in_force(connection) is not None
        for each in (each for each in latest if each.phase == "shadow"):
            figures = vars(shadow.counts(connection, each))
            for name in ("sessions", "differing", "failed", "stable_failed"):
                label = "compared" if name == "sessions" else name
                shadows.add_metric((each.name, each.canary, label), figures[name])
    for rollout in latest:
        state.add_metric((rollout.name, rollout.canary, rollout.state), 1)
    for found in assessed.values():
        rollout, counts = found.rollout, found.counts
        labels = (rollout.name, rollout.canary)
        if rollout.phase == "watched":
            watched.add_metric(labels, rollout.watched_until or 0)
            alarm.add_metric(labels, any(t.evidence >= t.limit for t in found.watch.values()))
        else:
            percent.add_metric(labels, rollout.offered_percent)
        for canary, arm in ((False, "stable"), (True, "canary")):
            sessions.add_metric((*labels, arm), counts.sessions()[canary])
            for signal, count in found.bad_sessions(canary).items():
                bad.add_metric((*labels, arm, signal), count)
            for name in counts.with_prefix(MEASURE_PREFIX):
                signal = MEASURE_PREFIX + name
                measured.add_metric((*labels, arm, name), counts.sessions(signal)[canary])
                if (mean := counts.mean(signal, canary)) is not None:
                    means.add_metric((*labels, arm, name), mean)
        for test, (value, _) in found.tests().items():
            tests.add_metric((*labels, test), value)
        for cause, count in counts.with_prefix(LEFT_OUT_PREFIX).items():
            left_out.add_metric((*labels, cause), count)
    freeze = _gauge("frozen", "1 while rollouts are frozen.", frozen)
    of_arms = sessions, bad, measured, means
    return state, percent, *of_arms, tests, left_out, shadows, watched, alarm, freeze
