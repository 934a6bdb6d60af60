"""skillramp eval"""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from skillramp.authoring.adopt import adopt, find_skill
from skillramp.cli.connection import open_catalog, require_catalog
from skillramp.cli.duration import Duration
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.errors import Refused
from skillramp.core.protocol.failures import SharedFailures
from skillramp.review.evals import report
from skillramp.review.evals.agents import choose_agents
from skillramp.review.evals.evaluate import evaluate
from skillramp.review.evals.runner import Runner
from skillramp.review.load_change import load_change
from skillramp.review.output import one_line


@click.command("eval")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--base",
    metavar="REF",
    help="What the change will be merged into. The default is the main branch.",
)
@click.option(
    "--agent",
    metavar="AGENT",
    help="claude, codex, copilot, opencode, or a command that reads the prompt on stdin. "
    "The default is in the base's policy, or else claude.",
)
@click.option(
    "--judge",
    metavar="AGENT",
    help="Grades the expectations. The default is in the base's policy, or else the agent.",
)
@click.option(
    "--triggers",
    is_flag=True,
    help="Also test that the agent uses the skill for its examples, and not its counter-examples.",
)
@click.option(
    "--max-runs",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    metavar="N",
    help="The most runs of the agent, for all skills together.",
)
@click.option(
    "--jobs", type=click.IntRange(1, 64), default=4, show_default=True, help="Runs at a time."
)
@click.option(
    "--timeout", type=Duration(), default="5m", show_default=True, help="The limit for one run."
)
@click.option(
    "--format",
    "format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    show_default=True,
    help="markdown is a summary for the pull request.",
)
@click.option(
    "--adopt",
    "adopts",
    is_flag=True,
    help="Run nothing, but add the failures that users shared to the named skill's evals.",
)
@json_option
@click.pass_obj
def command(
    root: Path,
    names: tuple[str, ...],
    base: str | None,
    agent: str | None,
    judge: str | None,
    triggers: bool,
    max_runs: int,
    jobs: int,
    timeout: float,
    format: str,
    adopts: bool,
    as_json: bool,
) -> None:
    """Test with an agent whether a change makes a skill worse.

    Runs the evals of the changed skills, or of those named, on the base and on the working tree.
    Exit 0: no skill got worse. 1: one did. 2: it could not tell. After a signal, such as
    Ctrl-C, it is 128 and the signal's number.
    """
    if adopts:
        _adopt(root, names, as_json or format == "json")
        return
    with (
        _stopping_on_signals(),
        load_change(root, base) as change,
        tempfile.TemporaryDirectory() as scratch,
    ):
        agents = choose_agents(root, change, agent, judge, Path(scratch))
        runner = Runner(*agents, max_runs, jobs, timeout, lambda line: warn(one_line(line)))
        results = evaluate(change, names, runner, triggers)
    if as_json or format == "json":
        print_json(report.as_json(results))
    else:
        say(report.as_markdown(results) if format == "markdown" else report.as_text(results))
    raise click.exceptions.Exit(results.exit_code)


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """Turns a signal into an exit, on whose way the agents are ended and their folders removed."""

    def stop(number: int, _: object) -> None:
        for each in before:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    before = {n: handler for n in numbers if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    try:
        for number in before:
            signal.signal(number, stop)
        yield
    except SystemExit:
        warn("Stopped, with no verdict.")
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _adopt(root: Path, names: tuple[str, ...], as_json: bool) -> None:
    if len(names) != 1:
        raise click.UsageError("--adopt needs the name of one skill")
    package = find_skill(root, names[0])
    require_catalog(root)
    name = package.manifest.name
    shared = open_catalog(root).call("GET", "failures", name, expect=SharedFailures).failures
    done = adopt(root, package, shared)
    if as_json:
        print_json(done)
    elif done.added:
        say(f"Added to {done.file}:")
        for each in done.added:
            say(f"  {each['id']}: {each['prompt'][:80]!r}")
            say(f"    A user said: {each['expectations'][0]!r}")
        say("Read them before you commit, since Git keeps them, and add any `files` they need.")
    elif not shared:
        say(f"Nobody has shared a failure of {name}.")
    elif not done.left_over:
        say(f"Every shared failure of {name} is among its evals already.")
    if done.left_over:
        raise Refused(
            f"{done.file} is full, so {done.left_over} more did not fit: remove some evals"
        )
