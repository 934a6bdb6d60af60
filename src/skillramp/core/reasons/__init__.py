"""Decisions and refusals as reason codes with parameters, which render in English or Chinese.

The sentences are in the TOML files beside this one, a file for each subject. Codes are stored in
the audit log, so a released code keeps its parameters: a sentence that needs others is a new code.
"""

import string
import time
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from skillramp.core.durations import duration


@dataclass(frozen=True)
class Reason:
    """A code and the values for its sentence. A value may itself be `{"code", "params"}`."""

    code: str
    params: dict[str, Any]

    def render(self, language: str = "en") -> str:
        return _Formatter(language).vformat(sentences()[self.code][language], (), self.params)

    def __str__(self) -> str:
        return self.render()


def reason(code: str, /, **params: Any) -> Reason:
    """Returns a reason whose parameters are plain JSON, so that it is the same once stored."""
    return Reason(code, {k: vars(v) if isinstance(v, Reason) else v for k, v in params.items()})


def joined(*parts: Reason | None, by: str = "and") -> Reason:
    """Returns the parts that are given as one sentence. `by` is the code that joins two."""
    return reduce(lambda first, second: reason(by, first=first, second=second), filter(None, parts))


def mean_text(value: float | None) -> str:
    """Returns a measure's mean to three digits, or as a whole number if it is larger."""
    if value is None:
        return "—"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def evidence_text(value: float, language: str = "en") -> str:
    return f"{value:,.1f}" if value < 1e6 else reason("huge").render(language)


@cache
def sentences() -> dict[str, dict[str, str]]:
    """Returns each code's `str.format` template by language."""
    import tomllib  # imported here, since every sandbox process imports this module
    from importlib.resources import files

    tables = (file for file in files(__name__).iterdir() if file.name.endswith(".toml"))
    return {
        code: texts for f in tables for code, texts in tomllib.loads(f.read_text("utf-8")).items()
    }


class _Formatter(string.Formatter):
    """Adds nested reasons and the formats `duration`, `evidence`, `mean`, `rate` and `time`."""

    def __init__(self, language: str) -> None:
        self.language = language

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, dict):
            return Reason(**value).render(self.language)
        match format_spec:
            case "duration":
                return duration(value)
            case "evidence":
                return evidence_text(value, self.language)
            case "mean":
                return mean_text(value)
            case "time":
                return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(value))
            case "rate":
                return "" if value is None else f" ({value:.1%})"
        return format(value, format_spec)
