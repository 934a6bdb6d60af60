"""Works out which rollout and arm each event is evidence for, or why it is left out."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller.evidence import EvidenceKey, EvidenceWriter, why_not_counted
from skillramp.catalog.ingest.checks import Target
from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import ABOUT_EVERY_SKILL, events
from skillramp.catalog.store.view import View
from skillramp.core.assign import BUCKETS, may_see, share
from skillramp.core.protocol.events import CallEvent, FeedbackEvent, MeasureEvent
from skillramp.core.snapshot import Caller
from skillramp.rollout.evidence import ArmEvent, is_evidence
from skillramp.rollout.signals import LeftOut

_LOCK = int.from_bytes(b"measures")
_OF_SESSIONS = events.c.session.in_(sa.bindparam("sessions", expanding=True))
_MEASURES = sa.select(events.c.id, events.c.session, events.c.detail).where(
    _OF_SESSIONS, ABOUT_EVERY_SKILL
)
_USES = (
    sa.select(events.c.session, events.c.token, events.c.skill)
    .distinct()
    .where(_OF_SESSIONS, events.c.type.in_(("call", "feedback")))
)


class SessionMeasure(NamedTuple):
    """A measure that names no skill, and so is about each skill that its session uses."""

    caller: Caller
    event: MeasureEvent


class BatchEvidence:
    """Collects what one batch of events adds to the evidence of rollouts."""

    def __init__(self, connection: sa.Connection, view: View, caller: Caller, now: float) -> None:
        self._connection, self._view, self._caller, self._now = connection, view, caller, now
        self._reports: defaultdict[EvidenceKey, list[ArmEvent]] = defaultdict(list)
        self._left_out: Counter[tuple[int, LeftOut]] = Counter()
        self._of_sessions: defaultdict[str, list[SessionMeasure]] = defaultdict(list)
        self._skills: dict[int, str] = {}  # by rollout

    def add(self, event: CallEvent | FeedbackEvent | MeasureEvent, target: Target) -> None:
        skill = self._view.skills[target.skill]
        period = skill.now
        if (number := period.rollout) is None:
            return
        self._skills[number] = target.skill
        found: ArmEvent | LeftOut = "other_version"
        if self._view.offered_to(self._caller, skill).now.rollout is None:
            found = "other_team"
        elif not isinstance(event, MeasureEvent):
            found = _report_of_use(event, target, number)
        elif event.not_judged:
            found = event.not_judged
        elif event.version is None:
            found = ArmEvent(event)
        elif event.version in (period.canary, period.stable):
            found = ArmEvent(event, event.version == (period.canary or period.stable))
        elif period.canary is None:  # a late report about the version that this one replaced
            found = ArmEvent(event, False)
        if isinstance(found, ArmEvent):
            self._reports[number, event.session].append(found)
        else:
            self._left_out[number, found] += 1

    def add_for_every_skill(self, event: MeasureEvent) -> None:
        self._of_sessions[event.session].append(SessionMeasure(self._caller, event))

    def save(self) -> None:
        """Call it after the batch's records are stored, since they say what a session used."""
        if not (self._skills or self._of_sessions):
            return
        self._take_turns()
        uses = self._uses(self._of_sessions)
        used = {which for session in self._of_sessions for which in self._keys(session, uses)}
        writer = EvidenceWriter(self._connection, self._skills, {*self._reports, *used}, self._now)
        had_calls = {which for which in (*self._reports, *used) if writer.has_calls(which)}
        self._write_reports(writer)
        # A session that was known gets this batch's measures, and a new one all that are stored.
        new = {which for which in self._reports if writer.has_calls(which)} - had_calls
        stored = self._stored_measures({session for _, session in new})
        uses |= self._uses(stored.keys() - uses.keys())
        for which in used & had_calls:
            self._write_measures(writer, which, self._of_sessions[which[1]], uses[which[1]])
        for which in (each for each in new if each[1] in stored):
            self._write_measures(writer, which, stored[which[1]], uses[which[1]])
        writer.save()

    def _write_reports(self, writer: EvidenceWriter) -> None:
        causes = {n: why_not_counted(self._caller, each) for n, each in writer.rollouts.items()}
        for (number, cause), count in self._left_out.items():
            if number in causes:
                writer.counts[number].leave_out(causes[number] or cause, count)
        for which, reports in self._reports.items():
            if not_counted := causes.get(which[0]):
                writer.counts[which[0]].leave_out(not_counted, len(reports))
            elif which[0] in causes:
                judge = writer.rollouts[which[0]].plan.judge_id
                current = [each for each in reports if not _is_of_other_judge(each, judge)]
                if outdated := len(reports) - len(current):
                    writer.counts[which[0]].leave_out("other_judge", outdated)
                writer.add(which, self._caller.name, current)

    def _write_measures(
        self,
        writer: EvidenceWriter,
        which: EvidenceKey,
        measures: list[SessionMeasure],
        uses: set[tuple[str, str]],
    ) -> None:
        number, skill = which[0], self._skills[which[0]]
        callers = {token for token, _ in uses}
        for caller, event in measures:
            # A token that made calls speaks of its own session, though another may have its id.
            is_elsewhere = caller.name in callers and (caller.name, skill) not in uses
            if is_elsewhere or not may_see(caller, self._view.skills[skill]):
                continue
            if cause := why_not_counted(caller, writer.rollouts[number]):
                writer.counts[number].leave_out(cause)
            else:
                writer.add(which, caller.name, [ArmEvent(event)])

    def _take_turns(self) -> None:
        """Keeps a session's first call and a measure for every skill from missing each other."""
        if self._connection.dialect.name == "postgresql":
            lock = "pg_advisory_xact_lock" + ("" if self._of_sessions else "_shared")
            self._connection.exec_driver_sql(f"SELECT {lock}({_LOCK})")

    def _uses(self, sessions: Collection[str]) -> defaultdict[str, set[tuple[str, str]]]:
        """Returns each token that used a skill in each of these sessions, with that skill."""
        found = defaultdict(set)
        for some in bulk.chunks(sessions):
            for session, token, skill in self._connection.execute(_USES, {"sessions": some}):
                found[session].add((token, skill))
        return found

    def _keys(
        self, session: str, uses: defaultdict[str, set[tuple[str, str]]]
    ) -> list[EvidenceKey]:
        states = {skill: self._view.skills.get(skill) for _, skill in uses[session]}
        found = {state.now.rollout: s for s, state in states.items() if state and state.now.rollout}
        self._skills |= found
        return [(number, session) for number in found]

    def _stored_measures(self, sessions: Collection[str]) -> dict[str, list[SessionMeasure]]:
        found = defaultdict(list)
        for some in bulk.chunks(sessions):
            rows = self._connection.execute(_MEASURES, {"sessions": some})
            for id, session, detail in rows:
                event = MeasureEvent(id=id, session=session, values=detail["values"])
                found[session].append(SessionMeasure(msgspec.convert(detail["by"], Caller), event))
        return found


def _is_of_other_judge(report: ArmEvent, judge: str | None) -> bool:
    return isinstance(report.event, MeasureEvent) and report.event.judge not in (None, judge)


def _report_of_use(
    event: CallEvent | FeedbackEvent, target: Target, rollout: int
) -> ArmEvent | LeftOut:
    """The server works out the arm itself, so a report about any other version does not count."""
    assigned = target.assignment
    if event.forced:
        return "chosen_version"
    if not assigned or assigned.version != target.version:
        return "other_version"
    if isinstance(event, CallEvent) and not is_evidence(event):
        return "not_run"
    if assigned.trial and assigned.trial.rollout == rollout:
        return ArmEvent(event, assigned.arm == "canary", share(assigned.trial.percent))
    if assigned.watched_by == rollout:
        return ArmEvent(event, True, BUCKETS)
    return "always_canary" if assigned.arm == "canary" and not assigned.trial else "earlier_session"
