"""The simulator's figures are the product's: the real server agrees with it on the same events."""

import itertools
from dataclasses import replace

import msgspec
import pytest

from skillramp.rollout.plan import make_plan
from skillramp.rollout.signals import KNOWN_MEASURES
from skillramp.rollout.simulate import CANARY, STABLE, Pace, Simulation
from skillramp.rollout.traffic import SKILL, Behaviour, Traffic

PLAN = {"steps": [{"percent": 25, "hold": "30m"}, {"percent": 50}], "margin": 0.1}
TICK_S = 600
CORRECT = KNOWN_MEASURES["correct"]


def tokens(times):
    return {"tokens": lambda random: times * random.lognormvariate(7, 1.2)}


USUAL = Behaviour(0.02, 0.03, 0.01, 0.01, each_turn=tokens(1), wrong={CORRECT: 0.1}, sampled=0.7)


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        ({}, "promoted"),
        ({"errors": 0.3}, "rolled_back"),
        ({"turns": 4}, "rolled_back"),
        ({"wrong": {CORRECT: 0.7}}, "rolled_back"),
    ],
)
def test_the_server_reaches_the_simulators_verdict(catalog, market, change, ending):
    market.write("rollout/defaults.yaml", PLAN)
    for version in (STABLE, CANARY):
        market.skill(SKILL, version)
        catalog.publish()
    traffic = Traffic(1500, USUAL, replace(USUAL, **change), judge_delay_s=900)
    batch, revisions, ids = [], {}, itertools.count()
    simulation = Simulation(
        make_plan(PLAN), traffic, 1, Pace(tick_s=TICK_S), lambda at, events: batch.extend(events)
    )
    while simulation.rollout.live:
        revision = catalog.get("/api/v1/snapshot", "agent").json["revision"]
        simulation.tick()
        catalog.clock.now += TICK_S
        sent = [
            msgspec.to_builtins(each)
            | {"id": f"e{next(ids)}", "revision": revisions.setdefault(each.session, revision)}
            for each in batch
        ]
        batch.clear()
        assert catalog.report(*sent)["accepted"] == len(sent)
        catalog.tick()
        catalog.tick()  # a few values wait for a tick at which no more have come
        status, expected = catalog.status(SKILL), simulation.assessment().tests()
        assert status["state"] == simulation.rollout.state
        assert {
            name: 1 if each["evidence"] is None else each["evidence"]
            for name, each in status["tests"].items()
        } == pytest.approx({name: evidence for name, (evidence, _) in expected.items()})
    assert (status["state"], status["reason"]) == (ending, str(simulation.rollout.why))
