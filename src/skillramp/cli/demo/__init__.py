"""`skillramp demo` shows review, rollback and promotion in a temporary marketplace."""

import logging
import os
import signal
import socket
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from skillramp.agent.client.client import Client
from skillramp.agent.http import Api
from skillramp.cli.demo.engineer import Engineer
from skillramp.cli.demo.marketplace import DemoMarketplace, load_sample_skills
from skillramp.cli.demo.scenario import LEFT_RUNNING, Agents, Scenario, create_marketplace
from skillramp.cli.output import say
from skillramp.core.protocol.admin import NewToken, TokenRequest


def _show(port: int, *, stay: bool) -> None:
    began, skills = time.monotonic(), load_sample_skills()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skillramp-demo-")))
        os.environ["SKILLRAMP_CACHE"] = str(folder / "cache")
        # On the terminal, what the sample skills log would look like faults of the demo.
        logging.getLogger("skillramp").addHandler(logging.FileHandler(folder / "agents.log"))
        marketplace = DemoMarketplace(folder)
        create_marketplace(marketplace, skills)
        url = stack.enter_context(marketplace.serving(port))
        say(f"A temporary marketplace is in {marketplace.root}, and its catalog at {url}")
        operator = marketplace.skillramp("token", "create", "you", "--role", "operator")
        catalog = stack.enter_context(closing(Api(url, operator)))
        wanted = (
            TokenRequest("helpdesk", "agent", ["support"]),
            TokenRequest("back-office", "agent", ["finance"]),
        )
        tokens = [catalog.call("POST", "tokens", send=each, expect=NewToken) for each in wanted]
        # The demo's skills are skillramp's own, so they may run where there is no sandbox.
        clients = (Client(url, each.token, require_sandbox=False) for each in tokens)
        agents = Agents(list(map(stack.enter_context, clients)), skills)
        laptop = TokenRequest("laptop", "agent", ["commerce"])
        token = catalog.call("POST", "tokens", send=laptop, expect=NewToken).token
        engineer = Engineer(folder, url, token)
        Scenario(marketplace, skills, catalog, agents, engineer, say).play()
        sessions = agents.sessions + engineer.sessions
        say(f"\nThat took {time.monotonic() - began:.0f} s, and {sessions:,} sessions.")
        if stay:
            say(f"\nBrowse {url} and {url}/rollouts/query_order")
            say(f"To steer, sign in with this operator token: {operator}")
            say("Ctrl-C stops the server and removes the marketplace.")
        while stay:
            agents.run_sessions(1, LEFT_RUNNING)
            time.sleep(1)


_DEFAULT_PORT = 8700


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8700, or a free one.")
@click.option("--exit", "leave", is_flag=True, help="Exit at the end, without serving the site.")
def command(port: int | None, leave: bool) -> None:
    """Show a review, a rollback and a promotion in a temporary marketplace."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _show(_default_or_free_port() if port is None else port, stay=not leave)


def _default_or_free_port() -> int:
    try:
        with socket.create_server(("127.0.0.1", _DEFAULT_PORT)):
            return _DEFAULT_PORT
    except OSError:
        return 0
