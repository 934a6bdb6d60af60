"""The names and values that a team's own measures may have. Client and server check them alike."""

import math
import re
from collections.abc import Mapping
from typing import Any

from skillramp import limits
from skillramp.errors import InvalidRequest

_NAME = re.compile(r"[^\W\d][\w.-]{0,63}")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name[:100]!r} cannot name a measure: start with a letter, and use at most 64 "
            "letters, digits, '_', '-' and '.'"
        )


def check_measures(values: Mapping[str, Any]) -> None:
    """Raises `InvalidRequest` unless each value is true, false or a finite number."""
    if not 1 <= len(values) <= limits.MEASURES_PER_SKILL:
        raise InvalidRequest(f"give 1 to {limits.MEASURES_PER_SKILL} measures, not {len(values)}")
    for name, value in values.items():
        check_name(name)
        if not isinstance(value, int | float):
            raise InvalidRequest(
                f"the measure {name} must be true, false or a number, not {value!r:.60}"
            )
        if abs(value) > limits.MEASURE_MAGNITUDE or math.isnan(value):
            raise InvalidRequest(
                f"the measure {name} must be a finite number within ±{limits.MEASURE_MAGNITUDE:g}, "
                f"not {value!r:.60}"
            )
