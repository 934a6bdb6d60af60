"""What each recorded call answers now."""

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

# A release's manifest, by name and version.
Released = Callable[[str, str], Manifest]

_OF_THE_SESSION = ("PERMISSION_DENIED", "PREREQUISITE_MISSING")


def replay_calls(
    root: Path,
    packages: Mapping[str, Package],
    records: Iterable[Record],
    released: Released,
    outcome: Outcome,
) -> None:
    declined: list[str] = []

    def decline(name: str, _: object) -> bool:
        """The last line of defence: a workflow may call itself idempotent, and a step not be."""
        declined.append(name)
        return False

    with Client.local(root, confirm=decline) as client:
        for number, record in enumerate(records):
            package = packages.get(key(record["skill"]))
            manifest = package.manifest if package else None
            if reason := _why_not(record, manifest, released):
                outcome.skipped[reason] += 1
                continue
            name, params = record["skill"], record["private"]["params"]
            session = trusted_session(client, f"replay-{number}", packages, name)
            # A chosen version neither cools nor falls back, so each call stands alone.
            result = session.call(name, params, version=manifest.version if manifest else None)
            if declined:
                outcome.skipped[f"{name} calls {declined[0]}, which is not idempotent"] += 1
                declined.clear()
            elif package and result.error_code in NOT_RUN:
                outcome.skipped[f"{name} did not run here: {result.error_code}"] += 1
            else:
                outcome.calls += 1
                outcome.differences += _compare(record, result)


def _why_not(record: Record, manifest: Manifest | None, released: Released) -> str | None:
    name, private = record["skill"], record["private"] or {}
    if private.get("params") is None:
        return "no parameters were recorded, or this token may not read them"
    if record["outcome"] == "not_run" or record["error_code"] in _OF_THE_SESSION:
        return "the skill did not run when it was recorded"
    then = released(name, record["version"])
    if not all(each.safe_to_repeat for each in (then, manifest or then)):
        return f"{name} is not idempotent"
    if manifest and manifest.access.files:
        return f"{name} needs its host's files"
    fields = then.parameters["properties"].values()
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
