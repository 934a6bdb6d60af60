from contextlib import closing
from pathlib import Path

import click

from skillramp.catalog.store.backup import restore
from skillramp.catalog.store.database import Store
from skillramp.cli.backup import print_counts
from skillramp.cli.output import json_option


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
@click.pass_obj
def command(root: Path, file: Path, as_json: bool) -> None:
    """Load a backup into an empty database: SKILLRAMP_DB, or else this marketplace's own."""
    with closing(Store.of(root)) as store:
        print_counts(f"Restored {file}", restore(root / file, store), as_json)
