"""Verdicts by the default plan, through one real server, real clients and real workers.

Each skill is one case. An hour passes after each round of sessions.
"""

import random
import re
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import count

import pytest

from skillramp import Client
from skillramp.catalog.store import lease, tokens
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.transaction import editing
from tests.support.server import Server, eventually
from tests.support.shared_clock import SharedClock

HOUR, DAY = 3600, 86400
CODE = """import time
def run(params, context):
    time.sleep(params.get("pause", 0))
    if (context.skill, context.version) == ("slower", "1.1.0"):
        time.sleep(0.05)
    assert context.version not in params.get("fail", ())
    return {}
"""


def costs(draw, times=1):
    return times * draw.lognormvariate(0, 0.8)


# What a session reports, turn by turn, given a source of chance and whether it has the new version.
REPORTS = {
    "sound": lambda draw, new: [{"tokens": costs(draw), "correct": draw.random() < 0.9}],
    "slower": lambda draw, new: [],
    "more_tokens": lambda draw, new: [{"tokens": round(costs(draw, 3000 if new else 1000))}],
    "more_tool_errors": lambda draw, new: [
        {"tool_errors": draw.randint(2, 6) if new else int(draw.random() < 0.2)}
    ],
    "more_turns": lambda draw, new: [{"cost_usd": costs(draw, 0.01)} for _ in range(1 + 2 * new)],
    "lower_score": lambda draw, new: [{"score": draw.gauss(0.75 if new else 0.9, 0.04)}],
    "never_succeeds": lambda draw, new: [{"success": not new and draw.random() < 0.15}],
    "earns_nothing": lambda draw, new: [{"revenue": 40 * (not new and draw.random() < 0.1)}],
    "rarely_dear": lambda draw, new: [
        {"cost_usd": costs(draw, 10 if new and draw.random() < 0.03 else 0.01)}
    ],
    "few_successes_reported": lambda draw, new: (
        [{"correct": False}]
        if draw.random() < (0.6 if new else 0.1)
        else [{"correct": True}] * (draw.random() < 0.05)
    ),
    "only_failures_reported": lambda draw, new: [{"correct": False}] * new,
}
UNKNOWN_MEASURES = {"never_succeeds": "success", "earns_nothing": "revenue"}
JUDGED_ELSEWHERE = ("few_successes_reported", "only_failures_reported")
WATCHED = ("breaks_later", "outlives_an_outage")


class Organisation:
    """Three people run agents with their personal tokens, and a judge has a token of its own."""

    def __init__(self, market, stack):
        self.market, self.clock = market, SharedClock(market.root.parent / "clock")
        self.server = Server(self.market, clock=self.clock)
        settings = {
            "teams": {"commerce": {"groups": ["shop"]}},
            "sign_in": {"issuer": self.server.url, "client_id": "never-used"},
        }
        self.market.write("catalog/catalog.yaml", settings)
        for skill, measure in UNKNOWN_MEASURES.items():
            plan = {"measures": {measure: {"better": "higher"}}}
            self.market.write(f"rollout/{skill}.yaml", plan)
        self._release("1.0.0")
        self.market.commit()
        self.token = self.server.token("judge")
        self.store = stack.enter_context(closing(Store.of(self.market.root)))
        secrets = [self.token, *map(self._personal_token, "abc")]
        stack.callback(self.server.stop)
        self.server.start()
        self._release("1.1.0")
        self.server.publish()
        self.clients = [stack.enter_context(Client(self.server.url, each)) for each in secrets]
        self.judge, *self.people = self.clients
        self._numbers = {skill: count() for skill in (*REPORTS, *WATCHED)}
        self._draws = {skill: random.Random(skill) for skill in REPORTS}

    def _release(self, version):
        for skill in (*REPORTS, *WATCHED):
            self.market.skill(skill, version, code=CODE, parameters={"pause": {}, "fail": {}})

    def _personal_token(self, name):
        person = Person(self.server.url, name, name, ("shop",))
        with editing(self.store, "test") as edit:
            return tokens.create(edit, f"{name}:laptop", "agent", ["commerce"], None, person)

    def talk(self, skill, sessions, **params):
        """Returns the new sessions, each with the version that answered it."""
        client, found = self.people[len(skill) % 3], {}
        revision = client.session(f"first-{next(self._numbers[skill])}").revision
        for _ in range(sessions):
            session = client.session(f"{skill}-{next(self._numbers[skill])}", revision=revision)
            found[session] = version = session.call(skill, params).version
            if skill in JUDGED_ELSEWHERE:  # its reports arrive before the call's
                session = self.judge.session(session.id, revision=revision)
            if skill in REPORTS:
                for values in REPORTS[skill](self._draws[skill], version == "1.1.0"):
                    session.measure(**values)
        return found

    def wait(self, seconds):
        assert all(client.flush() for client in self.clients)
        for step in (seconds, 3):  # The first tick may have begun before the clock moved.
            self.clock.skip(step)
            eventually(partial(self._has_ticked, self.clock() - 1))
        time.sleep(0.06)  # a node trusts its copy of the state for 50 ms
        assert all(client.refresh() for client in self.clients)

    def _has_ticked(self, since):
        return lease.last_tick(self.store) >= since

    def status(self, skill):
        return self.server.get(f"/api/v1/rollouts/{skill}", self.token).json()

    def run_until_decided(self):
        earlier, pauses = {}, random.Random(0)
        for _ in range(40):
            running = [s for s in (*REPORTS, *WATCHED) if self.status(s)["state"] == "running"]
            if not running:
                break
            for session in earlier:  # a second call, long after the first, and sometimes slow
                session.call("sound", {"pause": 0.01 * (pauses.random() < 0.05)})
            talks = {skill: self.talk(skill, 150) for skill in running}
            earlier = talks.get("sound", {})
            self.wait(HOUR)


@pytest.fixture
def organisation(market, monkeypatch):
    monkeypatch.setattr("skillramp.agent.client.core.INTERVAL_S", 3600)
    with ExitStack() as stack:
        yield Organisation(market, stack)


def versions(sessions, skill):
    return {session: session.active_version(skill) for session in sessions}


def test_each_version_gets_the_right_verdict(organisation):
    """It is one test, so that a parallel run starts one server."""
    organisation.run_until_decided()
    signals = {
        "slower": "a call took",
        "more_tokens": "tokens",
        "more_tool_errors": "tool_errors",
        "more_turns": "cost_usd",
        "lower_score": "score",
        "rarely_dear": "cost_usd",
    }
    signals |= UNKNOWN_MEASURES | dict.fromkeys(JUDGED_ELSEWHERE, "correct")
    found = {skill: organisation.status(skill) for skill in (*REPORTS, *WATCHED)}
    print(*(each["reason"] for each in found.values()), sep="\n")
    assert {skill: each["state"] for skill, each in found.items()} == {
        skill: "rolled_back" if skill in signals else "promoted" for skill in found
    }
    for skill, signal in signals.items():
        figures = rf": {signal} .*\d.* canary sessions.*, against \d.* on 1\.0\.0"
        assert re.search(figures, found[skill]["reason"])
    check_a_late_break(organisation, "breaks_later")
    check_an_outage(organisation, "outlives_an_outage")


def until_rechecked(organisation, skill):
    """Returns sessions that began after the promotion. The alarm changes none of them."""
    running = organisation.talk(skill, 20)
    organisation.wait(HOUR)
    running |= organisation.talk(skill, 8, fail=["1.1.0"])
    organisation.wait(3)
    status = organisation.status(skill)
    print(status["reason"], *status["notes"])
    assert (status["state"], status["stable"]) == ("rechecking", "1.0.0")
    assert versions(running, skill) == dict.fromkeys(running, "1.1.0")
    return running


def check_a_late_break(organisation, skill):
    running = until_rechecked(organisation, skill)
    running |= organisation.talk(skill, 40, fail=["1.1.0"])
    organisation.wait(3)
    status = organisation.status(skill)
    print(status["reason"])
    assert status["state"] == "rolled_back"
    assert re.search(r"canary sessions failed .* on 1\.0\.0", status["reason"])
    assert {session.call(skill).version for session in running} == {"1.0.0"}


def check_an_outage(organisation, skill):
    until_rechecked(organisation, skill)
    during = organisation.talk(skill, 30, fail=["1.0.0", "1.1.0"])
    organisation.wait(HOUR)
    for client in organisation.people:  # The breakers' half minute has passed too.
        client._core.runtime.breaker._clock = organisation.clock
    during |= organisation.talk(skill, 100)
    organisation.wait(3 * DAY - 2 * HOUR)
    assert organisation.status(skill)["state"] == "rechecking"
    running = organisation.talk(skill, 20)
    organisation.wait(2 * HOUR)
    status = organisation.status(skill)
    print(status["reason"])
    assert "1.1.0 is promoted again" in status["reason"]
    assert versions(running, skill) == running
    assert set(running.values()) == set(during.values()) == {"1.0.0", "1.1.0"}
    assert set(organisation.talk(skill, 20).values()) == {"1.1.0"}
