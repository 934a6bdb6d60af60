"""The faults and tables that rules yield, and the report that review makes of them."""

from dataclasses import dataclass
from typing import Literal

from skillramp.core.errors import Problem
from skillramp.core.skill.manifest import Tier
from skillramp.review.policy import Waiver


@dataclass(frozen=True)
class Fault:
    """A problem that a rule found. `run_rules` adds the rule's name and a severity."""

    problem: Problem
    skill: str | None = None
    tier: Tier | None = None  # without one it is an error, and no exception applies
    warning: bool = False  # a warning at every tier


@dataclass(frozen=True)
class Section:
    """A table of plain text for the summary. Sections with the same title are joined."""

    title: str
    headers: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    skill: str | None
    file: str
    line: int
    message: str
    help: str


@dataclass(frozen=True)
class Report:
    base: str  # as a person would name it
    skills: tuple[str, ...]
    findings: tuple[Finding, ...]  # errors first
    sections: tuple[Section, ...]
    waivers: tuple[Waiver, ...]  # the exceptions that suppressed a finding
    prefix: str = ""  # before a finding's file, to give its path from the repository's top

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)
