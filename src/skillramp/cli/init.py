from pathlib import Path

import click

from skillramp.authoring import marketplace
from skillramp.authoring.engine_source import choose_engine
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.forge.codeowners import CODEOWNERS_FILE

_NEXT = """
Next, in {root}:
  1. Name your teams in catalog/catalog.yaml, then run `skillramp init --codeowners`.
  2. Add skills with `skillramp new NAME` or `skillramp import PATH_OR_URL`.
  3. Commit, and run `skillramp serve`. It publishes what is committed.

On GitHub, switch on this branch protection for the main branch. Without it, review is only advice:
  - Require a pull request before merging, with review from Code Owners.
  - Dismiss stale approvals when new commits are pushed.
  - Require the status check "review", and either an up-to-date branch or a merge queue.
  - Block force pushes and deletions, and allow no one to bypass these settings."""

_LOW_TRAFFIC = f"""
The default plan needs about a thousand sessions to promote a version. If a skill has some 50 a day,
see the low-traffic plan in {marketplace.PLAN_FILE}, which `init --low-traffic` starts with."""


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--engine",
    metavar="GIT_URL",
    help="Where CI installs skillramp from, with an optional @COMMIT or @TAG. "
    "The default is where this copy came from.",
)
@click.option("--low-traffic", is_flag=True, help="Start with a plan for some 50 sessions a day.")
@click.option("--pages", is_flag=True, help="Add a workflow that exports to GitHub Pages.")
@click.option("--codeowners", is_flag=True, help="Only bring CODEOWNERS up to date.")
@json_option
@click.pass_obj
def command(
    cwd: Path,
    folder: Path,
    engine: str | None,
    low_traffic: bool,
    pages: bool,
    codeowners: bool,
    as_json: bool,
) -> None:
    """Create a marketplace. Files that exist are kept."""
    root = (cwd / folder).resolve()
    if codeowners:
        _show({CODEOWNERS_FILE: marketplace.update_codeowners(root)}, as_json)
        return
    chosen = choose_engine(engine, cwd)
    files = marketplace.create(root, chosen.requirement, low_traffic=low_traffic, pages=pages)
    _show(files, as_json)
    if not as_json:
        say(_NEXT.format(root=root) + ("" if low_traffic else f"\n{_LOW_TRAFFIC}"))
    for workflow in (marketplace.WORKFLOW_FILE, marketplace.PAGES_FILE):
        if chosen.warning and files.get(workflow):
            warn(f"\nwarning: ENGINE in {workflow} {chosen.warning}")


def _show(files: dict[str, bool], as_json: bool) -> None:
    if as_json:
        written = sorted(path for path in files if files[path])
        print_json({"written": written, "kept": sorted(files.keys() - written)})
        return
    for path in sorted(files):
        say(f"{'wrote' if files[path] else 'kept '} {path}")
