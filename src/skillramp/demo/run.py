"""Sets everything up, plays the story, and takes it all down again."""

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
from skillramp.demo.marketplace import Stage
from skillramp.demo.sample_skills import read_cast
from skillramp.demo.scenario import LEFT_RUNNING, Story, set_the_stage


def show(port: int, say: Callable[[str], None], *, stay: bool) -> None:
    began, cast = time.monotonic(), read_cast()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skillramp-demo-")))
        os.environ["SKILLRAMP_CACHE"] = str(folder / "cache")
        # The faulty version's tracebacks are part of the story, and would read as the demo's own.
        logging.getLogger("skillramp").addHandler(logging.FileHandler(folder / "agents.log"))
        stage = Stage(folder)
        set_the_stage(stage, cast)
        url = stack.enter_context(stage.serving(port))
        say(f"A temporary marketplace is in {stage.root}, and its catalog at {url}")
        operator = stage.skillramp("token", "create", "you", "--role", "operator")
        catalog = stack.enter_context(closing(Api(url, operator)))
        tokens = [
            catalog.json("POST", "tokens", json={"name": name, "role": "agent", "teams": [team]})
            for name, team in (("helpdesk", "support"), ("back-office", "finance"))
        ]
        agents = Agents([stack.enter_context(Client(url, made["token"])) for made in tokens], cast)
        Story(stage, cast, catalog, agents, say).play()
        say(f"\nThat took {time.monotonic() - began:.0f} s, and {agents.sessions:,} sessions.")
        if stay:
            say(f"\nBrowse {url} and {url}/rollouts/query_order")
            say(f"To steer, sign in with this operator token: {operator}")
            say("Ctrl-C stops the server and removes the marketplace.")
        while stay:
            agents.talk(1, LEFT_RUNNING)
            time.sleep(1)
