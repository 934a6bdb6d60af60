"""The plan editor: a form, the file that it would be, and the simulator's forecast of it."""

import re
from collections.abc import Mapping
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


_RUNS = 100

_TRAFFIC = {"sessions": "2000", "stable_rate": "1", "faulty_rate": "10"}
_WORSE_MEASURE = USUAL_BAD_RATE, 0.4


@dataclass(frozen=True)
class _Outlook:
    sound: Forecast
    faulty: Forecast
    worse_measure: Forecast | None  # of the plan's first measure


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
    typed = typed_keys(request.args) if "percent" in request.args else today.file_keys()
    traffic = {field: request.args.get(field, usual) for field, usual in _TRAFFIC.items()}
    # A version that was taken back is offered only while the plan still names it.
    named = today.active_version, today.stable
    versions = [each for each in offered if update.history.is_usable(each) or each in named]
    values = {"skill": skill, "typed": typed, "traffic": traffic, "versions": versions}
    text, faults = dump(typed), _traffic_faults(traffic)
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
    runs = max(_RUNS * 9 // max(len(plan.steps), 3) ** 2 // (1 + len(plan.measures)), 10)
    worse = {each.name: _WORSE_MEASURE for each in plan.measures[:1]}
    return _Outlook(
        forecast(plan, sessions, stable, stable, runs),
        forecast(plan, sessions, stable, faulty, runs),
        forecast(plan, sessions, stable, stable, runs, worse) if worse else None,
    )
