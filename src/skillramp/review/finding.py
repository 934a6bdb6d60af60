"""What a rule reports, and what a review ends in."""

from dataclasses import dataclass
from typing import Literal

from skillramp.errors import Problem
from skillramp.package.manifest import Tier
from skillramp.review.policy import Waiver


@dataclass(frozen=True)
class Fault:
    """What a rule yields. `judge` gives it the rule's name and a severity."""

    problem: Problem
    skill: str | None = None
    tier: Tier | None = None  # without one it is an error, and no exception applies
    advice: bool = False  # a warning at every tier


@dataclass(frozen=True)
class Section:
    """What a rule yields to add a table to the summary. Sections of one title are joined.

    Cells are plain text, and the renderer escapes them.
    """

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
    waivers: tuple[Waiver, ...]  # the exceptions that held a finding back

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)
