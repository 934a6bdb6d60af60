from pathlib import Path

import click
import msgspec

from skillramp.agent.coding_agents.connect import catalog_of
from skillramp.agent.coding_agents.workspace import connected_in
from skillramp.agent.credentials import credentials_for
from skillramp.agent.folders.install import Installer, is_personal
from skillramp.agent.folders.project import DEFAULT_DIR, Project
from skillramp.agent.folders.report import FolderReport
from skillramp.agent.http import Api
from skillramp.cli.connection import open_catalog, require_catalog
from skillramp.cli.output import json_option, print_json, print_table, say, warn
from skillramp.core.errors import SkillrampError


@click.command("install")
@click.argument("names", nargs=-1, metavar="[NAME[@RANGE]]...")
@click.option(
    "--dir",
    "into",
    metavar="DIR",
    help=f"The folder. [default: each connected agent's, or {DEFAULT_DIR}]",
)
@click.option("--global", "for_user", is_flag=True, help="Use your home folder and your own lock.")
@click.option("--update", is_flag=True, help="Move to stable, within each range.")
@click.option("--list", "listing", is_flag=True, help="Show what is installed.")
@click.option("--check", is_flag=True, help="Exit 1 for a withdrawn version or an edited folder.")
@click.option("--remove", is_flag=True, help="Remove the named skills, from --dir if it is given.")
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    names: tuple[str, ...],
    into: str | None,
    for_user: bool,
    update: bool,
    listing: bool,
    check: bool,
    remove: bool,
    as_json: bool,
) -> None:
    """Install skills as Agent Skills folders. With no name, restore skillramp.lock.

    Installed folders take no part in canaries: they change only with --update. To have a coding
    agent follow a skill instead, use `skillramp connect`.
    """
    if update + listing + check + remove > 1:
        raise click.UsageError("give only one of --update, --list, --check and --remove")
    if (remove and not names) or ((listing or check) and names):
        raise click.UsageError(
            "--remove needs a name" if remove else f"--{'check' if check else 'list'} takes no name"
        )
    project = Project.of_user() if for_user else Project(ctx.obj)
    if names and into and is_personal(project, into):
        into, project = project.relative(into), Project.of_user()
        warn(f"warning: {into} is in your home folder, so this acts as --global does.")
    installer = Installer(project, into, update, [str(w.skills_dir) for w in connected_in(project)])
    if listing or check:
        installer.check(_open_catalog(ctx.obj, project) if check else None)
    elif remove:
        installer.remove(names)
    else:
        installer.install(_open_catalog(ctx.obj, project), names)
    report = installer.report
    if as_json:
        print_json(report)
    elif not report.skills:
        say("No skill is installed.")
    elif listing or check:
        rows = map(msgspec.structs.astuple, report.skills)
        print_table(("Skill", "Version", "Range", "Folder", "State"), rows)
    else:
        print_folders(report, "~/" * project.is_global)
        if not remove:
            say("Installed folders take no part in canaries. --update follows stable.")
    print_problems(report)
    ctx.exit(1 if report.errors else 0)


def _open_catalog(root: Path, project: Project) -> Api:
    """Opens the catalog that the project belongs to, or else the user's."""
    if not (address := catalog_of(project)):
        require_catalog(root)
        return open_catalog(root)
    if (credentials := credentials_for(address)) is None:
        raise SkillrampError(
            f"this project's catalog is {address}: run `skillramp login {address}`"
        )
    return open_catalog(root, login=credentials)


def print_folders(report: FolderReport, prefix: str = "") -> None:
    for row in report.skills:
        say(f"{row.state:9} {row.name} {row.version} in {Path(prefix, row.folder)}")
    for note in report.notes:
        say(note)


def print_problems(report: FolderReport) -> None:
    for warning in report.warnings:
        warn(f"warning: {warning}")
    for error in report.errors:
        warn(f"error: {error}")
