"""The usage report as CSV."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from skillramp.formats.spreadsheet import to_csv
from skillramp.telemetry.usage import Usage


def usage_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    """Returns the CSV text of `rows`, each of which is a `Usage` in its JSON form."""
    return to_csv([each.name for each in fields(Usage)], rows)
