"""Finds values that a model or a workflow would have to parse first, such as "5 kg"."""

import re
from collections.abc import Iterator
from typing import Any

from skillramp.formats.documents import Place

_AMOUNT = r"-?[0-9][0-9,]*(\.[0-9]+)?"
_UNITS = (
    "%|°[cf]?|℃|[mck]?m|[mk]?g|lbs?|m?l|m?s|secs?|seconds?|mins?|minutes?|h|hours?|days?|[kmgt]i?b"
    "|px|usd|eur|gbp|cny|rmb|dollars?|[万亿]?[元块]|[万亿个件秒天米克]|分钟|小时|公[里斤]"
)
_WITH_UNIT = re.compile(rf"{_AMOUNT} ?({_UNITS})|[$€£¥￥] ?{_AMOUNT}", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_TIME = re.compile(
    r"([0-9]{4}[/.年][0-9]{1,2}[/.月][0-9]{1,2}日?|[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}"
    rf"|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}|[0-9]{{1,2}} {_MONTH} [0-9]{{4}})( [0-9:]+( ?[ap]m)?)?"
    r"|[0-9]{1,2}(:[0-9]{2})? ?[ap]m",
    re.IGNORECASE,
)


def texts(data: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Yields every string in JSON data, with its path."""
    if isinstance(data, str):
        yield place, data
    elif isinstance(data, dict | list | tuple):
        for name, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from texts(item, (*place, name))


def needs_parsing(data: Any) -> tuple[str, str] | None:
    """Returns what is wrong with the first such value in `data`, and how to fix it."""
    for _, text in texts(data):
        if len(text) < 40 and _WITH_UNIT.fullmatch(text):
            help = "use a plain number, and put the unit in the field's name or description"
            return f"{text!r} is a number with a unit in it", help
        if len(text) < 40 and _LOCAL_TIME.fullmatch(text):
            return f"{text!r} is not an ISO 8601 time", "write 2025-01-31 or 2025-01-31T09:30:00Z"
    return None
