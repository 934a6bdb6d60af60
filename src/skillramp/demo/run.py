"""Starts the marketplace, server and agents, plays the scenario, and cleans up."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from skillramp.client.client import Client
from skillramp.client.http import Api
from skillramp.demo.agents import Agents
from skillramp.demo.marketplace import Marketplace
from skillramp.demo.sample_skills import load_sample_skills
from skillramp.demo.scenario import LEFT_RUNNING, Scenario, create_marketplace


def show(port: int, say: Callable[[str], None], *, stay: bool) -> None:
    began, skills = time.monotonic(), load_sample_skills()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skillramp-demo-")))
        os.environ["SKILLRAMP_CACHE"] = str(folder / "cache")
        # On the terminal, what the sample skills log would look like faults of the demo.
        logging.getLogger("skillramp").addHandler(logging.FileHandler(folder / "agents.log"))
        marketplace = Marketplace(folder)
        create_marketplace(marketplace, skills)
        url = stack.enter_context(marketplace.serving(port))
        say(f"A temporary marketplace is in {marketplace.root}, and its catalog at {url}")
        operator = marketplace.skillramp("token", "create", "you", "--role", "operator")
        catalog = stack.enter_context(closing(Api(url, operator)))
        tokens = [
            catalog.json("POST", "tokens", json={"name": name, "role": "agent", "teams": [team]})
            for name, team in (("helpdesk", "support"), ("back-office", "finance"))
        ]
        agents = Agents([stack.enter_context(Client(url, t["token"])) for t in tokens], skills)
        Scenario(marketplace, skills, catalog, agents, say).play()
        say(f"\nThat took {time.monotonic() - began:.0f} s, and {agents.sessions:,} sessions.")
        if stay:
            say(f"\nBrowse {url} and {url}/rollouts/query_order")
            say(f"To steer, sign in with this operator token: {operator}")
            say("Ctrl-C stops the server and removes the marketplace.")
        while stay:
            agents.run_sessions(1, LEFT_RUNNING)
            time.sleep(1)
