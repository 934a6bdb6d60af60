"""A rollout's evidence without a database, built from events by the controller's own code."""

from skillramp.core.protocol.events import CallEvent, FeedbackEvent, MeasureEvent
from skillramp.rollout.assessment import Assessment
from skillramp.rollout.decide import decide
from skillramp.rollout.evidence import ArmEvent, Counts, SessionEvidence
from skillramp.rollout.scores import Judging, Scores

ABOUT = {"id": "", "session": "", "skill": ""}


def call(code=None, **fields):
    return CallEvent(status="failed" if code else "success", error_code=code, **ABOUT, **fields)


def measure(**values):
    return MeasureEvent(values=values, **ABOUT)


FINE, FAILED, REFUSED = call(), call("TIMEOUT"), call("BIZ_ERROR")
DISLIKED = FeedbackEvent(good=False, **ABOUT)


class Trial:
    def __init__(self, rollout):
        self.rollout, self.counts, self.scores, self._blocks = rollout, Counts(), Scores(), {}
        self._judging = Judging(rollout, self.scores, self.counts)

    def add(self, percent, stable, canary, *events, finished=True):
        """Adds sessions that each report these events, or else one call that went well."""
        measures = self.rollout.plan.measures_by_signal()
        for arm, times in ((False, stable), (True, canary)):
            if times:
                session, placed = SessionEvidence(), round(percent * 100)
                reports = [ArmEvent(each, arm, placed) for each in (FINE, *events)]
                session.add("agent", reports, measures, Counts(), 0)
                session.count(self.counts, measures, times)
                self._judging.take(session, 1e9 if finished else 0, times)
        return self

    def assess(self, rollout=None):
        """Does what a tick does."""
        self._judging.update_values()
        self.scores.score_values(self.rollout.plan.measures_by_signal(), self._blocks)
        self._judging.update_flags(self.counts)
        return Assessment(rollout or self.rollout, self.counts, self.scores)

    def decide(self, now=3600, rollout=None):
        decision = decide(self.assess(rollout), now)
        return decision.step, str(decision.reason)
