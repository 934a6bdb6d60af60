from datetime import UTC, datetime
from pathlib import Path

import click

from skillramp.authoring.importing import import_skills
from skillramp.authoring.policy_exceptions import add_exceptions
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.errors import SkillrampError
from skillramp.review.load_change import gather
from skillramp.review.policy import POLICY_FILE
from skillramp.review.run_rules import judge
from skillramp.snapshot.settings import SETTINGS_FILE, settings_on_disk


@click.command("import")
@click.argument("source", metavar="PATH_OR_URL")
@click.option(
    "--tier",
    type=click.Choice(["L1", "L2", "L3"], case_sensitive=False),
    metavar="L1|L2|L3",
    help="Give each skill this tier. L2 also reviews them, which runs their tests, "
    "and writes exceptions for what they lack.",
)
@click.option("--owner", metavar="TEAM", help="Give each skill this owner.")
@json_option
@click.pass_obj
def command(root: Path, source: str, tier: str | None, owner: str | None, as_json: bool) -> None:
    """Bring in the skills of a folder or a Git repository. Nothing is overwritten."""
    if owner and owner not in settings_on_disk(root).teams:
        warn(f"warning: review will ask for the team {owner} in {SETTINGS_FILE}")
    keys = {name: value for name, value in (("tier", tier), ("owner", owner)) if value}
    outcome = import_skills(root, source, keys)
    names = [package.manifest.name for package in outcome.imported]
    if as_json:
        skipped = [{"path": path, "reason": reason} for path, reason in outcome.skipped.items()]
        print_json({"imported": names, "skipped": skipped})
    else:
        for package in outcome.imported:
            say(f"imported {package.folder}")
        for path, reason in outcome.skipped.items():
            say(f"skipped {path}: {reason}")
        say(f"\n{len(names)} imported, {len(outcome.skipped)} skipped.")
    if count := len(outcome.unlicensed):
        warn(f"warning: no licence file was found for {count} of them: check that you may use them")
    for package in outcome.undescribed:
        warn(f"warning: {package.folder}/SKILL.md has no description: check that in skill.yaml")
    if names and tier == "L2":
        try:
            _write_exceptions(root, set(names))
        except SkillrampError as error:
            warn(f"warning: the skills are imported, but no exceptions were written: {error}")
    if not names and not outcome.already_here:
        raise click.exceptions.Exit(1)


def _write_exceptions(root: Path, names: set[str]) -> None:
    today = datetime.now(UTC).date()
    with gather(root, None) as change:
        findings = judge(change, today).findings
    # Low coverage may only warn while `tests` fails, and is an error once that is excused.
    lacks = (f for f in findings if f.severity == "error" or f.rule == "test-coverage")
    failures = {(f.rule, str(f.skill)) for f in lacks if f.skill in names}
    added = add_exceptions(root, failures, today)
    if added:
        warn(
            f"Wrote {len(added)} exceptions to {POLICY_FILE}, until {added[0].expires}.\n"
            "They apply once merged, so merge the policy first, in a pull request of its own."
        )
    if left := failures - {(waiver.rule, waiver.skill) for waiver in added}:
        rules = ", ".join(sorted({rule for rule, _ in left}))
        warn(f"No exception was written for {rules}: see `skillramp review`.")
