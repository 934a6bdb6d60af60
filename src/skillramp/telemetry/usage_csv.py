"""The usage report as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from skillramp.telemetry.insight import Usage


def usage_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    """Returns the CSV text of `rows`, each of which is a `Usage` in its JSON form."""
    columns = [each.name for each in fields(Usage)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = ", ".join(f"{name or '(none)'}: {count}" for name, count in value.items())
    # A spreadsheet would run text that starts like a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{value}" if is_formula else value
