"""Turns events into reports of signals, for the rollout that their session is part of."""

import sqlalchemy as sa

from skillramp.package.result import outcome
from skillramp.releases import queries
from skillramp.rollout import signals
from skillramp.rollout.session_counts import Observation
from skillramp.rollout.signals import Value
from skillramp.snapshot.assign import share
from skillramp.snapshot.model import SkillState
from skillramp.telemetry.batch import Target
from skillramp.telemetry.events import Call, Feedback, Measure


def observation(
    connection: sa.Connection, event: Call | Feedback, target: Target
) -> Observation | None:
    """Returns what the event says about its session, or None if it is not evidence."""
    assigned = target.assignment
    # The server works out the arm itself. A report about any other version does not count.
    trial = assigned.trial if assigned and assigned.version == target.version else None
    if event.forced or not (trial and trial.rollout):
        return None
    if isinstance(event, Call):
        reports = _of_call(connection, event, target)
    else:
        reports = {signals.ERRORS.name: False, signals.FEEDBACK.name: not event.good}
    arm = target.version == trial.canary, share(trial.percent)
    return Observation(trial.rollout, event.session, arm, reports) if reports else None


def of_measure(event: Measure, target: Target, skill: SkillState) -> Observation | None:
    assigned = target.assignment and target.assignment.version
    if skill.now.rollout is None or event.version not in (None, assigned):
        return None
    reports = {signals.MEASURE_PREFIX + name: value for name, value in event.values.items()}
    return Observation(skill.now.rollout, event.session, None, reports)


def _of_call(connection: sa.Connection, event: Call, target: Target) -> dict[str, Value]:
    # A release that cannot run has failed. Where a host cannot run either arm, both count alike.
    could_not_run = event.status == "failed" and event.error_code == "UNAVAILABLE"
    ended = "error" if could_not_run else outcome(event.status, event.error_code)
    if ended == "not_run":
        return {}
    reports: dict[str, Value] = {signals.ERRORS.name: "error" in (ended, event.workflow)}
    if "refusal" in (ended, event.workflow):
        reports[signals.REFUSALS.name] = True
    if event.duration_ms is not None and not could_not_run:
        reports[signals.LATENCY.name] = event.duration_ms
    if event.workflow == "assertion" or _failed_an_assertion(connection, event, target):
        reports[signals.ASSERTIONS.name] = True
    if event.observed == "use":
        reports[signals.USE_ONLY.name] = True
    return reports


def _failed_an_assertion(connection: sa.Connection, event: Call, target: Target) -> bool:
    """An older client does not say. It reports a failed assertion as `needs_confirmation`."""
    if event.assertion_failed is None and event.status == "needs_confirmation":
        return bool(queries.manifest_of(connection, target.skill, target.version).assertions)
    return bool(event.assertion_failed)
