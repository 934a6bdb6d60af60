"""Runs recorded requests and calls again on a working tree, and reports what differs."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from skillramp.agent.client.client import Client, trusted_session
from skillramp.core.assign import may_see
from skillramp.core.errors import InvalidFile, Refused
from skillramp.core.formats.documents import read_text
from skillramp.core.protocol.usage import PrivateFields, Record, RecordType
from skillramp.core.routing.router import Router
from skillramp.core.routing.terms import routed_listing
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import NOT_RUN, Result, texts
from skillramp.core.skill.schema_parts import holds_secret
from skillramp.core.skill.sensitive_values import HIDDEN
from skillramp.core.snapshot import Caller, is_offered
from skillramp.review.routing.cases import ROUTING_CASES_FILE, read_routing_cases


@dataclass(frozen=True)
class ReplayDifference:
    type: RecordType
    id: str  # The record's id.
    skill: str | None
    given: Any  # The request, or the parameters.
    before: Any
    after: Any


@dataclass
class ReplayOutcome:
    requests: int = 0
    calls: int = 0
    differences: list[ReplayDifference] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # Counted by reason.


# Returns a release's manifest, given its name and version.
ManifestLookup = Callable[[str, str], Manifest]

_SESSION_ERRORS = ("PERMISSION_DENIED", "PREREQUISITE_MISSING")


def replay_calls(
    root: Path,
    packages: Mapping[str, Package],
    records: Iterable[Record],
    released: ManifestLookup,
    outcome: ReplayOutcome,
) -> None:
    declined: list[str] = []

    def decline(name: str, _: object) -> bool:
        """Refuses a step that is not idempotent, in a workflow that claims to be."""
        declined.append(name)
        return False

    with Client.local(root, confirm=decline) as client:
        for number, record in enumerate(records):
            name, private = record.skill or "", record.private
            if private is None or private.params is None:
                outcome.skipped["no parameters were recorded, or this token may not read them"] += 1
                continue
            package = packages.get(key(name))
            manifest = package.manifest if package else None
            if reason := _skip_reason(record, private.params, manifest, released):
                outcome.skipped[reason] += 1
                continue
            session = trusted_session(client, f"replay-{number}", packages, name)
            # Naming the version bypasses the circuit breaker and fallback, so calls stay apart.
            version = manifest.version if manifest else None
            result = session.call(name, private.params, version=version)
            if declined:
                outcome.skipped[f"{name} calls {declined[0]}, which is not idempotent"] += 1
                declined.clear()
            elif package and result.error_code in NOT_RUN:
                outcome.skipped[f"{name} did not run here: {result.error_code}"] += 1
            else:
                outcome.calls += 1
                outcome.differences += _compare(record, private, result)


def _skip_reason(
    record: Record, params: dict[str, Any], manifest: Manifest | None, released: ManifestLookup
) -> str | None:
    name = record.skill or ""
    if record.outcome == "not_run" or record.error_code in _SESSION_ERRORS:
        return "the skill did not run when it was recorded"
    recorded = released(name, record.version or "")
    if not all(each.safe_to_repeat for each in (recorded, manifest or recorded)):
        return f"{name} is not idempotent"
    if manifest and manifest.access.files:
        return f"{name} needs its host's files"
    if holds_secret(recorded.parameters) or any(HIDDEN in text for text in texts(params)):
        return f"{name} takes sensitive values, which are not recorded"
    return None


def _compare(record: Record, private: PrivateFields, result: Result) -> list[ReplayDifference]:
    before: dict[str, Any] = {"status": record.status, "error_code": record.error_code}
    after: dict[str, Any] = {"status": result.status, "error_code": result.error_code}
    # Data that was too large to record, or that held a secret, cannot be compared.
    if private.data is not None and not any(HIDDEN in text for text in texts(private.data)):
        before["data"], after["data"] = private.data, result.data
    if before == after:
        return []
    return [ReplayDifference("call", record.id, record.skill, private.params, before, after)]


def replay_requests(
    packages: Mapping[str, Package],
    records: Iterable[Record],
    outcome: ReplayOutcome,
    embeddings: str | None = None,
) -> None:
    """Routes each request among the skills that its own caller would be offered."""
    listings = [(package.manifest, routed_listing(package)) for package in packages.values()]

    @cache
    def router(teams: frozenset[str]) -> Router:
        caller = Caller(teams=tuple(teams))
        offered = [
            each for m, each in listings if is_offered(m.tier, m.status) and may_see(caller, m)
        ]
        return Router(offered, embeddings=embeddings)

    for record in records:
        if not ((private := record.private) and (request := private.request)):
            outcome.skipped["no request text was recorded, or this token may not read it"] += 1
            continue
        outcome.requests += 1
        best = router(frozenset(private.teams)).search(request, k=1)
        before, after = record.skill, best[0].listing.name if best else None
        if key(before or "") != key(after or ""):
            found = ReplayDifference("route", record.id, before, request, before, after)
            outcome.differences.append(found)


def keep_case(root: Path, request: str, skill: str | None) -> None:
    """Appends a line, so that the file's comments and layout stay."""
    file = root / ROUTING_CASES_FILE
    raw = file.read_bytes() if file.exists() else b""
    before = read_routing_cases(raw)
    if known := next((case for case in before if case.request == request.strip()), None):
        raise Refused(f"{ROUTING_CASES_FILE}:{known.line}: this request is already a case")
    case = {"request": request.strip(), "skill": skill}
    line = "- " + yaml.safe_dump(
        case, default_flow_style=True, allow_unicode=True, width=len(json.dumps(case)) + 80
    )
    text = read_text(raw, ROUTING_CASES_FILE).rstrip()
    text = text if before else text.removesuffix("[]").rstrip()
    after = f"{text}\n{line}".lstrip("\n").replace("\r\n", "\n")
    try:
        fits = len(read_routing_cases(after.encode())) == len(before) + 1
    except InvalidFile:
        fits = False
    if not fits:
        raise Refused(f"{ROUTING_CASES_FILE} is not a plain list, so add this by hand:\n{line}")
    file.parent.mkdir(exist_ok=True)
    file.write_text(after, "utf-8", newline="\r\n" if b"\r" in raw else "\n")
