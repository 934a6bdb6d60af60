"""Prints `report --installed`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from skillramp.cli.output import format_time, print_json, print_table, say
from skillramp.formats.spreadsheet import to_csv

_COLUMNS = ("skill", "version", "token", "state", "seen_at", "used_at", "followed", "edited")


def print_installed(inventory: dict[str, Any], format: str) -> None:
    rows = inventory["installed"]
    if format == "json":
        print_json(inventory)
    elif format == "csv":
        times = ({name: format_time(row[name]) for name in ("seen_at", "used_at")} for row in rows)
        dated = [row | each for row, each in zip(rows, times, strict=True)]
        for line in to_csv(_COLUMNS, dated).split("\r\n")[:-1]:
            say(line)
    elif not rows:
        say("No coding agent has reported a skill that you own or hold. See `skillramp connect`.")
    else:
        headers = ("skill", "version", "token", "state", "kept as", "last seen", "last used")
        print_table(headers, map(_row, rows))
        say("\nTo act on:")
        say("\n".join(f"- {line}" for line in _advice(rows)) or "nothing")


def _row(row: dict[str, Any]) -> tuple[object, ...]:
    kept_as = ("followed" if row["followed"] else "locked") + ", edited" * row["edited"]
    times = format_time(row["seen_at"]), format_time(row["used_at"]) or "never"
    return (*(row[name] for name in _COLUMNS[:4]), kept_as, *times)


def _advice(rows: list[dict[str, Any]]) -> Iterator[str]:
    withdrawn, holders = defaultdict(list), defaultdict(set)
    for row in rows:
        holders[row["skill"]].add(row["token"])
        if row["state"] in ("yanked", "rolled_back"):
            state = "is yanked" if row["state"] == "yanked" else "was rolled back"
            withdrawn[f"{row['skill']} {row['version']} {state}"].append(row["token"])
    for problem, tokens in withdrawn.items():
        yield f"{problem}, and is still held by {', '.join(tokens)}"
    used = {(row["skill"], row["token"]) for row in rows if row["used_at"]}
    for skill, all_tokens in holders.items():
        if idle := sorted(token for token in all_tokens if (skill, token) not in used):
            yield f"{skill} is installed and never used by {', '.join(idle)}"
