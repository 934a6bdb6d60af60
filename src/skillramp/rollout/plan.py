"""rollout/defaults.yaml and rollout/<skill>.yaml: how a skill's new versions roll out."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from skillramp.errors import InvalidFile, Problem
from skillramp.formats import validation
from skillramp.formats.documents import Document, read_yaml
from skillramp.formats.syntax_hints import nearest
from skillramp.package.manifest import frozen
from skillramp.package.names import key, newest_first

PLANS = "rollout"
DEFAULTS = "defaults"

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True)
class Step:
    percent: float
    hold_s: float = 0
    approve: bool = False


@dataclass(frozen=True)
class Plan:
    start: Literal["auto", "manual"] = "auto"
    steps: tuple[Step, ...] = (Step(5, 1800), Step(25, 3600), Step(50, 3600))
    window_s: float = 600
    margin: float = 0.01
    deadline_s: float = 14 * 86400
    always_canary: tuple[str, ...] = ()
    reporters: tuple[str, ...] | None = None  # None: all that may see the skill
    active_version: str | None = None
    stable: str | None = None

    def describe(self) -> str:
        if self.active_version:
            return f"no rollout: the plan pins {self.active_version}"
        steps = [
            f"{step.percent:g}%"
            + (f" for {duration(step.hold_s)}" if step.hold_s else "")
            + (" and an approval" if step.approve else "")
            for step in self.steps
        ]
        when = "once an operator starts it, " if self.start == "manual" else ""
        return f"{when}{', then '.join(steps)}, then stable once it is shown to be safe"


def plan_name(path: str) -> str | None:
    """Whose plan a file is: `DEFAULTS`, a skill's `names.key`, or None where it is no plan."""
    found = re.fullmatch(rf"{PLANS}/([^/]+)\.ya?ml", path, re.IGNORECASE)
    return key(found[1]) if found else None


def read_plan_keys(
    raw: bytes,
    file: str,
    *,
    teams: Collection[str] | None = None,
    versions: Collection[str] | None = None,
) -> dict[str, Any]:
    """The keys that a file sets, for `make_plan`. Raises `InvalidFile` with each fault's line.

    `versions` are the skill's L2 and L3 releases. It and `teams` are checked where they are given.
    """
    document = read_yaml(raw, file)
    keys: dict[str, Any] = validation.check(document, "plan")
    if problems := list(plan_problems(keys, document, teams, versions)):
        raise InvalidFile(*problems)
    return keys


def make_plan(*files: Mapping[str, Any]) -> Plan:
    """A later file's keys override an earlier one's."""
    keys = frozen({name: value for file in files for name, value in file.items()})
    if "steps" in keys:
        keys["steps"] = tuple(
            Step(step["percent"], seconds(step.get("hold", "0")), step.get("approve", False))
            for step in keys["steps"]
        )
    for name in keys.keys() & {"window", "deadline"}:
        keys[f"{name}_s"] = seconds(keys.pop(name))
    return Plan(**keys)


def plan_on_disk(root: Path, name: str | None, file: Path | None = None) -> Plan:
    """The working tree's defaults, under `file` or else under the skill's own plan."""
    found = {plan_name(f"{PLANS}/{path.name}"): path for path in (root / PLANS).glob("*")}
    files = (found.get(DEFAULTS), root / file if file else name and found.get(key(name)))
    return make_plan(
        *(read_plan_keys(path.read_bytes(), os.path.relpath(path, root)) for path in files if path)
    )


def plan_problems(
    keys: Mapping[str, Any],
    document: Document,
    teams: Collection[str] | None,
    versions: Collection[str] | None,
) -> Iterator[Problem]:
    """What the schema cannot see."""
    percents = [step["percent"] for step in keys.get("steps", ())]
    for index, (before, after) in enumerate(pairwise(percents), 1):
        if after <= before:
            message = f"steps must rise, but {after:g}% follows {before:g}%"
            yield document.problem(("steps", index), message, "list them from lowest to highest")
    if seconds(keys.get("deadline", "1s")) == 0:
        yield document.problem(("deadline",), "the deadline is zero", "give a time, such as 14d")
    for name in ("always_canary", "reporters"):
        for index, team in enumerate(keys.get(name, ())):
            if teams is not None and team not in teams:
                meant = nearest(team, teams)
                help = f"did you mean {meant!r}?" if meant else "add it to catalog/catalog.yaml"
                yield document.problem((name, index), f"unknown team {team!r}", help)
    for name in ("active_version", "stable"):
        if name in keys and plan_name(document.file) == DEFAULTS:
            message = f"{name} names one skill's version, and cannot be a default"
            yield document.problem((name,), message, f"move it to {PLANS}/<skill>.yaml")
        elif name in keys and versions is not None and keys[name] not in versions:
            message = f"{name}: {keys[name]} is not an L2 or L3 release of this skill"
            known = ", ".join(newest_first(versions)[:5])
            help = f"choose one of {known}" if known else "release it at L2 or L3 first"
            yield document.problem((name,), message, help)


def seconds(text: str) -> float:
    parts = re.findall(r"([0-9.]+) ?(ms|[smhd])", text.lower())
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)


def duration(span_s: float) -> str:
    """At most two units, as a plan would spell them: 1h30m."""
    if span_s < 60:
        return f"{span_s:.2g}s" if span_s < 10 else f"{span_s:.0f}s"
    rest = round(span_s)
    parts: list[str] = []
    for unit in "dhms":
        amount, rest = divmod(rest, int(_UNITS[unit]))
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])
