"""The plan editor: a form, the file that it would be, and the simulator's forecast of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import yaml
from flask import Response, request
from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.rendering import page, render
from skillramp.durations import duration, seconds
from skillramp.errors import InvalidFile
from skillramp.releases.queries import releases_of
from skillramp.rollout import storage
from skillramp.rollout.plan import PLANS, Plan, make_plan, read_plan_keys
from skillramp.rollout.simulate import Forecast, forecast

# A forecast's work grows with the square of the steps, and with the logarithm of the deadline.
MAX_STEPS = 6
MAX_DAYS = 90
_RUNS = 100

_TRAFFIC = {"sessions": "2000", "stable_rate": "1", "faulty_rate": "10"}
_TEAMS = ("always_canary", "reporters")
_WORDS = ("start", "window", "deadline", "active_version", "stable")


@dataclass(frozen=True)
class _Outlook:
    sound: Forecast
    faulty: Forecast


@page("/rollouts/<name>/plan", "operators")
def plan(context: RequestContext, name: str) -> Response:
    skill, store = context.skill(name), context.node.store
    with store.read() as connection:
        today = storage.load_one(connection, skill.name, store.clock()).history.plan
        versions = [v for v, each in releases_of(connection, name).items() if each.tier != "L1"]
    defaults, path = context.state.catalog.defaults or {}, f"{PLANS}/{skill.name}.yaml"
    typed = _typed() if "percent" in request.args else _keys(today)
    traffic = {field: request.args.get(field, usual) for field, usual in _TRAFFIC.items()}
    values = {"skill": skill, "typed": typed, "traffic": traffic, "versions": versions}
    try:
        known = {"teams": context.view.settings.teams, "versions": versions}
        wanted = make_plan(defaults, read_plan_keys(_dump(typed).encode(), path, **known))
        outlook = _outlook(wanted, *_traffic(traffic))
    except InvalidFile as error:
        faults = [f"{each.message}: {each.help}" for each in error.problems]
        return render("plan.html", 400, faults=faults, **values)
    except BadRequest as error:
        return render("plan.html", 400, faults=[error.description], **values)
    inherited = _keys(make_plan(defaults))
    own = {name: value for name, value in _keys(wanted).items() if inherited.get(name) != value}
    return render(
        "plan.html",
        path=path,
        text=_dump(own) if own else "",
        exists=today != make_plan(defaults),
        unchanged=wanted == today,
        outlook=outlook,
        limits={"steps": MAX_STEPS, "days": MAX_DAYS},
        **values,
    )


def _keys(plan: Plan) -> dict[str, Any]:
    """The plan as a file spells it."""
    steps = [
        {"percent": _number(f"{step.percent:g}"), "hold": _spelled(step.hold_s)}
        | ({"approve": True} if step.approve else {})
        for step in plan.steps
    ]
    keys = {
        "start": plan.start,
        "steps": steps,
        "window": _spelled(plan.window_s),
        "margin": plan.margin,
        "deadline": _spelled(plan.deadline_s),
        "always_canary": list(plan.always_canary),
        "reporters": None if plan.reporters is None else list(plan.reporters),
        "active_version": plan.active_version,
        "stable": plan.stable,
    }
    return {name: value for name, value in keys.items() if value is not None}


def _typed() -> dict[str, Any]:
    """The form as a file's keys, for the plan's own reader to judge. Blank means the default."""
    form = request.args
    rows = zip_longest(form.getlist("percent"), form.getlist("hold"), fillvalue="")
    keys: dict[str, Any] = {name: text for name in _WORDS if (text := form.get(name, "").strip())}
    keys["steps"] = [
        {"percent": _number(percent), "hold": hold.strip() or "0s"}
        | ({"approve": True} if str(row) in form.getlist("approve") else {})
        for row, (percent, hold) in enumerate(rows)
        if percent.strip()
    ]
    if margin := form.get("margin", "").strip():
        keys["margin"] = _number(margin)
    for name in _TEAMS:
        listed = form.get(name, "").replace("，", ",").split(",")
        if (teams := [team.strip() for team in listed if team.strip()]) or name == "always_canary":
            keys[name] = teams
    return keys


def _number(text: str) -> float | str:
    try:
        value = float(text)
    except ValueError:
        return text.strip()
    return int(value) if value.is_integer() else value


def _spelled(span_s: float) -> str:
    short = duration(span_s)
    return short if seconds(short) == span_s else f"{span_s:.3f}".rstrip("0").rstrip(".") + "s"


def _dump(keys: Mapping[str, Any]) -> str:
    """A step or a list of teams stays on one line, as in the default plan."""
    # One key at a time, or a file without a list would be written as one `{...}`.
    return "".join(
        yaml.safe_dump(
            {name: value},
            default_flow_style=None if isinstance(value, list) else False,
            sort_keys=False,
            allow_unicode=True,
        )
        for name, value in keys.items()
    )


def _traffic(given: Mapping[str, str]) -> tuple[float, float, float]:
    match [_number(text.strip().removesuffix("%")) for text in given.values()]:
        case [
            int() | float() as sessions,
            int() | float() as stable,
            int() | float() as faulty,
        ] if 1 <= sessions <= 10**7 and 0 <= stable <= 100 and 0 <= faulty <= 100:
            return sessions, stable / 100, faulty / 100
    raise BadRequest(gettext("Give 1 to 10,000,000 sessions a day, and rates from 0 to 100."))


@lru_cache(64)
def _outlook(plan: Plan, sessions: float, stable: float, faulty: float) -> _Outlook | None:
    if len(plan.steps) > MAX_STEPS or plan.deadline_s > MAX_DAYS * 86400:
        return None
    runs = _RUNS * 9 // max(len(plan.steps), 3) ** 2
    return _Outlook(*(forecast(plan, sessions, stable, rate, runs) for rate in (stable, faulty)))
