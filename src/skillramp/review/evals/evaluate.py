"""Works out what to run for each skill of a change, says what it will cost, and runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from skillramp.core.errors import InvalidFile, InvalidRequest
from skillramp.core.formats.documents import nearest
from skillramp.core.skill.agent_skill import AgentSkill, agent_skill
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.review.change import Change, Side, Skill
from skillramp.review.evals.grading import can_fail
from skillramp.review.evals.results import (
    FIRST_RUNS,
    MOST_RUNS,
    NO_PASS,
    Comparison,
    EvalReport,
    EvalResult,
    SkillResult,
)
from skillramp.review.evals.runner import Runner, Versions
from skillramp.review.evals.suite import changes_only_evals, load_suite, trigger_evals
from skillramp.review.policy import POLICY_FILE, read_policy
from skillramp.rollout.plan import DEFAULTS, PLANS, Plan, make_plan, plan_name, read_plan_keys

_NO_SIGN_OF_USE = (
    "the command never said that it used the skill: use claude or codex, or have the command"
    " print the path of the SKILL.md that it reads on stderr"
)


def evaluate(change: Change, names: Sequence[str], runner: Runner, triggers: bool) -> EvalReport:
    """Evaluates the named skills, or without names those that the change touches."""
    planned = {skill: _plan(skill, triggers, bool(names)) for skill in _chosen(change, names)}
    count = sum(len(each.evals) for result in planned.values() for each in result.comparisons)
    if count and POLICY_FILE in change.paths and _has_new_settings(change):
        runner.progress(f"note: the change to `evals` in {POLICY_FILE} applies once it is merged")
    for result in planned.values():
        if triggers and not result.triggers:
            runner.progress(f"note: {result.name} has no `examples` for --triggers to ask")
    if count:
        runner.progress(
            f"{2 * FIRST_RUNS * count} runs of the agent, and up to {2 * MOST_RUNS * count} if the"
            f" result is unclear; --max-runs is {runner.runs_left}."
        )
    for skill, result in planned.items():
        base = _installed(skill.previous, change.base) if skill.previous else []
        versions = Versions(base, _installed(skill.package, change.head))
        for comparison in (each for each in result.comparisons if each.evals):
            runner.compare(skill.name, comparison, versions, _base_plan(change, skill))
        if (asked := result.triggers) and asked.reason in (None, NO_PASS):
            runs = asked.head + asked.base * bool(base)
            if all(run.used_skill is None for run in runs):
                asked.verdict, asked.reason = "unknown", _NO_SIGN_OF_USE
    return EvalReport(
        change.base_name,
        [*(result for result in planned.values() if result.comparisons), *_broken(change, names)],
        [result.name for result in planned.values() if result.evals is None],
    )


def _base_plan(change: Change, skill: Skill) -> Plan:
    """Returns the base's rollout plan, so that a change cannot excuse its own cost."""
    files = {plan_name(path): path for path in change.base.paths if path.startswith(f"{PLANS}/")}
    paths = [files[name] for name in (DEFAULTS, key(skill.name)) if name in files]
    try:
        return make_plan(*(read_plan_keys(change.base.read(path) or b"", path) for path in paths))
    except InvalidFile:
        return Plan()


def _has_new_settings(change: Change) -> bool:
    try:
        return read_policy(change.head.read(POLICY_FILE)).evals != change.policy.evals
    except InvalidFile:
        return False  # review reports it


def _chosen(change: Change, names: Sequence[str]) -> Iterator[Skill]:
    changed = {key(skill.name): skill for skill in change.skills}
    if not names:
        yield from (skill for skill in changed.values() if skill.manifest.status != "disabled")
    for name in dict.fromkeys(map(key, names)):
        if package := change.head.packages.get(name):
            yield changed.get(name) or Skill(package, package)
        elif not change.head.has(name):
            meant = nearest(name, (each.manifest.name for each in change.head.packages.values()))
            hint = f"; did you mean {meant}?" if meant else ""
            raise InvalidRequest(f"there is no skill named {name!r:.80}{hint}")


def _broken(change: Change, names: Sequence[str]) -> Iterator[SkillResult]:
    for folder, error in change.head.broken.items():
        name = folder.rpartition("/")[2]
        if key(name) in map(key, names) if names else folder in change.paths:
            yield SkillResult(name, None, None, Comparison([], reason=str(error)))


def _plan(skill: Skill, triggers: bool, is_named: bool) -> SkillResult:
    """Returns the skill's result with nothing run yet."""
    requests = [EvalResult(task) for task in trigger_evals(skill)] if triggers else []
    try:
        results = _evals(skill)
        evals = Comparison(results) if results else None
    except InvalidFile as error:
        evals = Comparison([], reason=str(error))
    if is_named and not evals and not requests:
        evals = Comparison([], reason="it has no evals that can fail: add some to tests/evals.json")
    base_version = skill.previous.manifest.version if skill.previous else None
    asked = Comparison(requests) if requests else None
    return SkillResult(skill.name, base_version, skill.manifest.version, evals, asked)


def _evals(skill: Skill) -> list[EvalResult]:
    suite = load_suite(skill)
    if changes_only_evals(skill):
        results = [EvalResult(task, task not in suite.base) for task in suite.head]
    else:
        results = [*map(EvalResult, suite.base), *(EvalResult(task, True) for task in suite.added)]
    return [result for result in results if can_fail(result.task)]


def _installed(package: Package, side: Side) -> list[AgentSkill]:
    """Returns the folders that `install` would write, without the evals that they may hold."""
    packages, seen = [package], {key(package.manifest.name)}
    for each in packages:
        for name in (key(step["skill"]) for step in each.manifest.steps):
            if name not in seen and name in side.packages:
                seen.add(name)
                packages.append(side.packages[name])
    return [
        replace(
            skill, files={p: raw for p, raw in skill.files.items() if p[:6].lower() != "evals/"}
        )
        for skill in map(agent_skill, packages)
    ]
