"""Checks a call's result: against its test case, and for values that would need parsing."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from skillramp.core.formats.documents import Place
from skillramp.core.formats.validation import dotted
from skillramp.core.skill.result import Result, texts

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


def mismatch(expect: Mapping[str, Any], result: Result) -> str | None:
    """Returns the first difference as the rest of the sentence "the case ...", or None."""
    got = " ".join(filter(None, (result.status, result.error_code)))
    got += f" ({result.error_message:.300})" if result.error_message else ""
    for name in ("status", "error_code"):
        if name in expect and expect[name] != getattr(result, name):
            return f"expects {expect[name]}, and got {got}"
    if expect.get("error_message", "") not in (result.error_message or ""):
        return f"expects a message with {show(expect['error_message'])}, and got {got}"
    if "data" not in expect:
        return None
    if result.error_code:
        return f"expects data, and got {got}"
    return next(_differences(expect["data"], result.data, ("data",)), None)


def needs_parsing(data: Any) -> tuple[str, str] | None:
    """Returns the fault and the fix for the first number with a unit, or time not in ISO 8601."""
    for text in texts(data):
        if len(text) < 40 and _WITH_UNIT.fullmatch(text):
            help = "use a plain number, and put the unit in the field's name or description"
            return f"{text!r} is a number with a unit in it", help
        if len(text) < 40 and _LOCAL_TIME.fullmatch(text):
            return f"{text!r} is not an ISO 8601 time", "write 2025-01-31 or 2025-01-31T09:30:00Z"
    return None


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"


def _differences(wanted: Any, got: Any, place: Place) -> Iterator[str]:
    """Yields each mismatch. An object may have extra keys; a list must match item by item."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for name, item in wanted.items():
            if name in got:
                yield from _differences(item, got[name], (*place, name))
            else:
                yield f"expects {dotted((*place, name))}, which is not in {show(got)}"
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, pair in enumerate(zip(wanted, got, strict=True)):
            yield from _differences(*pair, (*place, index))
    elif not _same(wanted, got):
        yield f"expects {dotted(place)} to be {show(wanted)}, and got {show(got)}"


def _same(wanted: Any, got: Any) -> bool:
    if type(wanted) is type(got) is float or {type(wanted), type(got)} == {int, float}:
        return max(abs(wanted), abs(got)) < 1e308 and math.isclose(wanted, got, rel_tol=1e-12)
    return type(wanted) is type(got) and bool(wanted == got)
