"""Output shared by the commands. Control characters are escaped before they reach a terminal."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape_controls(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", file: TextIO | None = None) -> None:
    click.echo(_escape_controls(text), file)


def warn(text: str) -> None:
    click.echo(_escape_controls(text), err=True)


def format_time(at: float | None) -> str | None:
    return None if at is None else time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(at))


def print_json(data: Any) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    click.echo(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text("-" if cell is None else _escape_controls(str(cell))) for cell in row))
    console = Console()
    # A pipe has no width, and a row that wraps cannot be searched.
    (console if console.is_terminal else Console(width=1000)).print(table)
