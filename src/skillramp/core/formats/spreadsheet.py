"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Returns the CSV text. It starts with a BOM, without which Excel does not read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)
    return f"\ufeff{text.getvalue()}"


def structs_to_csv(kind: type[Struct], rows: Iterable[Struct]) -> str:
    """Returns the CSV text with a column for each field of `kind`."""
    return to_csv(kind.__struct_fields__, map(structs.asdict, rows))


def _cell(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = ", ".join(f"{name or '(none)'}: {count}" for name, count in value.items())
    # A spreadsheet would run text that starts like a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{value}" if is_formula else value
