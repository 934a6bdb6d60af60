"""The plan editor: a form, the file that it would be, and the simulator's forecast of it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import yaml
from flask import Response, request
from werkzeug.datastructures import MultiDict

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import queries, storage
from skillramp.catalog.site.language import gettext, locale
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import releases_of
from skillramp.core import limits
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.reasons import Reason
from skillramp.core.skill.names import key
from skillramp.core.snapshot import is_offered
from skillramp.rollout import branch_changes
from skillramp.rollout.plan import PLANS, Plan, make_plan, read_plan_keys
from skillramp.rollout.simulate import USUAL_BAD_RATE, Forecast, forecast

_TEAMS = ("always_canary", "reporters")
_WORDS = ("start", "window", "deadline", "promote_after", "watch", "active_version", "stable")
_MEASURE_FIELDS = ("measure", "better", "per_session", "tolerance")
_ITEM = re.compile(r'\s*"((?:[^"]|"")*)"\s*(?=[,，]|$)|([^,，]+)')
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
    keys["measures"] = dict(typed_measures(form))
    if margin := form.get("margin", "").strip():
        keys["margin"] = fraction(margin)
    for name in _TEAMS:
        if (
            (teams := _listed(form.get(name, "")))
            or name == "always_canary"
            or f"no_{name}" in form
        ):
            keys[name] = teams
    shadow = {"sessions": number(form.get("shadow", "")), "ignore": _listed(form.get("ignore", ""))}
    if shadow := {name: value for name, value in shadow.items() if value not in ("", [])}:
        keys["shadow"] = shadow
    return keys


def typed_measures(form: MultiDict[str, str]) -> list[tuple[str, Any]]:
    """Returns the name and the keys of each row that has a name."""
    found: list[tuple[str, Any]] = []
    for row in zip_longest(*map(form.getlist, _MEASURE_FIELDS), fillvalue=""):
        name, better, per_session, tolerance = map(str.strip, row)
        keys = {"better": better, "tolerance": fraction(tolerance), "per_session": per_session}
        given = {each: value for each, value in keys.items() if value != ""}
        if name:
            found.append((name, "ignore" if better == "ignore" else given))
    return found


def _listed(text: str) -> list[str]:
    """Splits a field at its commas. An item that has one is in double quotes."""
    items = (quoted.replace('""', '"') or plain.strip() for quoted, plain in _ITEM.findall(text))
    return list(filter(None, items))


def _as_field(items: Iterable[str]) -> str:
    return ", ".join(
        each if _listed(each) == [each] and '"' not in each else '"' + each.replace('"', '""') + '"'
        for each in items
    )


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


class _Dumper(yaml.SafeDumper):
    """Quotes a text that begins with a curly quote, which a judge refuses without that."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "'" if value.startswith(("“", "‘")) else style)


def dump(keys: Mapping[str, Any]) -> str:
    """Returns the keys as YAML, with each step, measure or list of teams on one line."""
    # One key at a time, or a file without a list would be written as one `{...}`.
    return "".join(
        yaml.dump(
            {name: value},
            Dumper=_Dumper,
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
                "Measure %(row)s: give a name such as cost_usd, and say which way is better. A "
                "tolerance is below 100 percent, or below 500 if lower is better. A plan has at "
                "most ten measures.",
                row=row,
            )
        case "margin":
            return gettext("Margin: give a percent above 0 and up to 100, such as 1.")
        case "window":
            return gettext("Window: give a time with its unit, such as 10m.")
        case "deadline":
            return gettext("Deadline: give a time above zero with its unit, such as 14d.")
        case "promote_after":
            return gettext("Promote after: give a time with its unit, such as 3d, or never.")
        case "watch":
            return gettext("Watch: give a time with its unit, such as 30d, or never.")
        case "always_canary" | "reporters":
            return gettext("Teams: name only teams that catalog.yaml lists.")
        case "shadow":
            return gettext("Shadow runs: give a whole number of sessions, and paths such as total.")
    return gettext("Choose one of the values that the list offers.")


_RUNS = 40  # of each forecast, so that a first view takes about two seconds

_TRAFFIC = {"sessions": "50", "stable_rate": "1", "faulty_rate": "10"}
_WORSE_MEASURE = USUAL_BAD_RATE, 0.4


@dataclass(frozen=True)
class _Outlook:
    sound: Forecast
    faulty: Forecast
    measure: str | None  # the plan's first that decides
    worse_measure: Forecast | None


@page("/rollouts/<name>/plan", "auditors")
def plan(context: RequestContext, name: str) -> Response:
    skill, store, catalog = context.skill(name), context.node.store, context.state.catalog
    with store.read() as connection:
        update = storage.load_one(connection, skill.name, store.clock())
        offered = [v for v, each in releases_of(connection, name).items() if is_offered(each.tier)]
        plan_refusals = queries.refused_plans(connection, skill.name)
    today, defaults = update.history.plan, catalog.defaults or {}
    existing = (catalog.plan_files or {}).get(key(skill.name))
    path = existing or f"{PLANS}/{skill.name}.yaml"
    is_sent = "percent" in request.args
    typed = typed_keys(request.args) if is_sent else today.file_keys()
    # The form has no fields for the judge, so the file keeps the one that is in force.
    if today.judge or make_plan(defaults).judge:
        typed["judge"] = today.file_keys().get("judge", {})
    measures = typed_measures(request.args) if is_sent else list(typed["measures"].items())
    traffic = {field: request.args.get(field, usual) for field, usual in _TRAFFIC.items()}
    # A version that was taken back is offered only while the plan still names it.
    named = today.active_version, today.stable
    versions = [each for each in offered if update.history.is_usable(each) or each in named]
    values = {"skill": skill, "typed": typed, "traffic": traffic, "versions": versions}
    values |= {"measures": measures, "as_field": _as_field}
    text, faults = dump(typed), _repeated(measures) + _traffic_faults(traffic)
    try:
        known = {"teams": context.view.settings.teams, "versions": versions}
        wanted = make_plan(defaults, read_plan_keys(text.encode(), path, **known))
    except InvalidFile as error:
        faults = [fault(each, text) for each in error.problems] + faults
    if faults:
        return render("plan.html", 400, faults=list(dict.fromkeys(faults)), **values)
    inherited, keys = make_plan(defaults).file_keys(), wanted.file_keys()
    if "shadow" in inherited and not wanted.shadow:
        keys["shadow"] = {"sessions": 0}
    if "judge" in inherited and not wanted.judge:
        keys["judge"] = {}
    own = {name: value for name, value in keys.items() if inherited.get(name) != value}
    sessions, stable, faulty = (float(number(each)) for each in traffic.values())
    return render(
        "plan.html",
        path=path,
        text=dump(own),
        exists=bool(existing) or today != make_plan(defaults),
        unchanged=wanted == today,
        plan_refusals=plan_refusals,
        left_blank=dump(
            {name: keys[name] for name in keys if name not in typed and getattr(wanted, name, True)}
        ),
        wanted=wanted,
        effects=_effects(store, skill.name, wanted),
        live=update.rollout if update.rollout and update.rollout.live else None,
        outlook=_outlook(wanted, sessions, stable / 100, faulty / 100),
        limits={"steps": limits.EDITOR_STEPS, "days": limits.EDITOR_DAYS},
        **values,
    )


def _effects(store: Store, name: str, wanted: Plan) -> list[Reason | str]:
    """Returns what sync would log if this plan were merged now."""
    with store.read() as connection:
        trial = storage.load_one(connection, name, store.clock())
        branch_changes.follow(trial, trial.history.tip, wanted)
    return [entry.reason for entry in trial.entries]


def _repeated(measures: list[tuple[str, Any]]) -> list[FieldFault]:
    names = [name for name, _ in measures]
    return [
        FieldFault(f"measures-{row}", gettext("The measure %(name)s is there twice.", name=name))
        for row, name in enumerate(names, 1)
        if names.count(name) > 1
    ]


def _traffic_faults(given: Mapping[str, str]) -> list[FieldFault]:
    def fits(field: str) -> bool:
        value = number(given[field])
        low, high = (1, 10**7) if field == "sessions" else (0, 100)
        return not isinstance(value, str) and low <= value <= high

    message = gettext("Give 1 to 10,000,000 sessions a day, and rates from 0 to 100.")
    return [FieldFault(field, message) for field in given if not fits(field)]


@lru_cache(64)
def _outlook(plan: Plan, sessions: float, stable: float, faulty: float) -> _Outlook | None:
    if len(plan.steps) > limits.EDITOR_STEPS or plan.deadline_s > limits.EDITOR_DAYS * 86400:
        return None
    deciding = [each.name for each in plan.measures if each.better]
    runs = max(_RUNS // (1 + len(deciding)), _RUNS // 4, 1)
    worse = dict.fromkeys(deciding[:1], _WORSE_MEASURE)
    return _Outlook(
        forecast(plan, sessions, stable, stable, runs),
        forecast(plan, sessions, stable, faulty, runs),
        next(iter(worse), None),
        forecast(plan, sessions, stable, stable, runs, worse) if worse else None,
    )
