from datetime import UTC, datetime
from pathlib import Path

import click

from skillramp.authoring.bump import Bumped, Level, bump
from skillramp.cli.output import say, warn
from skillramp.core.skill.changelog import has_words
from skillramp.core.skill.names import key
from skillramp.review.load_change import load_change


@click.command("bump")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "-m", "--message", metavar="TEXT", required=True, help="What changed, why, and for whom."
)
@click.option("--minor", is_flag=True, help="Raise at least the minor version.")
@click.option("--major", is_flag=True, help="Raise the major version.")
@click.option(
    "--base",
    metavar="REF",
    help="What the change will be merged into. The default is the main branch.",
)
@click.pass_obj
def command(
    root: Path, names: tuple[str, ...], message: str, minor: bool, major: bool, base: str | None
) -> None:
    """Raise the version of each changed skill, or of those named, and write its changelog entry.

    A change that breaks callers gets a major version. One that may break them, or that alters the
    parameters or the result, gets a minor one, and the rest a patch. A second run adds to the
    same entry.
    """
    if minor and major:
        raise click.UsageError("give --minor or --major, and not both")
    if not has_words(message):
        raise click.UsageError("-m needs words that say what changed")
    level: Level = "major" if major else "minor" if minor else "patch"
    with load_change(root, base) as change:
        outcomes = list(bump(root, change, names, message, level, datetime.now(UTC).date()))
    bumped = [each for each in outcomes if isinstance(each, Bumped)]
    for outcome in outcomes:
        if isinstance(outcome, Bumped):
            say(_describe(outcome))
        else:
            warn(f"error: {outcome}")
    if len(bumped) < len(outcomes):
        warn("A skill with an error was left as it is.")
        raise click.exceptions.Exit(1)
    done = {key(each.name) for each in bumped}
    for name in (name for name in names if key(name) not in done):
        say(f"{name} needs no new version, compared with {change.base_name}.")
    if not names and not outcomes:
        say(f"No skill needs a new version, compared with {change.base_name}.")


def _describe(skill: Bumped) -> str:
    versions = f"{skill.old} -> {skill.new}" if skill.old else f"{skill.new} (new)"
    cause = f", because {skill.cause}" if skill.cause else ""
    written = f"wrote {', '.join(skill.written)}" if skill.written else "already done"
    return f"{skill.name} {versions}{cause}: {written}"
