import time
from datetime import datetime
from operator import attrgetter
from pathlib import Path

import click
from msgspec import to_builtins

from skillramp.agent.http import Api
from skillramp.cli.connection import open_catalog
from skillramp.cli.output import format_time, json_option, print_json, print_table, say, warn
from skillramp.cli.rollout_simulate import simulate
from skillramp.core import limits
from skillramp.core.errors import Refused, SkillrampError
from skillramp.core.protocol.failures import WorstSession, WorstSessions, WorstSessionsQuery
from skillramp.core.protocol.rollouts import (
    Audit,
    AuditQuery,
    FreezeRequest,
    FreezeResult,
    MeasureArms,
    Rollback,
    RolloutCommand,
    Rollouts,
    Status,
    TestResult,
    UnfreezeRequest,
)
from skillramp.core.reasons import evidence_text, mean_text

WATCH_EVERY_S = 1
_EXIT_CODES = {"none": 0, "promoted": 0, "rolled_back": 1, "superseded": 1, "inconclusive": 1}
_PURPOSES = {"safety": "proves safety at", "watch": "raises an alarm at"}

reason_option = click.option("--reason", default="", help="Why, for the audit log.")


@click.group("rollout", commands=[simulate])
def command() -> None:
    """Watch and control rollouts."""


@command.command()
@click.argument("name", required=False)
@click.option("--watch", is_flag=True, help="Print changes until it ends; exit 1 unless promoted.")
@json_option
@click.pass_obj
def status(root: Path, name: str | None, watch: bool, as_json: bool) -> None:
    """Explain a skill's rollout, or list those that have not ended."""
    if watch and not name:
        raise click.UsageError("--watch needs a skill's name")
    api = open_catalog(root)
    if name:
        found = api.call("GET", "rollouts", name, expect=Status)
        _show(found, as_json)
        if watch:
            raise click.exceptions.Exit(_watch(api, found, as_json))
        return
    listed = api.call("GET", "rollouts", expect=Rollouts)
    if as_json:
        print_json(to_builtins(listed.rollouts))
        return
    say("\n".join(each.reason for each in listed.rollouts) or "No rollout is under way.")
    if listed.freeze:
        say(f"Note: {listed.freeze.describe()}")


@command.command()
@click.argument("name", required=False)
@click.option("--before", type=click.IntRange(1), metavar="ID", help="Show older entries.")
@json_option
@click.pass_obj
def log(root: Path, name: str | None, before: int | None, as_json: bool) -> None:
    """Show the audit log: who or what changed each thing, and why."""
    query = AuditQuery(name or "", before or 0)
    entries = open_catalog(root).call("GET", "audit", send=query, expect=Audit).entries
    if as_json:
        print_json(to_builtins(entries))
    else:
        rows = ((e.id, format_time(e.at), e.actor, e.text) for e in reversed(entries))
        print_table(("id", "time", "by", "what"), rows)


@command.command()
@click.argument("name")
@click.option("--version", default="", help="An earlier version that had a rollout.")
@click.option(
    "--limit",
    type=click.IntRange(1, limits.WORST_SESSIONS),
    default=50,
    show_default=True,
    help="The most sessions to list.",
)
@json_option
@click.pass_obj
def sessions(root: Path, name: str, version: str, limit: int, as_json: bool) -> None:
    """List the new version's sessions, worst first. It is for the skill's owner."""
    query = WorstSessionsQuery(version, limit)
    found = open_catalog(root).call(
        "GET", "rollouts", name, "sessions", send=query, expect=WorstSessions
    )
    if as_json:
        print_json(to_builtins(found))
    elif found.sessions:
        _show_sessions(found.sessions)
    else:
        say(f"No session of {name}'s new version is on record.")


def _show_sessions(listed: list[WorstSession]) -> None:
    def value_text(value: bool | float | str) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return value if isinstance(value, str) else mean_text(value)

    def row(each: WorstSession) -> list[str | None]:
        signals = ", ".join(f"{name}={value_text(value)}" for name, value in each.signals.items())
        unmet = (f"not met: {text}" for text in each.failed_checks)
        wrong = "; ".join([*unmet, *each.error_codes, *map(repr, each.reasons)])
        trace = each.trace_url or each.trace_id
        return [each.session, each.version, each.token, signals or None, wrong or None, trace]

    headers = ("session", "version", "token", "signals", "what went wrong", "trace")
    print_table(headers, map(row, listed))


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("percent", type=lambda text: float(text.removesuffix("%")))
@reason_option
@json_option
@click.pass_obj
def set_(root: Path, name: str, percent: float, reason: str, as_json: bool) -> None:
    """Send 0 to 99 percent of new sessions to the canary. Only a person raises a lowered one."""
    if not 0 <= percent <= 99:
        raise click.UsageError("a percent is 0 to 99; to give everyone the version, promote it")
    _steer(root, name, "set", RolloutCommand(reason, percent), as_json)


def _add_action(action: str, help: str) -> None:
    @command.command(action, help=help)
    @click.argument("name")
    @reason_option
    @json_option
    @click.pass_obj
    def steer(root: Path, name: str, reason: str, as_json: bool) -> None:
        _steer(root, name, action, RolloutCommand(reason), as_json)


_add_action("start", "Start a pending rollout, or try a rolled-back version again.")
_add_action("pause", "Stay at this percent. Automatic rollback still applies.")
_add_action("resume", "Continue after a pause, or give an inconclusive rollout another deadline.")
_add_action("approve", "Let a rollout pass the step at which it waits.")
_add_action("promote", "Make the canary stable now, whatever the evidence. It needs a reason.")


@command.command()
@click.argument("name")
@click.option("--version", help="Take back this version. It fails if no session can get it.")
@reason_option
@json_option
@click.pass_obj
def rollback(root: Path, name: str, version: str | None, reason: str, as_json: bool) -> None:
    """Roll back the latest version, from any state."""
    _steer(root, name, "rollback", Rollback(reason, version=version), as_json)


def _time(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date such as 2027-01-04 or 2027-01-04T09:00") from None


@command.command()
@click.option("--reason", required=True, help="Why. Everyone is shown this.")
@click.option(
    "--until",
    type=_time,
    metavar="DATE",
    help="End at the start of this day, or at a time such as 2027-01-04T09:00, in your time zone.",
)
@json_option
@click.pass_obj
def freeze(root: Path, reason: str, until: float | None, as_json: bool) -> None:
    """Let nothing start, advance or be promoted. Guards, rollbacks and yanks still work."""
    body = FreezeRequest(reason, until)
    done = open_catalog(root).call("POST", "freeze", send=body, expect=FreezeResult)
    _show_changes(done, "This freeze was already in force.", as_json)


@command.command()
@reason_option
@json_option
@click.pass_obj
def unfreeze(root: Path, reason: str, as_json: bool) -> None:
    """End the freeze, and start the versions that were merged meanwhile."""
    body = UnfreezeRequest(reason)
    done = open_catalog(root).call("POST", "unfreeze", send=body, expect=FreezeResult)
    _show_changes(done, "Rollouts were not frozen.", as_json)


def _show_changes(done: FreezeResult, otherwise: str, as_json: bool) -> None:
    print_json(to_builtins(done)) if as_json else say("\n".join(done.changes) or otherwise)


def _steer(root: Path, name: str, action: str, body: RolloutCommand, as_json: bool) -> None:
    after = open_catalog(root, to_change=True).call(
        "POST", "rollouts", name, action, send=body, expect=Status
    )
    _show(after, as_json)


def _show(found: Status, as_json: bool) -> None:
    if as_json:
        print_json(to_builtins(found))
        return
    say(found.reason)
    _show_shadow(found)
    if found.observed_share is not None or (found.watched and found.watched.sessions):
        say()
        arms = [("stable", found.arms.stable), ("canary", found.arms.canary)]
        arms += [("since promotion", found.watched)] if found.watched else []
        flags = [signal for signal in found.arms.stable.bad if ":" not in signal]
        rows = (
            (name, arm.sessions, *(arm.bad[each] for each in flags), mean_text(arm.call_ms))
            for name, arm in arms
        )
        print_table(("", "sessions", *flags, "ms a call"), rows)
        _show_measures(found)
        if found.observed_share is not None:
            shares = f"{found.requested_share:.1f}% requested, {found.observed_share:.1f}% observed"
            say(f"\nThe canary's share over all steps: {shares}")
        _show_evidence(found.tests)
    say(f"Next: {found.next}")
    for note in found.notes:
        say(f"Note: {note}")


def _show_shadow(found: Status) -> None:
    if (shadow := found.shadow).sessions:
        say(
            f"\nShadow: {shadow.sessions:,} sessions, {shadow.differing:,} differing."
            f" Only {found.canary} failed in {shadow.failed:,}, "
            f"and only stable in {shadow.stable_failed:,}."
        )
        if shadow.paths:
            print_table(("differs at", "sessions"), shadow.sessions_by_path.items())


def _show_measures(found: Status) -> None:
    def row(name: str, arms: MeasureArms) -> list[str]:
        means = [f"{mean_text(arm.mean)} ({arm.sessions:,})" for arm in (arms.stable, arms.canary)]
        return [name, *means, "yes" if f"measure:{name}" in found.tests else "no"]

    if found.measures:
        say()
        rows = (row(*each) for each in found.measures.items())
        print_table(("measure", "stable's mean (sessions)", "the canary's", "decides"), rows)


def _show_evidence(tests: dict[str, TestResult]) -> None:
    def row(name: str, test: TestResult) -> tuple[str, str, str]:
        purpose = _PURPOSES.get(name.partition(":")[0], "rolls back at")
        evidence = "off" if test.evidence is None else evidence_text(test.evidence)
        return name, evidence, f"{purpose} {test.limit}"

    say()
    print_table(("test", "evidence", "limit"), (row(*each) for each in tests.items()))
    say()


def _watch(api: Api, last: Status, as_json: bool) -> int:
    """Prints changes until the rollout ends, and returns the exit code. It survives restarts."""
    last_error, progress = None, attrgetter("state", "percent", "step", "arms")
    while last.state not in _EXIT_CODES:
        time.sleep(WATCH_EVERY_S)
        try:
            found, last_error = api.call("GET", "rollouts", last.skill, expect=Status), None
        except Refused:
            raise
        except SkillrampError as error:
            if str(error) != last_error:
                warn(f"waiting: {error}")
            last_error = str(error)
            continue
        if found.canary != last.canary:
            warn(f"{last.skill} {last.canary} was superseded: {found.reason}")
            return 1
        if progress(found) != progress(last):
            print_json(to_builtins(found)) if as_json else say(found.reason)
        last = found
    return _EXIT_CODES[last.state]
