"""A schema in the form that conversion reads: each `$ref` and `allOf` is filled in."""

import copy
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT202012

from skillramp.formats.coerce import Schema
from skillramp.package.contract.schema_validation import parts_of


def linked(schema: Schema) -> Schema:
    """Not for validating. A schema that refers to itself comes out as a cycle."""
    root: dict[str, Any] = copy.deepcopy(dict(schema))
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))

    def fill(part: dict[str, Any]) -> dict[str, Any]:
        others = [resolver.lookup(part.pop("$ref")).contents] if "$ref" in part else []
        for other in (*others, *part.get("allOf", ())):
            if isinstance(other, dict):
                part.update(fill(other) | part)
        return part

    for part in list(parts_of(root))[1:]:
        fill(part)
    return root
