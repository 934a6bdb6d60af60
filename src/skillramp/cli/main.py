"""The `skillramp` command. It loads only the subcommand that is asked for."""

from importlib import import_module
from typing import Any

import click

# Each command is `command` in the module of its name. The summaries are here, so that `--help`
# imports none of those modules.
COMMANDS = {
    "Write skills": {
        "init": "Create a marketplace.",
        "new": "Create a skill.",
        "import": "Import other people's skills, or merge their later changes.",
        "run": "Run a skill of the working tree.",
        "route": "Show which skills a request reaches, and why.",
        "bump": "Raise the versions of changed skills, and write their changelogs.",
        "review": "Check a change against the review rules.",
        "eval": "Test with an agent whether a change makes a skill worse.",
        "replay": "Run recorded requests and calls against the working tree.",
    },
    "Use skills": {
        "login": "Save a catalog's address and your token.",
        "logout": "Forget the saved address and token.",
        "connect": "Let a coding agent follow skills through their rollouts.",
        "install": "Install skills as folders, locked to a version.",
        "feedback": "Give a skill a thumbs-up or a thumbs-down.",
        "hook": "Handle a coding agent's event. `connect` sets this up.",
        "mcp": "Offer the catalog's skills to an MCP host.",
        "prefetch": "Fill the cache, so that a host can start offline.",
    },
    "Operate a catalog": {
        "serve": "Run the site, the API and the rollout controller.",
        "sync": "Publish the committed skill versions.",
        "rollout": "Watch and control rollouts.",
        "yank": "Withdraw a release from all sessions.",
        "token": "Create, list and revoke tokens.",
        "report": "Show how skills are used, and what needs fixing.",
        "backup": "Copy the database to a file.",
        "restore": "Load a backup into an empty database.",
        "export": "Write the public catalog as static files.",
        "demo": "Show a review, a rollback and a promotion.",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for section in COMMANDS.values() for name in section)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(summaries.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"skillramp.cli.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            from skillramp.cli.error_handler import report_failure

            ctx.exit(report_failure(error))


def _print_version(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    if wanted:
        from skillramp.core.distribution import installed

        click.echo(f"{ctx.info_name}, version {installed().version}")
        ctx.exit()


@click.group("skillramp", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default=".",
    metavar="DIR",
    help="Work in this folder.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
@click.pass_context
def main(ctx: click.Context, root: str) -> None:
    """A marketplace for AI-agent skills, with a canary controller.

    Exit 0 is success, 1 a failed check or a refusal, and 2 wrong usage or unable to run.
    """
    from pathlib import Path

    ctx.obj = Path(root)
