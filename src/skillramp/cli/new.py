from pathlib import Path

import click

from skillramp.authoring.new_skill import new_skill
from skillramp.cli.output import json_option, print_json, say, warn


@click.command("new")
@click.argument("name", metavar="[DOMAIN/]NAME")
@click.option(
    "--from",
    "function",
    metavar="FILE:FUNCTION",
    help="Write the manifest from this function's signature and docstring.",
)
@click.option(
    "--type",
    "type",
    type=click.Choice(["script", "instructions"]),
    default="script",
    show_default=True,
    help="script is Python with a test case, and instructions a SKILL.md with an eval.",
)
@json_option
@click.pass_obj
def command(root: Path, name: str, function: str | None, type: str, as_json: bool) -> None:
    """Create a runnable skill at tier L1."""
    if function and type != "script":
        raise click.UsageError("--from makes a script, so leave out --type")
    package, warnings = new_skill(root, name, function, type)
    for warning in warnings:
        warn(f"warning: {warning}")
    name = package.manifest.name
    if as_json:
        print_json({"name": name, "folder": package.folder, "files": sorted(package.files)})
        return
    for path in sorted(package.files):
        say(f"wrote {package.folder}/{path}")
    verb = "run" if type == "script" else "eval"
    say(f"\nTry it with `skillramp {verb} {name}`. `skillramp review` lists what it lacks for L2.")
