"""Output shared by the commands. Control characters are escaped before they reach a terminal."""

import json
import re
import time
import unicodedata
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
    text = json.dumps(data, indent=2, ensure_ascii=False, default=_to_builtins)
    click.echo(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _to_builtins(value: object) -> Any:
    import msgspec  # Most commands that print no JSON start without it.

    return msgspec.to_builtins(value)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints aligned columns, one line a row.

    A table library would add a tenth to the size of the slim client.
    """
    table = [[_cell(value) for value in row] for row in (headers, *rows)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    for number, row in enumerate(table):
        cells = (
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)


def _cell(value: object) -> str:
    return "-" if value is None else re.sub(r"[\t\n]", " ", _escape_controls(str(value)))


def _width(text: str) -> int:
    """Returns the columns that `text` takes in a terminal, where a Chinese character takes two."""
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
