"""Runs each recorded call again, and compares its result with the recorded one."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from skillramp.client.client import Client
from skillramp.client.local_run import trusted_session
from skillramp.package.contract.arguments import holds_secret
from skillramp.package.manifest import Manifest
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.package.result import NOT_RUN, Result, texts
from skillramp.replay.report import Difference, Outcome, Record
from skillramp.runtime.sensitive_values import HIDDEN

# Returns a release's manifest, given its name and version.
ManifestLookup = Callable[[str, str], Manifest]

_SESSION_ERRORS = ("PERMISSION_DENIED", "PREREQUISITE_MISSING")


def replay_calls(
    root: Path,
    packages: Mapping[str, Package],
    records: Iterable[Record],
    released: ManifestLookup,
    outcome: Outcome,
) -> None:
    declined: list[str] = []

    def decline(name: str, _: object) -> bool:
        """Refuses a step that is not idempotent, in a workflow that claims to be."""
        declined.append(name)
        return False

    with Client.local(root, confirm=decline) as client:
        for number, record in enumerate(records):
            package = packages.get(key(record["skill"]))
            manifest = package.manifest if package else None
            if reason := _skip_reason(record, manifest, released):
                outcome.skipped[reason] += 1
                continue
            name, params = record["skill"], record["private"]["params"]
            session = trusted_session(client, f"replay-{number}", packages, name)
            # Naming the version bypasses the circuit breaker and fallback, so calls stay apart.
            result = session.call(name, params, version=manifest.version if manifest else None)
            if declined:
                outcome.skipped[f"{name} calls {declined[0]}, which is not idempotent"] += 1
                declined.clear()
            elif package and result.error_code in NOT_RUN:
                outcome.skipped[f"{name} did not run here: {result.error_code}"] += 1
            else:
                outcome.calls += 1
                outcome.differences += _compare(record, result)


def _skip_reason(record: Record, manifest: Manifest | None, released: ManifestLookup) -> str | None:
    name, private = record["skill"], record["private"] or {}
    if private.get("params") is None:
        return "no parameters were recorded, or this token may not read them"
    if record["outcome"] == "not_run" or record["error_code"] in _SESSION_ERRORS:
        return "the skill did not run when it was recorded"
    recorded = released(name, record["version"])
    if not all(each.safe_to_repeat for each in (recorded, manifest or recorded)):
        return f"{name} is not idempotent"
    if manifest and manifest.access.files:
        return f"{name} needs its host's files"
    fields = recorded.parameters["properties"].values()
    if any(map(holds_secret, fields)) or any(HIDDEN in text for text in texts(private["params"])):
        return f"{name} takes sensitive values, which are not recorded"
    return None


def _compare(record: Record, result: Result) -> list[Difference]:
    private = record["private"]
    before: dict[str, Any] = {"status": record["status"], "error_code": record["error_code"]}
    after: dict[str, Any] = {"status": result.status, "error_code": result.error_code}
    # Data that was too large to record, or that held a secret, cannot be compared.
    if private["data"] is not None and not any(HIDDEN in text for text in texts(private["data"])):
        before["data"], after["data"] = private["data"], result.data
    if before == after:
        return []
    return [Difference("call", record["id"], record["skill"], private["params"], before, after)]
