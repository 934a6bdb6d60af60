from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click

from skillramp.authoring.import_source import open_collection
from skillramp.authoring.importing import ImportResult, import_skills
from skillramp.authoring.policy_exceptions import add_exceptions, failed_rules
from skillramp.authoring.upstream_update import update_skills
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.errors import SkillrampError
from skillramp.core.settings import SETTINGS_FILE, settings_on_disk
from skillramp.review.policy import POLICY_FILE

_LINKS_SHOWN = 5


@click.command("import")
@click.argument("arguments", nargs=-1, metavar="PATH_OR_URL | --update [NAME]...")
@click.option(
    "--only",
    metavar="NAME",
    multiple=True,
    help="Import only the skill with this name, or this path in the source; repeatable.",
)
@click.option("--ref", metavar="REF", help="Read this branch, tag or commit of the source.")
@click.option(
    "--rename",
    "renames",
    metavar="OLD=NEW",
    multiple=True,
    help="Import the skill with the name or path OLD under the name NEW; repeatable.",
)
@click.option(
    "--tier",
    type=click.Choice(["L1", "L2", "L3"], case_sensitive=False),
    metavar="L1|L2|L3",
    help="Give each skill this tier. L2 also reviews them, which runs their tests, "
    "and writes exceptions for what they lack.",
)
@click.option("--owner", metavar="TEAM", help="Give each skill this owner.")
@click.option("--update", is_flag=True, help="Merge upstream's changes into imported skills.")
@click.option("--check", is_flag=True, help="With --update: only exit 1 if upstream has changed.")
@json_option
@click.pass_obj
def command(
    root: Path,
    arguments: tuple[str, ...],
    only: tuple[str, ...],
    ref: str | None,
    renames: tuple[str, ...],
    tier: str | None,
    owner: str | None,
    update: bool,
    check: bool,
    as_json: bool,
) -> None:
    """Import the skills of a folder or a Git repository. No existing skill is overwritten.

    A URL may also be that of a folder's page, such as https://HOST/ORG/REPO/tree/main/skills/pdf.

    Each skill records where it came from. --update merges what has changed there since into the
    working tree, and keeps your own edits. It exits 1 if a skill needs your attention.
    """
    if update:
        if only or renames or tier or owner:
            raise click.UsageError("--update takes skills' names, --ref and --check only")
        raise click.exceptions.Exit(_update(root, arguments, ref, check, as_json))
    if check or len(arguments) != 1:
        raise click.UsageError("--check goes with --update" if check else "give one PATH_OR_URL")
    pairs = [rename.rpartition("=") for rename in renames]
    if not all(old and new for old, _, new in pairs):
        raise click.UsageError("--rename takes OLD=NEW, such as plugins/git/skills/init=init-git")
    if owner and owner not in settings_on_disk(root).teams:
        warn(f"warning: review will ask for the team {owner} in {SETTINGS_FILE}")
    keys = {name: value for name, value in (("tier", tier), ("owner", owner)) if value}
    with open_collection(arguments[0], root, ref) as source:
        result = import_skills(root, source, keys, only, {old: new for old, _, new in pairs})
    _print_import(result, as_json)
    if result.imported and tier == "L2":
        try:
            _write_exceptions(root, {package.manifest.name for package in result.imported})
        except SkillrampError as error:
            warn(f"warning: the skills are imported, but no exceptions were written: {error}")
    if not result.imported and not result.name_clashes:
        raise click.exceptions.Exit(1)


def _print_import(result: ImportResult, as_json: bool) -> None:
    """Prints skipped skills last, where a terminal leaves them in view."""
    if as_json:
        reasons = result.skipped | result.links | result.duplicates
        skipped = [{"path": path, "reason": reason} for path, reason in reasons.items()]
        print_json({"imported": [p.manifest.name for p in result.imported], "skipped": skipped})
    else:
        for package in result.imported:
            say(f"imported {package.folder}")
        if count := len(result.duplicates):
            say(f"passed over {count:,} links to skills that are elsewhere in the source")
        for path, reason in list(result.links.items())[:_LINKS_SHOWN]:
            say(f"passed over {path}: {reason}")
        if len(result.links) > _LINKS_SHOWN:
            say(f"passed over {len(result.links) - _LINKS_SHOWN:,} more links, which --json lists")
        for path, reason in result.skipped.items():
            say(f"skipped {path}: {reason}")
        say(f"\n{len(result.imported)} imported, {len(result.skipped)} skipped.")
        if result.name_clashes:
            path = result.name_clashes[0]
            say(f"To import a skill under another name: --only {path} --rename {path}=NEW_NAME")
            say("To bring a skill that you imported earlier up to date: skillramp import --update")
    for warning in result.warnings:
        warn(f"warning: {warning}")


def _write_exceptions(root: Path, names: set[str]) -> None:
    today = datetime.now(UTC).date()
    failures = failed_rules(root, names, today)
    if added := add_exceptions(root, failures, today):
        counts = Counter(waiver.rule for waiver in added)
        listed = ", ".join(f"{rule} ({count} of {len(names)})" for rule, count in counts.items())
        warn(
            f"Wrote exceptions to {POLICY_FILE}, until {added[0].expires}: {listed}.\n"
            "They apply once merged, so merge the policy first, in a pull request of its own."
        )
    if left := failures - {(waiver.rule, waiver.skill) for waiver in added}:
        rules = ", ".join(sorted({rule for rule, _ in left}))
        warn(f"No exception was written for {rules}: see `skillramp review`.")


def _update(root: Path, names: tuple[str, ...], ref: str | None, check: bool, as_json: bool) -> int:
    """Prints what happened to each skill, and returns the exit code."""
    updates = list(update_skills(root, names, ref, write=not check))
    states = Counter(update.state for update in updates)
    if as_json:
        print_json({"skills": [asdict(update) for update in updates]})
    else:
        for update in sorted(updates, key=lambda update: update.state != "updated"):
            if names or update.state != "current":
                say(f"{update.state} {update.name}: {update.message}")
            for path, explanation in update.conflicts.items():
                say(f"  {update.folder}/{path}: {explanation}")
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        say(f"Imported skills: {counts or 'none'}.")
        if not check and states.keys() & {"updated", "conflict"}:
            say("Read the changes, resolve any conflicts, and run `skillramp review`.")
    for warning in (each for update in updates for each in update.warnings):
        warn(f"warning: {warning}")
    if "failed" in states or (names and "untracked" in states):
        return 2
    return 0 if states.keys() <= {"current", "updated", "untracked"} else 1
