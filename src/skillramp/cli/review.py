from datetime import UTC, datetime
from pathlib import Path

import click

from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.review import output
from skillramp.review.load_change import NO_COMMITS, load_change
from skillramp.review.output import as_code_quality
from skillramp.review.rules import run_rules

_RENDERERS = {"text": output.as_text, "github": output.as_github, "markdown": output.as_markdown}


@click.command("review")
@click.option(
    "--base",
    metavar="REF",
    help="What the change will be merged into. The default is the main branch.",
)
@click.option("--all", "everything", is_flag=True, help="Review unchanged skills too.")
@click.option(
    "--format",
    "format",
    type=click.Choice(["text", "json", "github", "gitlab", "markdown"]),
    default="text",
    show_default=True,
    help="github prints annotations, gitlab a Code Quality report, and markdown a summary.",
)
@click.option(
    "--summary",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also append the Markdown summary to this file.",
)
@json_option
@click.pass_obj
def command(
    root: Path, base: str | None, everything: bool, format: str, summary: Path | None, as_json: bool
) -> None:
    """Check the working tree's changes against the review rules."""
    with load_change(root, base, everything=everything) as change:
        if change.base_name == NO_COMMITS:
            warn("warning: this repository has no commits yet, so every skill is reviewed as new")
        report = run_rules(change, datetime.now(UTC).date())
    if summary:
        with (root / summary).open("a", encoding="utf-8") as file:
            say(output.as_markdown(report), file)
    if as_json or format == "json":
        print_json(output.as_json(report))
    elif format == "gitlab":
        print_json(as_code_quality(report))
        warn(output.as_text(report))  # for the job's log, since the report goes to a file
    else:
        say(_RENDERERS[format](report))
    if not report.passed:
        raise click.exceptions.Exit(1)
