from pathlib import Path

import click

from skillramp.authoring import new_marketplace
from skillramp.authoring.new_marketplace import choose_engine
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.settings import SETTINGS_FILE, settings_on_disk
from skillramp.repository.forges import FORGES, GITHUB

_NEXT = """
Next, in {root}:
  1. Name your teams in catalog/catalog.yaml, then run `skillramp init --codeowners`.
  2. Add skills with `skillramp new NAME` or `skillramp import PATH_OR_URL`.
  3. Commit, and run `skillramp serve`. It publishes what is committed.

{setup}"""


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--engine",
    metavar="GIT_URL",
    help="Where CI installs skillramp from, with an optional @COMMIT or @TAG. "
    "The default is where this copy came from.",
)
@click.option(
    "--forge",
    "forge_name",
    type=click.Choice(list(FORGES), case_sensitive=False),
    help="Write CI files and CODEOWNERS for this host. The default is the one in use, or github.",
)
@click.option("--pages", is_flag=True, help="Add a workflow that exports to GitHub Pages.")
@click.option("--codeowners", is_flag=True, help="Only bring CODEOWNERS up to date.")
@json_option
@click.pass_obj
def command(
    cwd: Path,
    folder: Path,
    engine: str | None,
    forge_name: str | None,
    pages: bool,
    codeowners: bool,
    as_json: bool,
) -> None:
    """Create a marketplace. Files that exist are kept."""
    root = (cwd / folder).resolve()
    forge = FORGES[forge_name] if forge_name else new_marketplace.current_forge(root)
    if pages and forge is not GITHUB:
        raise click.UsageError("--pages writes a workflow for GitHub only")
    if codeowners:
        _show({forge.codeowners_file: new_marketplace.update_codeowners(root, forge)}, as_json)
        return
    chosen = choose_engine(engine, cwd)
    files = new_marketplace.create(root, chosen.requirement, forge, pages=pages)
    _show(files, as_json)
    if not as_json:
        say(_NEXT.format(root=root, setup=forge.setup))
    if (settings_on_disk(root).forge or GITHUB.name) != forge.name:
        warn(f"\nwarning: set `forge: {forge.name}` in {SETTINGS_FILE}")
    for workflow in (forge.workflow_file, new_marketplace.PAGES_FILE):
        if chosen.warning and files.get(workflow):
            warn(f"\nwarning: ENGINE in {workflow} {chosen.warning}")


def _show(files: dict[str, bool], as_json: bool) -> None:
    if as_json:
        written = sorted(path for path in files if files[path])
        print_json({"written": written, "kept": sorted(files.keys() - written)})
        return
    for path in sorted(files):
        say(f"{'wrote' if files[path] else 'kept '} {path}")
