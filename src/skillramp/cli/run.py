import json
import logging
import tempfile
from functools import partial
from pathlib import Path

import click

from skillramp.agent.client.client import try_skill
from skillramp.agent.client.tool_definitions import envelope
from skillramp.cli.output import json_option, print_json, warn
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.layout import SKILLS


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@click.command("run")
@click.argument("name")
@click.option("--params", default="{}", metavar="JSON", help="The parameters, as a JSON object.")
@json_option
@click.pass_context
def command(ctx: click.Context, name: str, params: str, as_json: bool) -> None:
    """Run a skill of the working tree, and print its result as JSON.

    The skill has every permission and, if it asks for files, the working directory. What it
    prints goes to stderr, and the files that it returns to a temporary folder.
    """
    try:
        if not isinstance(json.loads(params), dict):
            raise ValueError("it is not an object")
    except (ValueError, RecursionError) as error:
        message = f'give a JSON object, such as \'{{"order_id": "A1001"}}\': {error}'
        raise click.BadParameter(message, param_hint="--params") from None
    log, handler = logging.getLogger("skillramp"), _ToStderr()
    ctx.call_on_close(partial(log.setLevel, log.level))
    ctx.call_on_close(partial(log.removeHandler, handler))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    root = ctx.obj
    if (root / "SKILL.md").is_file():
        # An installed skill runs in a marketplace of its siblings, which a workflow may call.
        root = Path(ctx.with_resource(tempfile.TemporaryDirectory(prefix="skillramp-")))
        (root / SKILLS).symlink_to(ctx.obj.parent)
    result = try_skill(root, name, params)
    shown = envelope(result) | {"version": result.version}
    if result.files:
        folder = Path(tempfile.mkdtemp(prefix=f"{result.skill}-"))
        write_files(folder, result.files)
        shown["files"] = {file: str(folder / file) for file in result.files}
    print_json(shown)
    ctx.exit(1 if result.error_code else 0)
