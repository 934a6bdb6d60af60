"""The `skillramp` command. It turns every failure into a message and an exit code."""

import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from skillramp.cli.output import warn
from skillramp.errors import Refused, SkillrampError

# Each is `command` in the module of its name, and is imported only when it is asked for.
COMMANDS = (
    *("init", "new", "import", "run", "route", "review"),
    *("serve", "sync", "token", "rollout", "yank", "report", "replay", "backup", "restore"),
    *("install", "mcp", "export", "demo"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"skillramp.cli.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except (SkillrampError, OSError) as error:
            warn(f"error: {error}")
            ctx.exit(1 if isinstance(error, Refused) else 2)
        except Exception as error:
            with tempfile.NamedTemporaryFile(
                "w", prefix="skillramp-", suffix=".log", delete=False
            ) as log:
                traceback.print_exc(file=log)
            warn(f"error: skillramp has a bug ({error!r:.200}). The details are in {log.name}")
            ctx.exit(2)


@click.group("skillramp", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="Work in this folder.",
)
@click.version_option(package_name="skillramp")
@click.pass_context
def main(ctx: click.Context, root: Path) -> None:
    """A marketplace for AI-agent skills, with a canary controller.

    Exit 0 is success, 1 a failed check or a refusal, and 2 wrong usage or unable to run.
    """
    ctx.obj = root
