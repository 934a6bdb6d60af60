from pathlib import Path

import click

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.connect import connect, disconnect
from skillramp.agent.coding_agents.hook.scopes import Scope, user_scope
from skillramp.agent.credentials import find_credentials
from skillramp.cli.install import print_folders, print_problems
from skillramp.cli.output import say


@click.command("connect")
@click.argument("agent", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--global", "for_user", is_flag=True, help="For all your projects.")
@click.option("--remove", is_flag=True, help="Unfollow the names. With none, remove the hooks too.")
@click.pass_obj
def command(root: Path, agent: str, names: tuple[str, ...], for_user: bool, remove: bool) -> None:
    """Add skillramp's hooks to a coding agent's settings, and follow the named skills.

    Each session of the agent then gets its own version of a followed skill, and its use counts in
    that skill's canary. What this writes in a project can be committed.
    """
    scope = user_scope(AGENTS[agent])
    if not for_user and root != scope.root:
        scope = Scope(AGENTS[agent], root)
    report = (disconnect if remove else connect)(scope, find_credentials(), names)
    print_folders(report)
    settings = scope.show(scope.config_dir / scope.agent.settings_file)
    if not remove:
        files = f"{settings} and {scope.show(scope.follow_file)}"
        say(f"{scope.agent.title} is connected, in {files}. {scope.agent.next_step}")
    elif not names:
        say(f"{settings} has no skillramp hooks now.")
    print_problems(report)
