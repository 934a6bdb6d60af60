"""Checks a skill's JSON Schema when it loads, so that no validator can crash on it later."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from skillramp import limits
from skillramp.formats.documents import Place

_patterns = FormatChecker(formats=())
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=_patterns)


@_patterns.checks("regex", raises=(re.error, OverflowError, RecursionError))
def _compiles(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(re.compile(pattern))


@lru_cache(maxsize=4096)
def find_schema_error(schema_json: str) -> tuple[Place, str] | None:
    """Returns where and why a schema is invalid, or None. Cached, as versions share schemas."""
    if len(schema_json) > limits.SCHEMA_CHARS:
        return (), f"the schema is longer than {limits.SCHEMA_CHARS:,} characters"
    schema = json.loads(schema_json)
    if error := best_match(_META.iter_errors(schema)):
        return tuple(error.absolute_path), error.message[:200]
    parts = {id(part): part for part in subschemas(schema)}
    targets = {}
    for part in parts.values():
        if "$ref" in part:
            try:
                targets[id(part)] = resolve_ref(schema, part["$ref"])
            except (Unresolvable, ValueError, TypeError):
                targets[id(part)] = None
            if id(targets[id(part)]) not in parts:
                return (), f"$ref {part['$ref']!r:.80} is not in this schema, and none is fetched"
    # A schema may refer to itself for a field or an item, but not for the same value.
    same_value = {
        key: [id(each) for each in (targets.get(key), *_combined_with(part)) if id(each) in parts]
        for key, part in parts.items()
    }
    try:
        TopologicalSorter(same_value).prepare()
    except CycleError:
        return (), "a $ref leads back to itself"
    return None


def resolve_ref(root: Any, ref: str) -> Any:
    return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(ref).contents


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from subschemas(part)


def _combined_with(schema: dict[str, Any]) -> Iterator[Any]:
    for keyword in ("anyOf", "oneOf", "allOf"):
        yield from schema.get(keyword, ())
    for keyword in ("not", "if", "then", "else"):
        yield schema.get(keyword)
    yield from schema.get("dependentSchemas", {}).values()
