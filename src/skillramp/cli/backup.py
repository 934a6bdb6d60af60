import os
from contextlib import closing
from pathlib import Path

import click

from skillramp.catalog.store.backup import back_up
from skillramp.catalog.store.database import DATABASE_FILE, STATE_FOLDER, Store
from skillramp.cli.output import json_option, print_json, say
from skillramp.core.errors import SkillrampError


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
@click.pass_obj
def command(root: Path, file: Path, as_json: bool) -> None:
    """Write a consistent copy of the database to FILE, also while a server runs.

    It reads the database itself, and so ignores SKILLRAMP_URL and a login.
    """
    if not (os.environ.get("SKILLRAMP_DB") or (root / STATE_FOLDER / DATABASE_FILE).exists()):
        raise SkillrampError(
            f"{root} has no database: run this where the server runs, or set SKILLRAMP_DB"
        )
    with closing(Store.of(root)) as store:
        print_counts(f"Backed up to {file}", back_up(store, root / file), as_json)


def print_counts(done: str, counts: dict[str, int], as_json: bool) -> None:
    shown = {name: counts[name] for name in ("releases", "rollouts", "sessions", "events")}
    if as_json:
        print_json(shown)
    else:
        say(f"{done}. " + ", ".join(f"{name}: {count:,}" for name, count in shown.items()))
