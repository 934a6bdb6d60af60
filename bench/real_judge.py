"""Has real coding agents judge their own answers, against a stand-in model.

python -m bench.real_judge [--rollouts] [AGENT...]

It needs what `bench.real_agents` does. Each agent runs a plan's checks, and grades its
expectations. `--rollouts` also plays two whole rollouts with the first agent, which takes about
a hundred sessions: one of a version that misses a check in half of its sessions, against a tenth
on stable, and one of a sound version.
"""

import argparse
import itertools
import json
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench.real_agents import CONNECTED, SKILL, Laptop, load
from tests.support.catalog import Catalog
from tests.support.engineer import calls, write_instructions
from tests.support.market import Market
from tests.support.stand_in_model import StandInModel
from tests.support.wsgi import Listener

PLAN = {"steps": [{"percent": 50}], "window": "3m", "promote_after": "1h"}
CHECKS = [{"contains": "## Breaking"}]
GOOD, BAD = "## Breaking\nNothing.", "All is fine."


class World:
    """A catalog that has a canary of the skill, and a laptop that follows it."""

    def __init__(self, folder, case, judge):
        self.catalog = Catalog(Market(folder / "market"), f"sqlite:///{folder}/catalog.db")
        self.catalog.market.write(f"rollout/{SKILL}.yaml", PLAN | {"judge": judge})
        self.release("1.0.0")
        self.release("1.1.0")
        self.model, self.questions = StandInModel(None), []
        self.servers = Listener(self.catalog.app), Listener(self.model)
        self.laptop = laptop = Laptop(folder, case, self.model, self.servers[1].url)
        token = self.catalog.secrets[self.catalog.token("agent", "agent", ["commerce"])]
        laptop.run(laptop.skillramp, "login", self.servers[0].url, stdin=token)
        for each in CONNECTED[case]:
            laptop.run(laptop.skillramp, "connect", each, SKILL)
        laptop.project.commit()

    def release(self, version):
        write_instructions(self.catalog.market, SKILL, version)
        self.catalog.publish()

    def session(self, answer_of):
        """The model loads the skill, and answers by the version that it was given."""
        steps = iter([load(self.laptop.agent, self.laptop.file())])

        def script(body):
            if "Grade the work" in (text := json.dumps(body)):
                self.questions.append(body)
                return "1. not met\n**Result:** FAIL" if "Rudely" in text else "1. met\nPASS"
            if not body.get("tools"):
                return "A title"
            return next(steps, None) or answer_of(re.findall(r"Text of (\d\.\d\.\d)", text)[-1])

        self.laptop.session(script=script)

    def results(self):
        """Returns how many sessions were judged, and how many were wrong."""
        status = self.catalog.status(SKILL)
        logs = self.laptop.home.rglob("judge-error.log")
        assert not status["left_out"], [status["left_out"], *map(Path.read_text, logs)]
        judged = sum(arm["sessions"] for arm in status["measures"]["correct"].values())
        return judged, sum(arm["bad"]["measure:correct"] for arm in status["arms"].values())

    def close(self):
        for server in self.servers:
            server.close()


def try_judge(case, folder):
    world = World(folder, case, {"checks": CHECKS, "expectations": ["It is polite"], "sample": 1})
    laptop = world.laptop
    laptop.run(laptop.skillramp, "connect", laptop.agent, "--judge", "--global")
    if laptop.agent == "copilot":
        # It hides the stand-in's address from hooks. With a GitHub login there is none to hide.
        wrapper, names = folder / "bin/skillramp", ("PROVIDER_BASE_URL", "OFFLINE")
        exports = (f"export COPILOT_{name}={laptop.env[f'COPILOT_{name}']}\n" for name in names)
        wrapper.write_text(wrapper.read_text().replace("\n", f"\n{''.join(exports)}", 1))
    world.session(lambda _: BAD)
    assert world.results() == (1, 1)
    world.session(lambda _: f"{GOOD} Rudely.")
    deadline = time.monotonic() + 200
    while world.results() == (2, 1) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert world.results() == (2, 2)
    [question] = world.questions
    assert sum(calls(world.catalog).values()) == 2
    assert not re.search(r"\b1\.[01]\.0\b", json.dumps(question))
    assert not question.get("tools") and "Write the notes" in json.dumps(question)
    print(f"{case}: one answer failed its check, and one the model's grade; 2 uses were counted")
    print("  the judge ran once, with the request and no tools")
    world.close()


def try_rollouts(case, folder):
    world = World(folder, case, {"checks": CHECKS})
    misses_one_in, counters = {"1.0.0": 10, "1.1.0": 2, "1.2.0": 10}, defaultdict(itertools.count)

    def answer_of(version):
        return GOOD if (next(counters[version]) + 1) % misses_one_in[version] else BAD

    for version, ending in (("1.1.0", "rolled_back"), ("1.2.0", "promoted")):
        if version != world.catalog.status(SKILL)["canary"]:
            world.release(version)
        while (status := world.catalog.status(SKILL))["state"] == "running":
            world.session(answer_of)
            world.catalog.tick(200)
        print(status["reason"], *status["notes"], sep="\n  ")
        assert status["state"] == ending
    world.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", nargs="*", default=list(CONNECTED))
    parser.add_argument("--rollouts", action="store_true")
    options = parser.parse_args()
    trials = [(try_judge, name) for name in options.agents]
    for trial, name in trials + [(try_rollouts, options.agents[0])] * options.rollouts:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as made:
            trial(name, Path(made).resolve())
