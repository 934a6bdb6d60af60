from dataclasses import asdict
from pathlib import Path

import click

from skillramp.cli.catalog_check import require_catalog
from skillramp.cli.connection import open_catalog
from skillramp.cli.output import json_option, print_json, print_table, say, warn
from skillramp.install import project


@click.command("install")
@click.argument("names", nargs=-1, metavar="[NAME[@RANGE]]...")
@click.option("--dir", "into", metavar="DIR", help=f"The folder. [default: {project.DEFAULT_DIR}]")
@click.option("--update", is_flag=True, help="Move to stable, within each range.")
@click.option("--list", "listing", is_flag=True, help="Show what is installed.")
@click.option("--remove", is_flag=True, help="Remove the named skills.")
@json_option
@click.pass_obj
def command(
    root: Path,
    names: tuple[str, ...],
    into: str | None,
    update: bool,
    listing: bool,
    remove: bool,
    as_json: bool,
) -> None:
    """Install skills as Agent Skills folders. With no name, restore skillramp.lock.

    Installed folders take no part in canaries: they change only with --update.
    """
    if update + listing + remove > 1:
        raise click.UsageError("give only one of --update, --list and --remove")
    if (remove and not names) or (listing and names):
        raise click.UsageError("--remove needs a name" if remove else "--list takes no name")
    if listing:
        outcome = project.listed(root)
    elif remove:
        outcome = project.remove(root, names, into)
    else:
        require_catalog(root)
        outcome = project.install(root, open_catalog(root), names, into, update)
    for warning in outcome.warnings:
        warn(f"warning: {warning}")
    if as_json:
        print_json(asdict(outcome))
    elif not outcome.skills:
        say("No skill is installed.")
    elif listing:
        rows = (vars(row).values() for row in outcome.skills)
        print_table(("Skill", "Version", "Range", "Folder", "State"), map(list, rows))
    else:
        for row in outcome.skills:
            say(f"{row.state:9} {row.name} {row.version} in {row.folder}")
        if not remove:
            say("Installed folders take no part in canaries. --update follows stable.")
