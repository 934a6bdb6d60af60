from dataclasses import asdict
from pathlib import Path

import click

from skillramp.catalog.export import export
from skillramp.catalog.sync.branch import Branch
from skillramp.cli.output import json_option, print_json, say, warn


@click.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--url", help="Where it will be served, so that Claude Code can add it by address.")
@json_option
@click.pass_obj
def command(root: Path, folder: Path, url: str | None, as_json: bool) -> None:
    """Write the public catalog and its feeds as static files.

    The export holds what is committed. Canaries, rollbacks and yanks do not affect it.
    """
    done = export(Branch(root), (root / folder).resolve(), url)
    for message in done.refused:
        warn(f"refused: {message}")
    if as_json:
        print_json(asdict(done))
    else:
        count = f"{len(done.skills):,} public skill{'s' * (len(done.skills) != 1)}"
        say(f"Exported {done.commit[:12]} to {done.folder}, with {count} in its feeds.")
        say("An export follows Git: to take a version back, revert it and export again.")
