"""The plan editor's form: its fields as a plan file's keys, and its faults by field."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import yaml
from werkzeug.datastructures import MultiDict

from skillramp.catalog.site.language import gettext, locale
from skillramp.errors import Problem

_TEAMS = ("always_canary", "reporters")
_WORDS = ("start", "window", "deadline", "active_version", "stable")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")


@dataclass(frozen=True)
class FieldFault:
    field: str  # a field's name; for a row of the form, `steps-N` or `measures-N`, counted from 1
    message: str


def typed_keys(form: MultiDict[str, str]) -> dict[str, Any]:
    """Returns the filled fields as a file's keys, for the plan's own reader to judge."""
    keys: dict[str, Any] = {name: text for name in _WORDS if (text := form.get(name, "").strip())}
    steps = zip_longest(form.getlist("percent"), form.getlist("hold"), fillvalue="")
    keys["steps"] = [
        {"percent": number(percent), "hold": hold.strip() or "0s"}
        | ({"approve": True} if str(row) in form.getlist("approve") else {})
        for row, (percent, hold) in enumerate(steps)
        if percent.strip()
    ]
    measures = zip_longest(*map(form.getlist, ("measure", "better", "tolerance")), fillvalue="")
    keys["measures"] = {
        name.strip(): {"better": better} | ({"tolerance": fraction(slack)} if slack.strip() else {})
        for name, better, slack in measures
        if name.strip()
    }
    if margin := form.get("margin", "").strip():
        keys["margin"] = fraction(margin)
    for name in _TEAMS:
        if (teams := _listed(form.get(name, ""))) or name == "always_canary":
            keys[name] = teams
    if sessions := form.get("shadow", "").strip():
        keys["shadow"] = {"sessions": number(sessions)}
        if ignored := _listed(form.get("ignore", "")):
            keys["shadow"]["ignore"] = ignored
    return keys


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.replace("，", ",").split(",") if each.strip()]


def number(text: str) -> float | str:
    """Returns the number, or the text as it is if it is none."""
    plain = text.strip().removesuffix("%")
    try:
        value = float(plain.replace(",", "") if _THOUSANDS.fullmatch(plain) else plain)
    except ValueError:
        return text.strip()
    return int(value) if value.is_integer() else value


def fraction(percent: str) -> float | str:
    value = number(percent)
    return value if isinstance(value, str) else round(value / 100, 12)


def dump(keys: Mapping[str, Any]) -> str:
    """Returns the keys as YAML, with each step, measure or list of teams on one line."""
    # One key at a time, or a file without a list would be written as one `{...}`.
    return "".join(
        yaml.safe_dump(
            {name: value},
            default_flow_style=None if isinstance(value, list | dict) else False,
            sort_keys=False,
            allow_unicode=True,
            width=float("inf"),
        )
        for name, value in keys.items()
    )


def fault(problem: Problem, text: str) -> FieldFault:
    """Returns a fault in the `dump` text as the fault of a field, in the form's own terms."""
    lines = text.splitlines()[: problem.line]
    start = max(n for n, line in enumerate(lines) if n == 0 or line[:1].isalpha())
    key, row = lines[start].partition(":")[0], max(len(lines) - 1 - start, 1)
    message = _rule(key, row)
    # The reader's messages are English, and count a file's steps from 0 and its fractions from 1.
    if locale() == "en" and not re.search(r"steps\[|margin|tolerance", problem.message):
        message = f"{message} {problem.message}: {problem.help}"
    return FieldFault(f"{key}-{row}" if key in ("steps", "measures") else key, message)


def _rule(key: str, row: int) -> str:
    match key:
        case "steps":
            return gettext(
                "Step %(row)s: give a percent from 0 to 99 that is above the step before, and a "
                "hold such as 30m. A lone step of 0 needs an approval.",
                row=row,
            )
        case "measures":
            return gettext(
                "Measure %(row)s: give a name such as cost_usd, and a tolerance from 0 to 10,000 "
                "percent. A plan has at most ten measures.",
                row=row,
            )
        case "margin":
            return gettext("Margin: give a percent above 0 and up to 100, such as 1.")
        case "window":
            return gettext("Window: give a time with its unit, such as 10m.")
        case "deadline":
            return gettext("Deadline: give a time above zero with its unit, such as 14d.")
        case "always_canary" | "reporters":
            return gettext("Teams: name only teams that catalog.yaml lists.")
        case "shadow":
            return gettext("Shadow runs: give a whole number of sessions, and paths such as total.")
    return gettext("Choose one of the values that the list offers.")
