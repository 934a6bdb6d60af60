from pathlib import Path

import click

from skillramp.cli.connection import open_catalog
from skillramp.cli.output import json_option, print_json, say


@click.command("yank")
@click.argument("name")
@click.argument("version")
@click.option("--reason", default="", help="Shown to its users. A yank needs one.")
@click.option("--undo", is_flag=True, help="Make the release available again.")
@json_option
@click.pass_obj
def command(root: Path, name: str, version: str, reason: str, undo: bool, as_json: bool) -> None:
    """Withdraw a release from all sessions. A lock file that names it can still restore it."""
    status = open_catalog(root).post("skills", name, version, "yank", reason=reason, undo=undo)
    if as_json:
        print_json(status)
        return
    done = "is yanked no more" if undo else "is yanked"
    now = (
        f"Stable is {status['stable']}"
        if status["stable"]
        else "No stable version is left, so agents lose this skill"
    )
    say(f"{status['skill']} {version} {done}. {now}.")
