"""Compares a call's result with what its test case expects."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from skillramp.formats.documents import Place
from skillramp.formats.validation import dotted
from skillramp.package.result import Result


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


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"
