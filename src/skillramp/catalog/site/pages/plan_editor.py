"""The plan editor: a form, the file that it would be, and the simulator's forecast of it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache

from flask import Response, request

from skillramp import limits
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site import plan_form
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.plan_form import FieldFault
from skillramp.catalog.site.rendering import page, render
from skillramp.errors import InvalidFile
from skillramp.package.names import key
from skillramp.reasons import Reason
from skillramp.releases.queries import releases_of
from skillramp.rollout import branch_changes, queries, storage
from skillramp.rollout.plan import PLANS, Plan, make_plan, read_plan_keys
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.simulate import USUAL_BAD_RATE, Forecast, forecast
from skillramp.snapshot.model import is_offered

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
    typed = plan_form.typed_keys(request.args) if "percent" in request.args else today.file_keys()
    traffic = {field: request.args.get(field, usual) for field, usual in _TRAFFIC.items()}
    # A version that was taken back is offered only while the plan still names it.
    named = today.active_version, today.stable
    versions = [each for each in offered if update.history.is_usable(each) or each in named]
    values = {"skill": skill, "typed": typed, "traffic": traffic, "versions": versions}
    text, faults = plan_form.dump(typed), _traffic_faults(traffic)
    try:
        known = {"teams": context.view.settings.teams, "versions": versions}
        wanted = make_plan(defaults, read_plan_keys(text.encode(), path, **known))
    except InvalidFile as error:
        faults = [plan_form.fault(each, text) for each in error.problems] + faults
    if faults:
        return render("plan.html", 400, faults=list(dict.fromkeys(faults)), **values)
    inherited, keys = make_plan(defaults).file_keys(), wanted.file_keys()
    if "shadow" in inherited and not wanted.shadow:
        keys["shadow"] = {"sessions": 0}
    own = {name: value for name, value in keys.items() if inherited.get(name) != value}
    sessions, stable, faulty = (float(plan_form.number(each)) for each in traffic.values())
    return render(
        "plan.html",
        path=path,
        text=plan_form.dump(own),
        exists=bool(existing) or today != make_plan(defaults),
        unchanged=wanted == today,
        plan_refusals=plan_refusals,
        left_blank=plan_form.dump(
            {name: keys[name] for name in keys if name not in typed and getattr(wanted, name, True)}
        ),
        wanted=wanted,
        effects=_effects(update, wanted),
        live=update.rollout if update.rollout and update.rollout.live else None,
        outlook=_outlook(wanted, sessions, stable / 100, faulty / 100),
        limits={"steps": limits.EDITOR_STEPS, "days": limits.EDITOR_DAYS},
        **values,
    )


def _effects(update: RolloutUpdate, wanted: Plan) -> list[Reason | str]:
    """Returns what sync would log if this plan were merged now."""
    trial = deepcopy(update)
    branch_changes.follow(trial, trial.history.tip, wanted)
    return [entry.reason for entry in trial.entries]


def _traffic_faults(given: Mapping[str, str]) -> list[FieldFault]:
    def fits(field: str) -> bool:
        value = plan_form.number(given[field])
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
