"""`skillramp report` prints how skills are used, who has them installed, or what users said."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import asdict

from skillramp.agent.http import Api
from skillramp.cli.connection import open_catalog
from skillramp.cli.output import format_time, json_option, print_json, print_table, say
from skillramp.core.formats.spreadsheet import structs_to_csv, to_csv
from skillramp.core.protocol.coding_agents import Installation, Inventory
from skillramp.core.protocol.usage import (
    FeedbackQuery,
    FeedbackReason,
    FeedbackReasons,
    ReportQuery,
    Usage,
    UsageReport,
)


def print_installed(inventory: Inventory, format: str) -> None:
    rows = inventory.installed
    if format == "json":
        print_json(inventory)
    elif format == "csv":
        dated = (
            asdict(row) | {"seen_at": format_time(row.seen_at), "used_at": format_time(row.used_at)}
            for row in rows
        )
        _print_csv(to_csv(Installation.__struct_fields__, dated))
    elif not rows:
        say("No coding agent has reported a skill that you own or hold. See `skillramp connect`.")
    else:
        headers = ("skill", "version", "token", "state", "kept as", "last seen", "last used")
        print_table(headers, map(_installed_row, rows))
        say("\nTo act on:")
        say("\n".join(f"- {line}" for line in _installed_advice(rows)) or "nothing")


def _print_csv(text: str) -> None:
    for line in text.split("\r\n")[:-1]:
        say(line)


def _installed_row(row: Installation) -> tuple[object, ...]:
    kept_as = ("followed" if row.followed else "locked") + ", edited" * row.edited
    times = format_time(row.seen_at), format_time(row.used_at) or "never"
    return (row.skill, row.version, row.token, row.state, kept_as, *times)


def _installed_advice(rows: list[Installation]) -> Iterator[str]:
    withdrawn, holders = defaultdict(list), defaultdict(set)
    for row in rows:
        if not row.silent:
            holders[row.skill].add(row.token)
        if row.state in ("yanked", "rolled_back"):
            state = "is yanked" if row.state == "yanked" else "was rolled back"
            since = f" (silent since {format_time(row.seen_at)})" if row.silent else ""
            withdrawn[f"{row.skill} {row.version} {state}"].append(row.token + since)
    for problem, tokens in withdrawn.items():
        yield f"{problem}, and is still held by {', '.join(tokens)}"
    used = {(row.skill, row.token) for row in rows if row.used_at}
    for skill, all_tokens in holders.items():
        if idle := sorted(token for token in all_tokens if (skill, token) not in used):
            yield f"{skill} is installed and never used by {', '.join(idle)}"


def print_feedback(api: Api, days: int, format: str) -> None:
    query, reasons = FeedbackQuery(days=days, limit=500), list[FeedbackReason]()
    while page := api.call("GET", "feedback", send=query, expect=FeedbackReasons).feedback:
        reasons += page
        query.before = page[-1].at
    if format == "json":
        print_json(FeedbackReasons(reasons, len(reasons)))
    elif format == "csv":
        dated = (asdict(each) | {"at": format_time(each.at)} for each in reasons)
        _print_csv(to_csv(FeedbackReason.__struct_fields__, dated))
    else:
        say(f"Feedback with a reason on the skills that you own: {len(reasons):,}")
        _print_reasons(reasons)


def _print_reasons(reasons: list[FeedbackReason]) -> None:
    for each in reasons:
        about = f"{each.skill} {each.version}, from {each.token}"
        say(f"- {about}: {'good' if each.good else 'bad'}, {each.reason!r}")


_UNUSED_SHOWN = 20


@click.command("report", context_settings={"show_default": True})
@click.option("--days", type=click.IntRange(1, 3660), default=30, help="Days to cover, with today.")
@click.option("--format", type=click.Choice(["table", "json", "csv"]), default="table")
@click.option("--installed", is_flag=True, help="Show whose coding agents have which version.")
@click.option("--feedback", is_flag=True, help="Show every reason that came with feedback.")
@json_option
@click.pass_obj
def command(
    root: Path, days: int, format: str, installed: bool, feedback: bool, as_json: bool
) -> None:
    """Show how each skill and version is used, and what needs fixing."""
    if installed and feedback:
        raise click.UsageError("choose one of --installed and --feedback")
    api, format = open_catalog(root), "json" if as_json else format
    if feedback:
        print_feedback(api, days, format)
        return
    if installed:
        print_installed(api.call("GET", "installations", expect=Inventory), format)
        return
    report = api.call("GET", "report", send=ReportQuery(days), expect=UsageReport)
    if format == "json":
        print_json(report)
    elif format == "csv":
        _print_csv(structs_to_csv(Usage, report.rows))
    elif not report.rows and not report.unmatched and not report.unavailable:
        say(f"No agent has reported in {days} days. Only a token of the role `agent` reports.")
    else:
        headers = ("skill", "version", "calls", "errors", "refused", "p50 ms", "p95 ms")
        print_table((*headers, "good", "bad", "not called", "teams"), map(_row, report.rows))
        say("\nTo act on:")
        say("\n".join(f"- {line}" for line in _advice(report)) or "nothing")
        if reasons := report.feedback:
            say(
                f"\nThe latest feedback with a reason, {len(reasons)} of {report.feedback_total:,}:"
            )
            _print_reasons(reasons)
            if report.feedback_total > len(reasons):
                say("`skillramp report --feedback` lists them all.")


def _row(row: Usage) -> tuple[object, ...]:
    rates = (None if rate is None else f"{rate:.1%}" for rate in (row.error_rate, row.refusal_rate))
    figures = row.calls, *rates, row.p50_ms, row.p95_ms, row.good, row.bad
    return row.skill, row.version, *figures, f"{row.not_called} of {row.offered}", _teams(row)


def _teams(row: Usage) -> str:
    return ", ".join(team or "(no team)" for team in row.teams)


def _advice(report: UsageReport) -> Iterator[str]:
    for row in report.worst:
        trouble = f"calls: {row.calls}, errors: {row.errors}, refusals: {row.refusals}"
        # A refusal may well be the right answer, so refusals alone do not make a skill faulty.
        mostly_refusals = row.refusals > row.errors + row.bad
        verdict = "refuses many calls" if mostly_refusals else "is in trouble"
        yield f"{row.skill} {verdict} ({trouble}, thumbs-down: {row.bad})"
    for row in report.not_running:
        yield f"{row.skill} was called, but {row.not_run} of those calls did not run"
    for name in report.deprecated_unused:
        yield f"{name} is deprecated and nobody calls it, so it can be disabled"
    if report.unavailable:
        yield f"requests whose skill was not available to the caller: {report.unavailable}"
    for pair in report.confused:
        yield f"{pair.ranked_first} was ranked first, but {pair.called} was called ({pair.times}x)"
    for row in report.deprecated_in_use:
        yield f"{row.skill} is deprecated, and is still called by {_teams(row) or 'agents'}"
    if unused := report.unused:
        more = f" and {len(unused) - _UNUSED_SHOWN} more" * (len(unused) > _UNUSED_SHOWN)
        yield f"nobody called {', '.join(unused[:_UNUSED_SHOWN])}{more}"
    if report.unmatched:
        examples = "".join(f"\n    {text[:100]!r}" for text in report.unmatched_requests)
        yield f"requests that no skill fitted: {report.unmatched}{examples}"
