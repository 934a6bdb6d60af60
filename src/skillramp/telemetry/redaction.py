"""Removes sensitive values from the payloads that are stored under `capture: payloads`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from skillramp.package.contract.arguments import too_deep
from skillramp.package.manifest import Manifest

MAX_PAYLOAD_BYTES = 64 << 10


def redact(parts: Mapping[str, Any], manifest: Manifest | None = None) -> dict[str, Any] | None:
    """Returns the payload to store. A part that is too large or too deep is left out."""
    payload = {name: part for name, part in parts.items() if part is not None and _fits(part)}
    if manifest and (sent := _sensitive_names(manifest) & (parts.get("params") or {}).keys()):
        # The Python client never sends these. Another reporter's result may well repeat them.
        params = payload.get("params", {})
        return {"params": {name: value for name, value in params.items() if name not in sent}}
    return payload or None


def _sensitive_names(manifest: Manifest) -> set[str]:
    return {
        spelling
        for name, rules in manifest.parameters["properties"].items()
        if isinstance(rules, Mapping) and rules.get("sensitive")
        for spelling in (name, *rules.get("aliases", ()))
    }


def _fits(part: Any) -> bool:
    # The list accounts for the payload around the part, which is one more level of nesting.
    return not too_deep([part]) and len(msgspec.json.encode(part)) <= MAX_PAYLOAD_BYTES
