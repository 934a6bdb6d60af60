"""Plays rollouts against made-up traffic. Its events go through the code that the server uses."""

import heapq
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

import numpy as np

from skillramp.core.assign import BUCKETS, bucket, share
from skillramp.core.protocol.events import MeasureEvent
from skillramp.core.reasons import reason
from skillramp.rollout import commands
from skillramp.rollout.assessment import Assessment
from skillramp.rollout.decide import decide
from skillramp.rollout.evidence import ArmEvent, Counts, SessionEvidence
from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate
from skillramp.rollout.scores import Blocks, Judging, Scores
from skillramp.rollout.signals import LATENCY, Measure
from skillramp.rollout.state import Rollout
from skillramp.rollout.traffic import DAY_S, SKILL, Behaviour, Reported, Traffic
from skillramp.rollout.watch import Watch

STABLE, CANARY = "1.0.0", "1.1.0"
USUAL_BAD_RATE = 0.1  # of a measure for which no rates are given
ENDINGS = ("promoted", "rolled_back", "inconclusive")
UNWATCHED_S = 30 * DAY_S  # how long harm is counted after a promotion that nothing can take back


@dataclass(frozen=True)
class Pace:
    """How finely a simulation runs. The real controller ticks every second."""

    growth: float = 0.05  # a tick comes after this share of the time since the last change
    most_sessions: float = math.inf  # between two ticks
    in_full: float = math.inf  # of the sessions between two ticks. The others are plain.
    history: int = 1000  # stable's sessions from before the rollout, for the watch
    scores_at_once: bool = True  # or else latency waits, as it does on a busy server
    tick_s: float = 0  # if set, ticks and events come at whole multiples of this


# Its work does not grow with the traffic.
QUICK = Pace(growth=0.25, in_full=1, history=300, scores_at_once=False)


@dataclass
class SimulatedRollout:
    ending: str = ""
    seconds: float = 0  # until its first promotion, or else until its end
    promotion: str | None = None
    rechecks: int = 0
    canary_sessions: int = 0  # until its first promotion, or else until its end
    sessions_since_break: int = 0  # that got the new version
    harmed: float = 0  # sessions that went wrong, and would not have on stable
    later_sessions: int = 0  # after its first promotion
    later_on_stable: int = 0
    why: str = ""


@dataclass(frozen=True)
class SimulatedEnding:
    state: str
    chance: float
    median_seconds: float | None
    median_canary_sessions: float | None
    mean_sessions_harmed: float | None  # failed or bad with the new version, beyond stable's rate


@dataclass(frozen=True)
class Forecast:
    runs: int
    endings: list[SimulatedEnding]
    promoted_on_time: float  # the chance of a promotion after `promote_after`, without proof
    rolled_back_after_promotion: float


def forecast(
    plan: Plan,
    sessions_a_day: float,
    stable_rate: float,
    canary_rate: float,
    runs: int = 300,
    measures: Mapping[str, tuple[float, float]] | None = None,
) -> Forecast:
    """Returns how seeded rollouts end. Each starts at once, and is approved whenever it asks.

    `measures` gives, by name, how often a session is bad on stable and on the canary. Every session
    that does not fail reports each of those, and each that the plan names.
    """
    rates = {each.name: (USUAL_BAD_RATE,) * 2 for each in plan.measures} | dict(measures or {})
    judged = [m for m in plan.measures_by_signal().values() if m.better and m.name in rates]
    stable, canary = (
        Behaviour(errors, wrong={each: rates[each.name][arm] for each in judged})
        for arm, errors in enumerate((stable_rate, canary_rate))
    )
    traffic = Traffic(sessions_a_day, stable, canary)
    random = Random(0)
    pool = [_earlier_session(traffic, random) for _ in range(1000)]
    played = [Simulation(plan, traffic, seed, QUICK, pool=pool).play() for seed in range(runs)]
    endings = []
    for state in ENDINGS:
        ended = [run for run in played if run.ending == state]
        endings.append(
            SimulatedEnding(
                state,
                len(ended) / runs,
                statistics.median(run.seconds for run in ended) if ended else None,
                statistics.median(run.canary_sessions for run in ended) if ended else None,
                statistics.fmean(run.harmed for run in ended) if ended else None,
            )
        )
    on_time = sum(run.promotion == "time" for run in played)
    later = sum(bool(run.promotion) and run.ending == "rolled_back" for run in played)
    return Forecast(runs, endings, on_time / runs, later / runs)


@dataclass
class _Tables:
    """What the server's tables hold of one rollout."""

    counts: Counts = field(default_factory=Counts)
    scores: Scores = field(default_factory=Scores)
    blocks: Blocks = field(default_factory=dict)
    on_stable: list[SessionEvidence] = field(default_factory=list)


class _Session(NamedTuple):
    evidence: SessionEvidence
    tables: _Tables
    canary: bool
    share: int
    times: int = 1


class Simulation:
    """One rollout, from its first step to its end."""

    def __init__(
        self,
        plan: Plan,
        traffic: Traffic,
        seed: int,
        pace: Pace,
        on_events: Callable[[float, list[Reported]], None] | None = None,
        pool: Sequence[SessionEvidence] = (),
    ) -> None:
        """Stable's earlier sessions are drawn from `pool`, if there is one, which is quicker."""
        self._pool = pool
        self._traffic, self._seed, self._pace, self._on_events = traffic, seed, pace, on_events
        self._random, self._numbers = Random(seed), np.random.default_rng(seed)
        self._measures: Mapping[str, Measure] = plan.measures_by_signal()
        history = ReleaseHistory(BranchTip(SKILL, CANARY, SKILL, "L3"), plan, [STABLE])
        self._update, self._tables = RolloutUpdate(history, None, now=0), _Tables()
        self._update.begin(CANARY)
        self._update.start_steps(reason("on_branch"))
        # What happens next: a session's events arrive, or with none it is due to be judged.
        self._agenda: list[tuple[float, bool, int, _Session, list[Reported]]] = []
        self._order, self._changed_at = count(), 0.0
        self._earlier: deque[SessionEvidence] = deque(maxlen=pace.history)
        self.outcome = SimulatedRollout()

    @property
    def rollout(self) -> Rollout:
        assert self._update.rollout
        return self._update.rollout

    def assessment(self) -> Assessment:
        return Assessment(self.rollout, self._tables.counts, self._tables.scores)

    def play(self, *, watched: bool = True) -> SimulatedRollout:
        """Plays until the watch ends, or without `watched` until the first promotion."""
        update, outcome = self._update, self.outcome
        while self.rollout.phase != "ended" and self.rollout.state != "inconclusive":
            if self.rollout.phase == "watched" and (not watched or update.why_no_recheck()):
                break
            self.tick()
        outcome.ending, outcome.why = self.rollout.state, str(self.rollout.why)
        outcome.promotion = outcome.promotion or self.rollout.promotion
        if watched and outcome.ending == "promoted" and not outcome.later_sessions:
            later = self._traffic.sessions_between(0, self.rollout.plan.watch_s or UNWATCHED_S)
            outcome.harmed += later * self._traffic.harm(update.now)
        return outcome

    def tick(self) -> None:
        update, outcome, before = self._update, self.outcome, self.rollout
        start, update.now = update.now, self._next_tick()
        self._begin_sessions(start, update.now)
        self._judge()
        commands.apply(update, decide(self.assessment(), update.now))
        if self.rollout.state == "awaiting_approval":
            commands.approve(update, reason("on_branch"))
        if not outcome.promotion:
            outcome.seconds, outcome.promotion = update.now, self.rollout.promotion
        if self.rollout is not before and self.rollout.live:
            self._changed_at = update.now
        if before.phase == "watched" and self.rollout.live:
            self._earlier.extendleft(self._tables.on_stable)
            self._tables = _Tables()
            outcome.rechecks += 1

    def _next_tick(self) -> float:
        rollout, traffic, pace, now = self.rollout, self._traffic, self._pace, self._update.now
        if pace.tick_s:
            return now + pace.tick_s
        plan, step_at = rollout.plan, rollout.step_at
        changes = (self._changed_at, traffic.breaks_at, *traffic.outage[:2])
        marks = (
            *changes,
            step_at + plan.steps[rollout.step].hold_s,
            step_at + (plan.promote_after_s or 0),
            rollout.clock_at + plan.deadline_s if rollout.live else rollout.watched_until or 0,
        )
        gap_s = DAY_S / traffic.sessions_a_day
        on_canary = rollout.percent / 100 if rollout.live and rollout.percent else 1
        since_s = now - max(each for each in changes if each <= now)
        seconds = max(min(pace.growth * since_s, pace.most_sessions * gap_s), gap_s / on_canary / 2)
        return max(now + 1, min(now + seconds, *(each for each in marks if each > now), math.inf))

    def _begin_sessions(self, start: float, end: float) -> None:
        traffic, rollout = self._traffic, self.rollout
        placed = share(rollout.percent) if rollout.live else BUCKETS
        begun = int(self._numbers.poisson(traffic.sessions_between(start, end)))
        plain = max(begun - int(min(self._pace.in_full, begun)), 0)
        on_canary = int(self._numbers.binomial(plain, placed / BUCKETS)) if plain else 0
        for canary, sessions in ((False, plain - on_canary), (True, on_canary)):
            groups = (
                traffic.plain_sessions(sessions, canary, start, self._numbers) if sessions else ()
            )
            for events, times in groups:
                if times:
                    session = _Session(SessionEvidence(), self._tables, canary, placed, times)
                    self._plan((start + end) / 2, session, events)
        for _ in range(begun - plain):
            id, at = f"s{self._seed}-{next(self._order)}", self._random.uniform(start, end)
            canary = bucket(SKILL, CANARY, id) < placed
            session = _Session(SessionEvidence(), self._tables, canary, placed)
            for offset, events in traffic.session(id, canary, at, self._random):
                self._plan(at + offset, session, events)
            if not canary:
                self._tables.on_stable.append(session.evidence)
            on_canary += canary
        self._note_exposure(start, begun, on_canary)

    def _note_exposure(self, at: float, begun: int, on_canary: int) -> None:
        outcome = self.outcome
        outcome.harmed += on_canary * self._traffic.harm(at)
        outcome.sessions_since_break += on_canary * (at >= self._traffic.breaks_at)
        if outcome.promotion:
            outcome.later_sessions += begun
            outcome.later_on_stable += begun - on_canary
        else:
            outcome.canary_sessions += on_canary

    def _plan(self, at: float, session: _Session, events: list[Reported]) -> None:
        if (tick_s := self._pace.tick_s) and events:
            at = math.ceil(at / tick_s) * tick_s
        heapq.heappush(self._agenda, (at, not events, next(self._order), session, events))

    def _judge(self) -> None:
        """Does what ingest and the ticks would have done since the last simulated tick."""
        rollout, tables, now = self.rollout, self._tables, self._update.now
        if rollout.phase == "watched" and tables.scores.watch is None:
            tables.scores.watch = Watch.of(rollout, tables.on_stable, self._earlier_sessions())
        judging = Judging(rollout, tables.scores, tables.counts)
        while self._agenda and self._agenda[0][0] <= now:
            at, _, _, session, events = heapq.heappop(self._agenda)
            evidence, due_at = session.evidence, session.evidence.due_at
            if events and self._on_events:
                self._on_events(at, events)
            if session.tables is not tables or not (events or due_at == at):
                continue
            if events:
                self._receive(session, events, at)
            else:
                judging.take(evidence, at, session.times)
            if evidence.due_at is not None and evidence.due_at != (due_at if events else None):
                self._plan(evidence.due_at, session, [])
        judging.update_values()
        waiting = [(s, test) for s, test in tables.scores.values.items() if test.unscored]
        if self._pace.scores_at_once or any(s != LATENCY or t.is_worth_scoring for s, t in waiting):
            tables.scores.score_values(self._measures, tables.blocks)
        if judging.has_flags:
            judging.update_flags(tables.counts)

    def _receive(self, session: _Session, events: list[Reported], at: float) -> None:
        evidence, counts = session.evidence, session.tables.counts
        reports = _reports(events, session.canary, session.share)
        at_once = evidence.add("", reports, self._measures, counts, at)
        if session.times > 1:
            evidence.count(counts, self._measures, session.times - 1)
        evidence.schedule(self._measures, self.rollout.plan.window_s, at, at_once=at_once)

    def _earlier_sessions(self) -> Iterator[SessionEvidence]:
        """Yields stable's sessions from before this rollout, as far as the records go back."""
        yield from self._earlier
        count = min(round(30 * self._traffic.sessions_a_day), self._pace.history)
        if self._pool:
            yield from self._random.choices(self._pool, k=count)
        else:
            yield from (_earlier_session(self._traffic, self._random) for _ in range(count))


def _earlier_session(traffic: Traffic, random: Random) -> SessionEvidence:
    session, bursts = (
        SessionEvidence(),
        traffic.session("", False, random.uniform(-DAY_S, 0), random),
    )
    events = [event for _, some in bursts for event in some]
    session.add("", _reports(events, False, 0), {}, Counts(), 0)
    return session


def _reports(events: list[Reported], canary: bool, placed: int) -> list[ArmEvent]:
    return [ArmEvent(e, None if isinstance(e, MeasureEvent) else canary, placed) for e in events]
