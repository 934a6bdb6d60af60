"""rollout/defaults.yaml and rollout/<skill>.yaml: how a skill's new versions roll out."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from skillramp.core.checks import make_check, validate_check
from skillramp.core.durations import duration, seconds
from skillramp.core.errors import InvalidFile, InvalidRequest, Problem
from skillramp.core.formats import validation
from skillramp.core.formats.coerce import is_null
from skillramp.core.formats.documents import (
    Document,
    Place,
    UnquotedText,
    cut_text_problem,
    nearest,
    read_yaml,
)
from skillramp.core.judge import MEASURE, Judge, id_of
from skillramp.core.protocol.events import check_name
from skillramp.core.protocol.rollouts import Step
from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.skill.manifest import frozen
from skillramp.core.skill.names import key, newest_first
from skillramp.rollout.signals import (
    COST_TOLERANCE,
    KNOWN_MEASURES,
    LATENCY,
    LATENCY_MEASURE,
    Measure,
)

PLANS = "rollout"
DEFAULTS = "defaults"

# From these on, a tolerance can only be a percent that lacks its sign.
_TOLERANCE_LIMITS = {"lower": 5, "higher": 1}
_USUAL_SAMPLE = 0.2


@dataclass(frozen=True)
class ShadowPlan:
    sessions: int = 200
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    start: Literal["auto", "manual"] = "auto"
    steps: tuple[Step, ...] = (Step(5, 1800), Step(25, 3600), Step(50, 3600))
    window_s: float = 600
    margin: float = 0.01
    deadline_s: float = 14 * 86400
    always_canary: tuple[str, ...] = ()
    reporters: tuple[str, ...] | None = None  # None means every team that may see the skill
    active_version: str | None = None
    stable: str | None = None
    measures: tuple[Measure, ...] = ()
    shadow: ShadowPlan | None = None
    promote_after_s: float | None = 3 * 86400  # None: only proof of safety promotes
    watch_s: float | None = 30 * 86400
    judge: Judge | None = field(default=None, hash=False)

    @property
    def judge_id(self) -> str | None:
        return id_of(self.judge) if self.judge else None

    def measures_by_signal(self) -> Mapping[str, Measure]:
        """Returns how each value is judged: latency, the known measures, and the plan's."""
        return _by_signal(self.measures)

    @property
    def rules(self) -> str:
        """Changes whenever the sessions so far would have been judged otherwise."""
        return _rules(self.measures, self.window_s, self.judge_id)

    def describe(self) -> Reason:
        if self.active_version:
            return reason("plan_pinned", version=self.active_version)
        shadow = reason("plan_shadow", count=self.shadow.sessions) if self.shadow else None
        parts = shadow, *(step.describe() for step in self.steps), self._describe_end()
        steps = joined(*parts, by="then")
        if self.judge:
            steps = reason("plan_with_judge", steps=steps, judge=describe_judge(self.judge))
        return reason("plan_manual", steps=steps) if self.start == "manual" else steps

    def file_keys(self) -> dict[str, Any]:
        """Returns the plan as a file spells it. A key that is not set is left out."""
        steps = [
            {
                "percent": each.percent if each.percent % 1 else int(each.percent),
                "hold": _spelled(each.hold_s),
            }
            | ({"approve": True} if each.approve else {})
            for each in self.steps
        ]
        implied = _measures_of(self.judge)
        keys = {
            "start": self.start,
            "steps": steps,
            "window": _spelled(self.window_s),
            "margin": self.margin,
            "deadline": _spelled(self.deadline_s),
            "promote_after": _spelled(self.promote_after_s),
            "watch": _spelled(self.watch_s),
            "always_canary": list(self.always_canary),
            "reporters": None if self.reporters is None else list(self.reporters),
            "active_version": self.active_version,
            "stable": self.stable,
            "measures": {m.name: _measure_keys(m) for m in self.measures if m not in implied},
            "judge": self.judge and _judge_keys(self.judge),
            "shadow": self.shadow
            and {"sessions": self.shadow.sessions, "ignore": list(self.shadow.ignore)},
        }
        return {name: value for name, value in keys.items() if value is not None}

    def changes_from(self, old: "Plan") -> Reason | None:
        """Returns each key that differs, but for the pin.

        Visitors read this, so it names no team and quotes nothing of the judge.
        """

        def change(name: str) -> Reason:
            if name in ("always_canary", "reporters"):
                return reason("plan_teams_changed", key=name)
            if name == "judge":
                is_same_test = self.judge_id == old.judge_id
                code = "plan_judge_sample" if is_same_test else "plan_judge_changed"
                return reason(code if old.judge else "plan_judge_added")
            first, second = (_one_line(keys.get(name)) for keys in (before, after))
            return reason("plan_key_changed", key=name, old=first, new=second)

        before, after = old.file_keys(), self.file_keys()
        names = [
            n for n in after | before if before.get(n) != after.get(n) and n != "active_version"
        ]
        return joined(*map(change, names)) if names else None

    def _describe_end(self) -> Reason:
        if not self.steps:
            return reason("plan_no_canary")
        names = ", ".join(each.name for each in self.measures if each.better)
        safe = reason("plan_end_measures", measures=names) if names else reason("plan_end")
        if self.promote_after_s is None:
            return safe
        return reason("plan_end_or_time", safe=safe, time=self.promote_after_s)


@lru_cache(1024)
def _by_signal(named: tuple[Measure, ...]) -> Mapping[str, Measure]:
    measures = {each.signal: each for each in (*KNOWN_MEASURES.values(), *named)}
    return {LATENCY: LATENCY_MEASURE} | measures


@lru_cache(1024)
def _rules(named: tuple[Measure, ...], window_s: float, judge: str | None) -> str:
    measures = _by_signal(named).items()
    rules = sorted((s, m.better, float(m.tolerance), m.per_session) for s, m in measures)
    text = repr((rules, float(window_s))) + (judge or "")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def describe_judge(judge: Judge) -> Reason:
    """Says how much a judge tests, and nothing of what."""
    checks, expectations = len(judge["checks"]), len(judge["expectations"])
    sampled = reason("judge_expectations", count=expectations, percent=100 * judge["sample"])
    checked = reason("judge_checks", count=checks)
    return joined(checked if checks else None, sampled if expectations else None)


def _read_judge(keys: Mapping[str, Any]) -> Judge | None:
    checks = list(map(make_check, keys.get("checks", ())))
    expectations = list(keys.get("expectations", ()))
    sample = float(keys.get("sample", _USUAL_SAMPLE)) if expectations else 0.0
    judge = Judge(checks=checks, expectations=expectations, sample=sample)
    return judge if checks or expectations else None


def _judge_keys(judge: Judge) -> dict[str, Any]:
    keys = {name: value for name, value in judge.items() if value}
    return keys | ({"sample": judge["sample"]} if judge["expectations"] else {})


def _measures_of(judge: Judge | None) -> tuple[Measure, ...]:
    """A judge names its measure, so that no version is promoted before it has been judged."""
    return (KNOWN_MEASURES[MEASURE],) if judge and (judge["checks"] or judge["sample"]) else ()


def _read_measure(name: str, keys: str | Mapping[str, Any]) -> Measure:
    known = KNOWN_MEASURES.get(name) or Measure(name, None)
    if isinstance(keys, str):  # `ignore`
        return replace(known, better=None, tolerance=0)
    better = keys.get("better", known.better)
    tolerance = keys.get("tolerance", COST_TOLERANCE if better == "lower" else 0)
    return Measure(name, better, tolerance, keys.get("per_session", known.per_session))


def _measure_keys(measure: Measure) -> str | dict[str, Any]:
    if not measure.better:
        return "ignore"
    keys = {"better": measure.better, "tolerance": measure.tolerance}
    is_usual = measure == _read_measure(measure.name, keys)
    return keys if is_usual else keys | {"per_session": measure.per_session}


def _spelled(span_s: float | None) -> str:
    if span_s is None:
        return "never"
    short = duration(span_s)
    return short if seconds(short) == span_s else f"{span_s:.3f}".rstrip("0").rstrip(".") + "s"


def _one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def plan_name(path: str) -> str | None:
    """Returns whose plan a file is: `DEFAULTS`, a skill's `names.key`, or None for no plan."""
    found = re.fullmatch(rf"{PLANS}/([^/]+)\.ya?ml", path, re.IGNORECASE)
    return key(found[1]) if found else None


def read_plan_keys(
    raw: bytes,
    file: str,
    *,
    teams: Collection[str] | None = None,
    versions: Collection[str] | None = None,
) -> dict[str, Any]:
    """Returns the keys that a file sets. Raises `InvalidFile` with each fault's line.

    `versions` are the skill's L2 and L3 releases. It and `teams` are checked where they are given.
    """
    document = read_yaml(raw, file)
    if misread := list(_misread_texts(document)):
        raise InvalidFile(*misread)
    keys: dict[str, Any] = validation.check(document, "plan")
    if problems := list(plan_problems(keys, document, teams, versions)):
        raise InvalidFile(*problems)
    return keys


def make_plan(*files: Mapping[str, Any]) -> Plan:
    """Returns the plan that these files give, where a later file overrides an earlier one."""
    given = {name: value for file in files for name, value in file.items()}
    keys = frozen(given)
    keys["judge"] = _read_judge(given.get("judge", {}))
    if "steps" in keys:
        keys["steps"] = tuple(
            Step(step["percent"], seconds(step.get("hold", "0")), step.get("approve", False))
            for step in keys["steps"]
        )
    implied = _measures_of(keys["judge"])
    named = (_read_measure(*each) for each in keys.get("measures", {}).items())
    own = tuple(each for each in named if each not in implied)
    keys["measures"] = own if any(each.name == MEASURE for each in own) else own + implied
    if "shadow" in keys:
        shadow = ShadowPlan(**frozen(keys["shadow"]))
        keys["shadow"] = shadow if shadow.sessions else None
    for name in keys.keys() & {"window", "deadline", "promote_after", "watch"}:
        text = keys.pop(name)
        keys[f"{name}_s"] = None if text.lower() == "never" else seconds(text)
    return Plan(**keys)


def plan_on_disk(root: Path, name: str | None, file: Path | None = None) -> Plan:
    """Returns the working tree's plan: the defaults, overridden by `file` or the skill's own."""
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
    """Yields the faults that the JSON schema cannot express."""
    percents = [step["percent"] for step in keys.get("steps", ())]
    for index, (before, after) in enumerate(pairwise(percents), 1):
        if after <= before:
            message = f"steps must rise, but {after:g}% follows {before:g}%"
            yield document.problem(("steps", index), message, "list them from lowest to highest")
    for index, percent in enumerate(percents):
        if 0 < percent < 0.01:
            message = f"{percent:g}% is too small a share"
            yield document.problem(("steps", index), message, "give 0, or at least 0.01")
    if percents == [0] and not keys["steps"][0].get("approve"):
        message = "a step of 0% gathers no evidence, so this plan could never promote"
        yield document.problem(("steps", 0), message, "add a higher step, or `approve: true`")
    for name, given in keys.get("measures", {}).items():
        yield from _measure_problems(document, name, given)
    yield from _judge_problems(document, keys.get("judge", {}))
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


def _misread_texts(document: Document) -> Iterator[Problem]:
    """Finds a judge's texts that YAML would drop or change, which would blind it in both arms."""
    for name, judge in document.data.items() if isinstance(document.data, dict) else ():
        if key(name) != "judge" or not isinstance(judge, dict):
            continue
        for kind, tests in judge.items():
            for index, test in enumerate(tests if isinstance(tests, list) else ()):
                yield from _misread_test(document, (name, kind, index), test)


def _misread_test(document: Document, place: Place, test: object) -> Iterator[Problem]:
    if problem := cut_text_problem(document, place, test):
        yield problem
    for name, text in test.items() if isinstance(test, dict) else ():
        at = (*place, name)
        if problem := cut_text_problem(document, at, text):
            yield problem
        elif is_null(text):
            yield document.problem(at, f"YAML reads {text} as no text", "put it in quotes")
        elif isinstance(text, UnquotedText) and re.fullmatch("“[^“”]*”|‘[^‘’]*’", text):
            message = f"the check would look for {text:.60} with its curly quotes"
            yield document.problem(at, message, 'quote the text with `"`')


def _judge_problems(document: Document, keys: Mapping[str, Any]) -> Iterator[Problem]:
    for index, check in enumerate(keys.get("checks", ())):
        try:
            validate_check(make_check(check), document, ("judge", "checks", index))
        except InvalidFile as error:
            yield from error.problems
    if "sample" in keys and not (keys.get("checks") or keys.get("expectations")):
        message = "the judge has a `sample`, and nothing to test"
        help = "add `checks` or `expectations`; a skill's judge replaces the default one as a whole"
        yield document.problem(("judge", "sample"), message, help)


def _measure_problems(
    document: Document, name: str, keys: str | Mapping[str, Any]
) -> Iterator[Problem]:
    place, measure = ("measures", name), _read_measure(name, keys)
    try:
        check_name(name)
    except InvalidRequest as error:
        yield document.problem(place, str(error), "rename it, as in cost_usd")
    if isinstance(keys, str):
        return
    if not measure.better:
        message = f"measures.{name}.better is missing"
        yield document.problem(place, message, "add `better: higher` or `better: lower`")
    elif (tolerance := measure.tolerance) >= _TOLERANCE_LIMITS[measure.better]:
        message = f"the tolerance is a fraction, so {tolerance:g} would mean {tolerance * 100:,g}%"
        help = f"write {tolerance / 100:g} for {tolerance:g}%"
        yield document.problem((*place, "tolerance"), message, help)
