"""Made-up traffic for the simulator: sessions as agents and judges report them."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

from numpy.random import Generator

from skillramp.core.protocol.events import CallEvent, FeedbackEvent, MeasureEvent
from skillramp.rollout.signals import Measure

DAY_S = 86400
SKILL = "skill"

Draw = Callable[[Random], float]
Reported = CallEvent | FeedbackEvent | MeasureEvent
# Events that arrive together, with their time since the session began.
Burst = tuple[float, list[Reported]]


@dataclass(frozen=True)
class Behaviour:
    """How the sessions of one version go. Each rate is a share of the sessions."""

    errors: float = 0.01
    refusals: float = 0
    assertions: float = 0
    thumbs_down: float = 0
    call_ms: float = 200  # the median of a log-normal time
    turns: int = 1  # in times the traffic's own number
    each_turn: Mapping[str, Draw] = field(default_factory=dict)  # measures that the agent reports
    judged: Mapping[str, Draw] = field(default_factory=dict)  # those that a judge reports once
    wrong: Mapping[Measure, float] = field(default_factory=dict)  # true or false, from the judge
    sampled: float = 1  # the sessions that the judge looks at


@dataclass(frozen=True)
class Traffic:
    sessions_a_day: float
    stable: Behaviour = Behaviour()
    canary: Behaviour = Behaviour()
    rhythm: float = 0.6  # how far the busiest hour is above the mean. Its calls are slower too.
    another_turn: float = 0.4  # the chance after each turn
    another_call: float = 0.3  # the chance after each call of a turn
    long_pause: float = 0.15  # the chance that a pause between turns is far longer than a window
    judge_delay_s: float = 0  # the mean
    successes_reported: float = 1  # of what the judge finds right
    outage: tuple[float, float, float] = (0, 0, 0)  # its start, its end, and both arms' error rate
    breaks_at: float = 0  # until then, the canary behaves as stable does

    def sessions_between(self, start: float, end: float) -> float:
        """Returns how many sessions are expected to begin in this time."""
        turn = math.tau / DAY_S
        wave = self.rhythm * (math.cos(turn * start) - math.cos(turn * end)) / turn
        return max(self.sessions_a_day * (end - start + wave) / DAY_S, 0)

    def behaviour(self, canary: bool, at: float) -> Behaviour:
        return self.canary if canary and at >= self.breaks_at else self.stable

    def harm(self, at: float) -> float:
        """Returns the share of the canary's sessions that go wrong where stable's would not."""
        new, old = self.behaviour(True, at), self.stable
        return max(0, new.errors - old.errors, *(r - old.wrong[m] for m, r in new.wrong.items()))

    def session(self, id: str, canary: bool, at: float, random: Random) -> list[Burst]:
        how, chance = self.behaviour(canary, at), random.random
        turns = how.turns * _count(self.another_turn, random)
        mu = math.log(how.call_ms) + self.rhythm * math.sin(math.tau * at / DAY_S) / 3
        bursts: list[Burst] = []
        calls, offset = [], 0.0
        for turn in range(turns):
            if turn:
                offset += random.expovariate(1 / (7200 if chance() < self.long_pause else 45))
            made = [
                _call(id, math.exp(random.gauss(mu, 0.5)))
                for _ in range(_count(self.another_call, random))
            ]
            calls += made
            values = {name: draw(random) for name, draw in how.each_turn.items()}
            bursts.append((offset, [*made, _measure(id, values)] if values else [*made]))
        failed = chance() < self._error_rate(how, at)
        if failed or chance() < how.refusals:
            call = random.choice(calls)
            call.status, call.error_code = "failed", "TIMEOUT" if failed else "BIZ_ERROR"
        if chance() < how.assertions:
            calls[-1].assertion_failed = True
        if chance() < how.thumbs_down:
            bursts[-1][1].append(FeedbackEvent(id="", session=id, skill=SKILL, good=False))
        if not failed and chance() < how.sampled and (values := self._judgement(how, random)):
            if self.judge_delay_s:
                bursts.append((offset + random.expovariate(1 / self.judge_delay_s), []))
            bursts[-1][1].append(_measure(id, values))
        return bursts

    def plain_sessions(
        self, count: int, canary: bool, at: float, random: Generator
    ) -> Iterator[tuple[list[Reported], int]]:
        """Yields groups of sessions that are alike: one call, and the judge's true or false."""
        how = self.behaviour(canary, at)
        failed = int(random.binomial(count, self._error_rate(how, at)))
        yield (
            [CallEvent(id="", session="", skill=SKILL, status="failed", error_code="TIMEOUT")],
            failed,
        )
        # A session that is wrong in a rarer measure is also wrong in the commoner ones.
        edges = sorted({0, 1, *how.wrong.values()})
        widths = [after - before for before, after in pairwise(edges)]
        for edge, some in zip(edges, random.multinomial(count - failed, widths), strict=False):
            values = {m.name: _said(m, edge < rate) for m, rate in how.wrong.items()}
            yield [_call("", None), *([_measure("", values)] if values else [])], int(some)

    def _error_rate(self, how: Behaviour, at: float) -> float:
        start, end, rate = self.outage
        return max(how.errors, rate) if start <= at < end else how.errors

    def _judgement(self, how: Behaviour, random: Random) -> dict[str, bool | float]:
        values: dict[str, bool | float] = {name: draw(random) for name, draw in how.judged.items()}
        for measure, rate in how.wrong.items():
            is_wrong = random.random() < rate
            if is_wrong or random.random() < self.successes_reported:
                values[measure.name] = _said(measure, is_wrong)
        return values


def _count(another: float, random: Random) -> int:
    count = 1
    while random.random() < another:
        count += 1
    return count


def _said(measure: Measure, is_wrong: bool) -> bool:
    return is_wrong == (measure.better == "lower")


def _call(session: str, duration_ms: float | None) -> CallEvent:
    return CallEvent(id="", session=session, skill=SKILL, status="success", duration_ms=duration_ms)


def _measure(session: str, values: Mapping[str, bool | float]) -> MeasureEvent:
    return MeasureEvent(id="", session=session, skill=SKILL, values=dict(values))
