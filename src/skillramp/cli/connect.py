from pathlib import Path

import click

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.connect import connect, disconnect, projects_needing_user_hooks
from skillramp.agent.coding_agents.judging import consent_file, set_consent
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders.project import Project
from skillramp.cli.install import print_folders, print_problems
from skillramp.cli.output import say
from skillramp.core import limits


@click.command("connect")
@click.argument("agent", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.argument("names", nargs=-1, metavar="[NAME|@SET]...")
@click.option("--global", "for_user", is_flag=True, help="For all your projects.")
@click.option("--remove", is_flag=True, help="Unfollow the names. With none, remove the hooks too.")
@click.option(
    "--judge",
    is_flag=True,
    help="Let the agent spend your tokens on grading plans' expectations. --remove stops it.",
)
@click.pass_obj
def command(
    root: Path, agent: str, names: tuple[str, ...], for_user: bool, remove: bool, judge: bool
) -> None:
    """Add skillramp's hooks to a coding agent's settings, and follow the named skills and sets.

    Each session of the agent then gets its own version of a followed skill, and its use counts in
    that skill's canary. What this writes in a project can be committed.
    """
    project = Project.of_user() if for_user or root == Path.home().resolve() else Project(root)
    workspace = Workspace(AGENTS[agent], project)
    if remove and (judge or (not names and consent_file(workspace.agent).exists())):
        set_consent(workspace.agent, False)
        say(f"{workspace.agent.title} no longer grades expectations, in any of your projects.")
        if judge and not names:
            return
    report = (disconnect if remove else connect)(workspace, names)
    print_folders(report)
    settings = project.show(workspace.settings_file)
    if not remove:
        files = f"{settings} and {project.show(workspace.follow_file)}"
        say(f"{workspace.agent.title} is connected, in {files}. {workspace.agent.next_step}")
        if workspace.agent.needs_user_hooks and not (
            project.is_global or workspace.lacks_user_hooks()
        ):
            user = Workspace(workspace.agent, Project.of_user())
            shown = user.project.show(user.settings_file)
            say(f"The hooks are also in {shown}, for sessions that start in a subfolder.")
        if judge:
            set_consent(workspace.agent, True)
            say(
                f"In all your projects, it now grades a sample of its answers where a skill's plan "
                f"has expectations: at most {limits.JUDGE_RUNS_A_DAY} runs a day, on your account. "
                f"To stop that, run `skillramp connect {agent} --remove --judge`."
            )
    elif not names and project.is_global and (others := projects_needing_user_hooks(workspace)):
        say(f"{settings} keeps its hooks until you disconnect {', '.join(map(str, others))}.")
    elif not names:
        say(f"{settings} has no skillramp hooks now.")
    print_problems(report)
