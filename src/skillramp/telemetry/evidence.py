"""Turns calls and feedback into evidence for the rollout that is running."""

from skillramp.package.result import outcome
from skillramp.rollout.analysis import evidence
from skillramp.rollout.session_counts import Observation
from skillramp.snapshot.assign import share
from skillramp.telemetry.batch import Target
from skillramp.telemetry.events import Call, Feedback

_MARKS = {"fine": 0, "refusal": evidence.REFUSED, "error": evidence.FAILED}


def observation(event: Call | Feedback, target: Target) -> Observation | None:
    """Returns what the event says about its session, or None if it is not evidence."""
    assigned = target.assignment
    # The server works out the arm itself. A report about any other version does not count.
    trial = assigned.trial if assigned and assigned.version == target.version else None
    if not (trial and trial.rollout):
        return None
    if isinstance(event, Feedback):
        marks, duration_ms = 0 if event.good else evidence.DISLIKED, None
    elif (ended := outcome(event.status, event.error_code)) in _MARKS and not event.forced:
        marks, duration_ms = _MARKS[ended], event.duration_ms
    else:
        return None
    is_canary, buckets = target.version == trial.canary, share(trial.percent)
    return Observation(trial.rollout, event.session, is_canary, buckets, marks, duration_ms)
