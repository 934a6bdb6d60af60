"""Checks the `format` of a string in a skill's parameters or result.

`date-time`, `time` and `uri` accept every common spelling that has only one reading, because
models send them and skills accept them. jsonschema checks the other formats.
"""

import re
from datetime import date, time
from email.utils import parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator, FormatChecker

from skillramp.core.skill.schema_patterns import python_fault

_DATE = re.compile(r"(\d{4})(?:[-/.年](\d\d?)[-/.月](\d\d?)日?|(\d\d)(\d\d))[Tt ]?(.*)")
_TIME = re.compile(
    r"T?(?P<hour>\d\d?)(:?(?P<minute>\d\d)(:?(?P<second>\d\d)([.,]\d+)?)?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(Z|UTC|GMT)?([+-]([01]?\d|2[0-3])(:?[0-5]\d)?)?(\[[\w/+-]+\])?",
    re.IGNORECASE,
)
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[^\s][^\x00-\x1f]*")

FORMAT_CHECKER = FormatChecker(formats=())
FORMAT_CHECKER.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)


@FORMAT_CHECKER.checks("time", ValueError)
def _is_time(value: Any) -> bool:
    """Accepts `09:30:00Z`, `9:30` and `9:30 pm`."""
    if not isinstance(value, str):
        return True
    if not (found := _TIME.fullmatch(value.strip())):
        return False
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if (hour, minute, second) != (24, 0, 0):  # the end of a day
        time(hour, minute, 59 if second == 60 else second)  # 60 is a leap second
    return not found["half"] or 1 <= hour <= 12


@FORMAT_CHECKER.checks("date-time", (ValueError, OverflowError))
def _is_date_time(value: Any) -> bool:
    """Accepts a date whose year comes first or whose month is a word, and then perhaps a time."""
    if not isinstance(value, str):
        return True
    if found := _DATE.fullmatch(value.strip()):
        *numbers, rest = found.groups()
        date(*map(int, filter(None, numbers)))
        return not rest or _is_time(rest)
    if parsed := parsedate_tz(value) or parsedate_tz(f"{value} 00:00"):
        date(*parsed[:3])
        return _is_time("{}:{:02}:{:02}".format(*parsed[3:6]))
    return False


@FORMAT_CHECKER.checks("uri", ValueError)
def _is_uri(value: Any) -> bool:
    """Needs a scheme. Spaces and non-ASCII text may be unescaped, as a browser shows them."""
    if not isinstance(value, str):
        return True
    parts = urlsplit(value.strip())
    has_host = bool(parts.hostname) or parts.scheme not in ("http", "https")
    return bool(_URI.fullmatch(value.strip())) and has_host and " " not in parts.netloc


@FORMAT_CHECKER.checks("regex")
def _is_regex(value: Any) -> bool:
    """jsonschema's own check crashes on a huge count, and on deep nesting."""
    return not isinstance(value, str) or python_fault(value) is None
