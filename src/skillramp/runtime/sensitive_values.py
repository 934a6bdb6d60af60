"""Keeps the values of `sensitive` parameters out of messages, logs and events."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from referencing import Registry
from referencing.jsonschema import DRAFT202012

HIDDEN = "[hidden]"
# A shorter secret is hidden only as a whole value, or it would garble ordinary words.
_SHORTEST_IN_TEXT = 3


def sensitive_values(parameters: Mapping[str, Any], params: Any) -> set[str]:
    def walk(schema: Any, value: Any, marked: bool) -> Iterator[str]:
        schema = schema if isinstance(schema, Mapping) else {}
        marked = marked or schema.get("sensitive") is True
        for option in _sibling_schemas(schema, parameters):
            yield from walk(option, value, False)
        if isinstance(value, dict):
            for name, item in value.items():
                for field in _field_schemas(schema, name):
                    yield from walk(field, item, marked)
        elif isinstance(value, list):
            placed = dict(enumerate(schema.get("prefixItems", ())))
            for index, item in enumerate(value):
                yield from walk(placed.get(index, schema.get("items")), item, marked)
        elif marked and value not in (None, "") and not isinstance(value, bool):
            yield str(value)

    return set(walk(parameters, params, False))


def _sibling_schemas(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Iterator[Any]:
    """Yields the other schemas that may describe the same value."""
    for keyword in ("anyOf", "oneOf", "allOf"):
        yield from schema.get(keyword, ())
    yield from (schema[keyword] for keyword in ("then", "else") if keyword in schema)
    if "$ref" in schema:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
        yield resolver.lookup(schema["$ref"]).contents


def _field_schemas(schema: Mapping[str, Any], name: str) -> list[Any]:
    patterns = schema.get("patternProperties", {})
    found = [field for pattern, field in patterns.items() if re.search(pattern, name)]
    if name in schema.get("properties", ()):
        found.append(schema["properties"][name])
    return found or [schema.get("additionalProperties")]


def hide(value: Any, secrets: Collection[str]) -> Any:
    """Returns a copy of some JSON with the secrets replaced, in plain and in quoted forms."""
    if not secrets:
        return value
    forms = {
        form
        for secret in secrets
        if len(secret) >= _SHORTEST_IN_TEXT
        for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], *_in_urls(secret))
    }
    return _hide(value, secrets, sorted(forms, key=len, reverse=True))


def _in_urls(secret: str) -> tuple[str, str]:
    return quote(secret, safe="", errors="replace"), quote_plus(secret, errors="replace")


def _hide(value: Any, secrets: Collection[str], forms: list[str]) -> Any:
    if isinstance(value, dict):
        return {_hide(k, (), forms): _hide(item, secrets, forms) for k, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, secrets, forms) for item in value]
    if str(value) in secrets:
        return HIDDEN
    if isinstance(value, str):
        for form in forms:
            value = value.replace(form, HIDDEN)
    return value
