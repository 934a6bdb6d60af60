from pathlib import Path

import click
from msgspec import to_builtins

from skillramp.cli.connection import open_catalog
from skillramp.cli.output import json_option, print_json, say
from skillramp.core.protocol.rollouts import Status, Yank


@click.command("yank")
@click.argument("name")
@click.argument("version")
@click.option("--reason", default="", help="Shown to its users. A yank needs one.")
@click.option("--undo", is_flag=True, help="Make the release available again.")
@json_option
@click.pass_obj
def command(root: Path, name: str, version: str, reason: str, undo: bool, as_json: bool) -> None:
    """Withdraw a release from all sessions. A lock file that names it can still restore it."""
    api, body = open_catalog(root, to_change=True), Yank(reason, undo)
    status = api.call("POST", "skills", name, version, "yank", send=body, expect=Status)
    if as_json:
        print_json(to_builtins(status))
        return
    done = "is yanked no more" if undo else "is yanked"
    now = (
        f"Stable is {status.stable}"
        if status.stable
        else "No stable version is left, so agents lose this skill"
    )
    say(f"{status.skill} {version} {done}. {now}.")
