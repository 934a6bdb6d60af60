"""Renders a report as GitLab's Code Quality JSON, which a merge request shows beside the diff."""

import hashlib
from collections import Counter
from typing import Any

from skillramp.review.finding import Report

_SEVERITIES = {"error": "major", "warning": "minor"}


def as_code_quality(report: Report) -> list[dict[str, Any]]:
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
                "severity": _SEVERITIES[finding.severity],
                "location": {
                    "path": report.prefix + finding.file,
                    "lines": {"begin": finding.line},
                },
            }
        )
    return issues
