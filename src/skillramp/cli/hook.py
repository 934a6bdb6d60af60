from pathlib import Path

import click

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.hook import run_hook


@click.command("hook")
@click.argument("agent", metavar="{" + "|".join(AGENTS) + "}")
@click.pass_obj
def command(root: Path, agent: str) -> None:
    """Handle one event of a coding agent. The hooks that `connect` adds run this.

    It reads the agent's JSON on stdin, and always exits 0.
    """
    run_hook(agent, str(root))
