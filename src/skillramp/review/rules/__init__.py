"""The rules, one to a file.

A file's docstring is the rule's entry in docs/rules.md. Its `check(change)` yields a `Fault` for
each thing that is wrong, and a `Section` for each table that it adds to the summary.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from importlib import import_module

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.skill.names import key
from skillramp.review.change import Change
from skillramp.review.finding import Fault, Finding, Report, Section
from skillramp.review.policy import POLICY_FILE, Waiver, read_policy

NAMES = (
    *("manifest", "package-files", "naming", "description", "keyword-overlap"),
    *("routing-regression", "tests", "test-coverage", "version-bump", "breaking-change"),
    *("changelog", "tier", "ownership", "secrets", "hidden-text", "undeclared-access"),
    *("read-only", "agent-access", "evals", "rollout-plan", "sets"),
)
ERRORS_AT_L1 = ("manifest", "package-files", "secrets", "hidden-text", "version-bump", "sets")


@dataclass(frozen=True)
class Rule:
    name: str
    explanation: str
    check: Callable[[Change], Iterable[Fault | Section]]


def load_rules() -> list[Rule]:
    modules = {name: import_module(f"{__name__}.{name.replace('-', '_')}") for name in NAMES}
    return [Rule(name, module.__doc__ or "", module.check) for name, module in modules.items()]


def run_rules(change: Change, today: date, rules: Sequence[Rule] = ()) -> Report:
    in_force = {
        (waiver.rule, key(waiver.skill)): waiver
        for waiver in change.policy.exceptions
        if waiver.expires >= today
    }
    findings: list[Finding] = []
    sections: dict[str, Section] = {}
    used: dict[Waiver, None] = {}
    for rule in rules or load_rules():
        for item in rule.check(change):
            if isinstance(item, Section):
                earlier = sections[item.title].rows if item.title in sections else ()
                sections[item.title] = replace(item, rows=earlier + item.rows)
            elif item.tier and (waiver := in_force.get((rule.name, key(item.skill or "")))):
                used[waiver] = None
            else:
                findings.append(_to_finding(rule.name, item))
    findings += _stale_exceptions(change, used, today)
    return Report(
        base=change.base_name,
        skills=tuple(skill.name for skill in change.skills),
        findings=tuple(sorted(dict.fromkeys(findings), key=lambda f: (f.severity, f.file, f.line))),
        sections=tuple(section for section in sections.values() if section.rows),
        waivers=tuple(used),
        prefix=change.prefix,
    )


def _to_finding(rule: str, fault: Fault) -> Finding:
    lenient = fault.warning or (fault.tier == "L1" and rule not in ERRORS_AT_L1)
    return Finding(rule, "warning" if lenient else "error", fault.skill, **vars(fault.problem))


def _stale_exceptions(change: Change, used: Collection[Waiver], today: date) -> Iterator[Finding]:
    """Yields only warnings, so that one team's expired exception never blocks another team."""
    waivers: tuple[Waiver, ...] = ()
    with suppress(InvalidFile):  # the manifest rule reports it
        waivers = read_policy(change.head.read(POLICY_FILE)).exceptions
    merged = set(change.policy.exceptions)
    reviewed = {key(skill.name) for skill in change.skills}
    for waiver in waivers:
        name = key(waiver.skill)
        help = "remove it"
        if waiver.expires < today:
            state, help = f"expired on {waiver.expires}", "meet the rule and remove it, or renew it"
        elif waiver not in merged and name in reviewed and waiver not in used:
            state, help = "is not in force yet", "merge the policy first, in its own pull request"
        elif waiver in merged and not change.head.has(name):
            state, help = "names no skill", "remove it, unless the skill is about to be merged"
        elif waiver in merged and name in reviewed and waiver not in used:
            state = "is no longer needed"
        else:
            continue
        message = f"the exception to {waiver.rule} for {waiver.skill} {state}"
        problem = Problem(POLICY_FILE, waiver.line, message, help)
        yield _to_finding(waiver.rule, Fault(problem, waiver.skill, warning=True))
