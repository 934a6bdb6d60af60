"""What is kept of a request, a call's parameters and its result under `capture: payloads`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from skillramp.package.documents import MAX_DEPTH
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
    level = [part]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    return not level and len(msgspec.json.encode(part)) <= MAX_PAYLOAD_BYTES
