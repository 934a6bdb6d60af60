"""Spans of time as people write them, such as 1h30m."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def seconds(text: str) -> float:
    parts = re.findall(r"([0-9.]+) ?(ms|[smhd])", text.lower())
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)


def duration(span_s: float) -> str:
    """Returns the span in at most two units."""
    if span_s < 60:
        return f"{span_s:.2g}s" if span_s < 10 else f"{span_s:.0f}s"
    rest = round(span_s)
    parts: list[str] = []
    for unit in "dhms":
        amount, rest = divmod(rest, int(_UNITS[unit]))
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])
