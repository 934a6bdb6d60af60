"""Formats a review's report as text, JSON, Markdown, or the annotations of GitHub and GitLab."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from skillramp.core import limits
from skillramp.review.finding import Finding, Report, Section

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#!@:]|(?<=www)\.")
_GITLAB_SEVERITIES = {"error": "major", "warning": "minor"}


def as_json(report: Report) -> dict[str, Any]:
    return {"passed": report.passed, "findings": [asdict(each) for each in report.findings]}


def as_text(report: Report) -> str:
    """Puts errors last, where they stay on the terminal's screen."""
    findings = sorted(_folded(report.findings), key=lambda finding: finding.severity == "error")
    lines = [
        f"{one_line(f.file)}:{f.line}: {f.severity}[{f.rule}] {one_line(f.message)}\n"
        f"  help: {one_line(f.help)}"
        for f in findings
    ]
    return "\n".join([*lines, verdict(report)])


def as_github(report: Report) -> str:
    """Puts errors first, since GitHub shows only ten annotations of each level for a step."""
    errors = [f for f in report.findings if f.severity == "error"]  # each is shown on its own line
    findings = [*errors, *_folded(f for f in report.findings if f.severity == "warning")]
    return "\n".join([*(_annotation(f, report.prefix) for f in findings), verdict(report)])


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the findings, with the first of a kind that repeats in place of them all."""
    kinds: dict[tuple[str, ...], list[Finding]] = {}
    for each in (listed := list(findings)):
        kinds.setdefault(_kind(each), []).append(each)
    shown: dict[Finding, Finding | None] = {}
    for first, *others in kinds.values():
        is_same = all(each.message == first.message for each in others)
        skills = {each.skill for each in (first, *others)}
        # Different warnings about a few skills are each worth reading.
        if (len(others) + 1 if is_same else len(skills)) > limits.FINDINGS_REPEATS:
            shown |= dict.fromkeys(others) | {first: _with_count(first, others, is_same)}
    return [found for each in listed if (found := shown.get(each, each))]


def _kind(finding: Finding) -> tuple[str, ...]:
    """Errors must say the very same. Warnings need only have the same way out."""
    if finding.severity == "error":
        return finding.severity, finding.rule, finding.message, finding.help
    return finding.severity, finding.rule, re.sub(r"`[^`]*[:\[][^`]*`|[0-9]+", "", finding.help)


def _with_count(first: Finding, others: list[Finding], is_same: bool) -> Finding:
    """Every error has to be fixed, so all their places are kept."""
    named = others if first.severity == "error" else others[:3]
    places = ", ".join(f"{each.file}:{each.line}" for each in named)
    if len(named) < len(others):
        places += f" and {len(others) - len(named):,} more, which --json lists"
    count = f"{len(others) + 1:,} {'times' if is_same else 'of this kind'}"
    return replace(first, message=f"{first.message} ({count}; also {places})")


def as_code_quality(report: Report) -> list[dict[str, Any]]:
    """Returns a Code Quality report, which GitLab shows in a merge request."""
    issues = []
    seen: Counter[str] = Counter()
    for finding in report.findings:
        # GitLab matches issues across commits by fingerprint, and shows each fingerprint once. So
        # it leaves out the line, which moves, and counts findings that are otherwise equal.
        identity = repr((finding.rule, finding.file, finding.message))
        seen[identity] += 1
        issues.append(
            {
                "description": f"{finding.message} (help: {finding.help})",
                "check_name": finding.rule,
                "fingerprint": hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest(),
                "severity": _GITLAB_SEVERITIES[finding.severity],
                "location": {
                    "path": report.prefix + finding.file,
                    "lines": {"begin": finding.line},
                },
            }
        )
    return issues


def as_markdown(report: Report) -> str:
    tables = [
        _findings("Errors", [f for f in report.findings if f.severity == "error"]),
        *report.sections,
        _findings("Warnings", [f for f in report.findings if f.severity == "warning"]),
        Section(
            "Exceptions used",
            ("Skill", "Rule", "Reason", "Expires"),
            tuple((w.skill, w.rule, w.reason, str(w.expires)) for w in report.waivers),
        ),
    ]
    title = f"## Skill review {'passed' if report.passed else 'failed'}"
    parts = ("\n".join(markdown_table(table)) for table in tables if table.rows)
    return "\n\n".join([title, escape_markdown(verdict(report)), *parts])


def verdict(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    parts = [_count(counts["error"], "error"), _count(counts["warning"], "warning")]
    if report.waivers:
        parts.append(f"{_count(len(report.waivers), 'exception')} used")
    return (
        f"Review {'passed' if report.passed else 'failed'} with {', '.join(parts)}"
        f" ({_count(len(report.skills), 'skill')}, against {one_line(report.base)})."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: str) -> str:
    """Joins an author's text into one line, so that GitHub cannot read a command in it."""
    return " ".join(text.splitlines()).replace("##[", "## [")


def _annotation(finding: Finding, prefix: str) -> str:
    def escape(text: str, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)

    body = escape(f"{finding.message}\nhelp: {finding.help}", "")
    place = f"file={escape(prefix + finding.file, ':,')},line={finding.line},title={finding.rule}"
    return f"::{finding.severity} {place}::{body}"


def _findings(title: str, findings: list[Finding]) -> Section:
    rows = tuple((f"{f.file}:{f.line}", f.rule, f.message, f.help) for f in _folded(findings))
    return Section(title, ("Where", "Rule", "Finding", "Way out"), rows)


def markdown_table(section: Section) -> Iterator[str]:
    yield f"### {section.title}\n"
    yield f"| {' | '.join(section.headers)} |\n|{' --- |' * len(section.headers)}"
    size = 0
    for shown, row in enumerate(section.rows):
        line = f"| {' | '.join(map(escape_markdown, row))} |"
        size += len(line.encode(errors="backslashreplace"))
        if size > limits.FINDINGS_TABLE_BYTES:
            yield f"\n{len(section.rows) - shown:,} more rows are left out."
            return
        yield line


def escape_markdown(text: str) -> str:
    if len(text) > limits.FINDINGS_CELL_CHARS:
        text = text[: limits.FINDINGS_CELL_CHARS] + "…"
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
