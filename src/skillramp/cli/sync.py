from pathlib import Path

import click

from skillramp.cli.connection import open_catalog
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.protocol.admin import SyncReport

_RELEASES_SHOWN = 20


@click.command("sync")
@json_option
@click.pass_obj
def command(root: Path, as_json: bool) -> None:
    """Publish the committed skill versions and start their rollouts.

    It exits 1 if anything on the branch is refused, and still publishes the rest.
    """
    report = open_catalog(root, to_change=True).call("POST", "sync", expect=SyncReport)
    if as_json:
        print_json(report)
    else:
        for release in report.published[:_RELEASES_SHOWN]:
            say(f"released {release}")
        for line in report.changes:
            say(line)
        if report.guessed:
            say(f"Took the branch's tip to be stable for: {', '.join(report.guessed)}")
        for refusal in report.refused:
            warn(f"refused: {refusal.message}")
        counts = f"{len(report.published):,} released, {len(report.refused):,} refused"
        say(f"Synced {report.commit[:12]}: {counts}.")
    if report.refused:
        raise click.exceptions.Exit(1)
