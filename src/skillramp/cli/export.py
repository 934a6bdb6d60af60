from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from skillramp.agent.http import WrongToken
from skillramp.catalog.export import export
from skillramp.catalog.sync.branch import Branch
from skillramp.cli.connection import visit_catalog
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.errors import Refused
from skillramp.core.protocol.skills import SkillCard
from skillramp.core.settings import SETTINGS_FILE


@click.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--url", help="Where it will be served, so that Claude Code can add it by address.")
@json_option
@click.pass_obj
def command(root: Path, folder: Path, url: str | None, as_json: bool) -> None:
    """Write the public catalog and its feeds as static files.

    With a catalog or a database, each skill is at its stable version. With neither, it is at the
    committed one, even if that is a canary, rolled back or yanked.
    """
    api = visit_catalog(root)
    card_of = partial(api.call, "GET", "skills", expect=SkillCard) if api else None
    try:
        done = export(Branch(root), (root / folder).resolve(), url, card_of)
    except WrongToken:
        raise Refused(
            "an export is public, and this catalog admits no visitors: "
            f"to publish it, merge `anonymous: read` into {SETTINGS_FILE}"
        ) from None
    for message in done.refused:
        warn(f"refused: {message}")
    for name in done.unknown:
        warn(f"note: the catalog has not published {name} yet, so the feeds leave it out.")
    if not done.follows_catalog:
        warn(
            "note: there is no catalog or database here, so the export has the committed versions, "
            "even one that is a canary, rolled back or yanked. If you run a catalog, set "
            "SKILLRAMP_URL to its address."
        )
    if as_json:
        print_json(asdict(done))
    else:
        count = f"{len(done.skills):,} public skill{'s' * (len(done.skills) != 1)}"
        say(f"Exported {done.commit[:12]} to {done.folder}, with {count} in its feeds.")
        say(
            "It has the stable versions: export again after a promotion, a rollback or a yank."
            if done.follows_catalog
            else "This export follows Git: to take a version back, revert it and export again."
        )
