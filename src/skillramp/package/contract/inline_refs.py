"""Inlines each `$ref` and `allOf` of a schema, so that parameters can be converted by it."""

import copy
from typing import Any

from skillramp.formats.coerce import Schema
from skillramp.package.contract.schema_validation import resolve_ref, subschemas


def inline_refs(schema: Schema) -> Schema:
    """Returns the inlined copy. It may contain cycles, so never give it to a validator."""
    root: dict[str, Any] = copy.deepcopy(dict(schema))

    def fill(part: dict[str, Any]) -> dict[str, Any]:
        others = [resolve_ref(root, part.pop("$ref"))] if "$ref" in part else []
        for other in (*others, *part.get("allOf", ())):
            if isinstance(other, dict):
                part.update(fill(other) | part)
        return part

    for part in list(subschemas(root))[1:]:
        fill(part)
    return root
