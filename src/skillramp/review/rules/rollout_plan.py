"""A plan under `rollout/` loads, belongs to a skill, and can be carried out.

Its steps increase and stay below 100%, its teams exist, and a pin names an L2 or L3 release of that
skill. Every plan is checked again when `catalog/catalog.yaml` changes. A `deadline` that passes
before the steps' holds or `promote_after` do is a warning. The summary says which rollout merging
will start.

The rule also warns of a `judge` that has a check which no answer can fail, that changes together
with its skill, or whose expectations may be graded only after the `window` has closed.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from skillramp.core import limits
from skillramp.core.checks import tests_the_text
from skillramp.core.durations import duration
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.documents import Place, nearest, read_yaml
from skillramp.core.settings import SETTINGS_FILE
from skillramp.core.skill.names import key
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault, Section
from skillramp.rollout.plan import DEFAULTS, PLANS, make_plan, plan_name, read_plan_keys

_TITLE, _HEADERS = "Rollout", ("Skill", "What merging does")


def check(change: Change) -> Iterator[Fault | Section]:
    files: dict[str, str] = {}
    for path in sorted(path for path in change.head.paths if path.startswith(f"{PLANS}/")):
        name = plan_name(path)
        if name and (first := files.setdefault(name, path)) != path:
            if change.paths & {path, first}:
                yield Fault(Problem(path, 1, f"{first} is the same plan", "keep one of the two"))
        elif name:
            yield from _check_plan(change, name, path)
        elif path in change.paths and path.lower().endswith((".yaml", ".yml", ".json")):
            help = f"a plan is {PLANS}/<skill>.yaml, with no folder for the domain"
            yield Fault(Problem(path, 1, "this file is never read", help))
    for name in files:
        yield from _check_deadline(change, name, files)
        yield from _check_judge(change, name, files)
    released = {key(skill.name): skill for skill in change.skills if skill.is_new_release}
    rows = [
        (f"{skill.name} {skill.manifest.version}", _outcome(change, skill, files))
        for skill in released.values()
    ]
    for name, path in files.items():
        if name not in released and change.base.read(path) != change.head.read(path):
            rows.append((path, f"changes the plan to: {_describe(change, name, files)}"))
    yield Section(_TITLE, _HEADERS, tuple(rows))


def _check_plan(change: Change, name: str, path: str) -> Iterator[Fault]:
    package = change.head.packages.get(name)
    if name != DEFAULTS and not change.head.has(name):
        if path in change.paths or change.base.has(name):
            meant = nearest(name, [DEFAULTS, *change.head.packages])
            help = f"did you mean {PLANS}/{meant}.yaml?" if meant else "delete the plan"
            problem = Problem(path, 1, f"there is no skill {name} for this plan", help)
            yield Fault(problem, name, warning=change.base.has(name))
    elif change.paths & {path, SETTINGS_FILE}:
        raw = change.head.read(path) or b""
        teams = change.settings.teams if change.settings else None
        try:
            keys = read_plan_keys(raw, path, teams=teams)
            if package and keys.keys() & {"active_version", "stable"}:
                releases = [each.manifest for each in (*change.releases(name).values(), package)]
                offered = {each.version for each in releases if each.tier != "L1"}
                read_plan_keys(raw, path, versions=offered)
        except InvalidFile as error:
            owner = (package.manifest.name, package.manifest.tier) if package else (None, None)
            yield from (Fault(problem, *owner) for problem in error.problems)


def _check_deadline(change: Change, name: str, files: dict[str, str]) -> Iterator[Fault]:
    """Warns at the file that sets the times, although a change to the defaults may be the cause."""
    if change.paths.isdisjoint({files[name], files.get(DEFAULTS)}):
        return
    try:
        keys = _keys(change, name, files)
    except InvalidFile:  # `_check_plan` reports it
        return
    plan = make_plan(*keys)
    own = next((each for each in ("deadline", "promote_after", "steps") if each in keys[-1]), None)
    if not (own and plan.steps):
        return
    *earlier, last = (step.hold_s for step in plan.steps)
    holds_s, needed_s = sum(earlier) + last, sum(earlier) + max(last, plan.promote_after_s or 0)
    help = f"give a deadline well above {duration(needed_s)}"
    if plan.deadline_s < holds_s:
        fault = "the steps' holds are over, so every rollout will wait for a person"
    elif plan.deadline_s < needed_s and plan.steps[-1].percent:
        fault = "`promote_after` does, so only proof of safety can promote a version"
        help += ", or a shorter `promote_after`, or `promote_after: never`"
    else:
        return
    message = f"the deadline of {duration(plan.deadline_s)} passes before {fault}"
    document = read_yaml(change.head.read(files[name]) or b"", files[name])
    yield Fault(document.problem((own,), message, help), warning=True)


def _check_judge(change: Change, name: str, files: dict[str, str]) -> Iterator[Fault]:
    if (path := files[name]) not in change.paths:
        return
    try:
        keys = _keys(change, name, files)
    except InvalidFile:  # `_check_plan` reports it
        return
    plan, document = make_plan(*keys), read_yaml(change.head.read(path) or b"", path)

    def warning(place: Place, message: str, help: str) -> Fault:
        return Fault(document.problem(("judge", *place), message, help), warning=True)

    with suppress(InvalidFile):
        before = make_plan(read_plan_keys(change.base.read(path) or b"{}", path)).judge_id
        is_changed = any(key(each.name) == name and each.is_new_release for each in change.skills)
        if is_changed and before not in (None, plan.judge_id):
            help = "check that it is no weaker: the new judge decides this version's rollout"
            yield warning((), "the judge changes together with its skill", help)
    if not (plan.judge and "judge" in keys[-1]):
        return
    for index, each in enumerate(plan.judge["checks"]):
        if "file" not in each and not tests_the_text(each):
            yield warning(("checks", index), "no answer can fail this check", "test something else")
    if plan.judge["checks"] and plan.judge["expectations"] and plan.window_s < limits.JUDGE_S:
        message = "a session may be judged by its checks before a model has graded its expectations"
        help = f"give a `window` of at least {duration(limits.JUDGE_S)}"
        yield warning(("expectations",), message, help)


def _outcome(change: Change, skill: Skill, files: dict[str, str]) -> str:
    if skill.manifest.tier == "L1":
        return "lists it as experimental; no agent is offered it"
    if skill.manifest.status == "disabled":
        return "stops offering it, at once"
    if all(earlier.manifest.tier == "L1" for earlier in skill.history.values()):
        old = skill.renamed_from and f"deletes {skill.renamed_from.manifest.name}, and "
        return f"{old or ''}makes it stable at once, as the first L2 or L3 release"
    plan = _describe(change, key(skill.name), files)
    if skill.restores:
        return f"restores it at once if it is the current or previous stable; otherwise {plan}"
    return plan


def _describe(change: Change, name: str, files: dict[str, str]) -> str:
    try:
        return str(make_plan(*_keys(change, name, files)).describe())
    except InvalidFile as error:
        return f"the last good plan, since {error.problems[0].file} does not load"


def _keys(change: Change, name: str, files: dict[str, str]) -> list[dict[str, Any]]:
    """Returns the keys of the default plan, and then those of the skill's own."""
    paths = [files[each] for each in (DEFAULTS, name) if each in files]
    return [read_plan_keys(change.head.read(path) or b"", path) for path in paths]
