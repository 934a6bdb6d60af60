"""The rules, one to a file.

A file's docstring is the rule's entry in docs/rules.md. Its `check(change)` yields a `Fault` for
each thing that is wrong, and a `Section` for each table that it adds to the summary.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module

from skillramp.review.change import Change
from skillramp.review.finding import Fault, Section

NAMES = (
    *("manifest", "package-files", "naming", "description", "keyword-overlap"),
    *("routing-regression", "tests", "test-coverage", "version-bump", "breaking-change"),
    *("changelog", "tier", "ownership", "secrets", "hidden-text", "undeclared-access"),
    *("read-only", "agent-access", "evals", "rollout-plan"),
)
ERRORS_AT_L1 = ("manifest", "package-files", "secrets", "hidden-text", "version-bump")


@dataclass(frozen=True)
class Rule:
    name: str
    explanation: str
    check: Callable[[Change], Iterable[Fault | Section]]


def load_rules() -> list[Rule]:
    modules = {name: import_module(f"{__name__}.{name.replace('-', '_')}") for name in NAMES}
    return [Rule(name, module.__doc__ or "", module.check) for name, module in modules.items()]
