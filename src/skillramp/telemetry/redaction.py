"""What is kept of a request, a call's parameters and its result under `capture: payloads`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from skillramp.package.contract.arguments import too_deep
from skillramp.package.manifest import Manifest

MAX_PAYLOAD_BYTES = 64 << 10


def kept(parts: Mapping[str, Any], manifest: Manifest | None = None) -> dict[str, Any] | None:
    """A part that is too large or too deep is left out."""
    payload = {name: part for name, part in parts.items() if part is not None and _fits(part)}
    if manifest and (sent := _sensitive(manifest) & (parts.get("params") or {}).keys()):
        # The Python client never sends these. Another reporter's result may well repeat them.
        params = payload.get("params", {})
        return {"params": {name: value for name, value in params.items() if name not in sent}}
    return payload or None


def _sensitive(manifest: Manifest) -> set[str]:
    return {
        spelling
        for name, rules in manifest.parameters["properties"].items()
        if isinstance(rules, Mapping) and rules.get("sensitive")
        for spelling in (name, *rules.get("aliases", ()))
    }


def _fits(part: Any) -> bool:
    """The list stands for the payload around the part, which is a level too."""
    return not too_deep([part]) and len(msgspec.json.encode(part)) <= MAX_PAYLOAD_BYTES
