"""Keeps the values of `sensitive` parameters out of messages, logs and events."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import quote, quote_plus

from skillramp.core.skill.arguments import holds_secret
from skillramp.core.skill.schema import same_value_schemas

HIDDEN = "[hidden]"
# A shorter secret is hidden only as a whole value, or it would garble ordinary words.
_SHORTEST_IN_TEXT = 3

_Path = tuple[str | int, ...]


def sensitive_values(parameters: Mapping[str, Any], params: Any) -> set[str]:
    """Returns, as text, the values in `params` that the schema `parameters` marks as sensitive."""
    values = (value for _, value in _sensitive_places(parameters, params))
    return {str(value) for value in values if value != "" and not isinstance(value, bool)}


def mask(parameters: Mapping[str, Any], params: Any) -> Any:
    """Returns a copy of `params` with HIDDEN in place of each sensitive value, of any type."""
    masked = copy.deepcopy(params)
    for (*parents, last), _ in _sensitive_places(parameters, params):
        reduce(getitem, parents, masked)[last] = HIDDEN
    return masked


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


def appears_in(text: str, secrets: Collection[str]) -> bool:
    """Also finds what `hide` leaves: a very short secret, or one in another letter case."""
    rest = text.replace(HIDDEN, " ").casefold()
    return any(secret.casefold() in rest for secret in secrets)


def _sensitive_places(parameters: Mapping[str, Any], params: Any) -> Iterator[tuple[_Path, Any]]:
    def walk(schema: Any, value: Any, path: _Path, marked: bool) -> Iterator[tuple[_Path, Any]]:
        schema = schema if isinstance(schema, Mapping) else {}
        marked = marked or schema.get("sensitive") is True
        for option in same_value_schemas(schema, parameters):
            yield from walk(option, value, path, False)
        if isinstance(value, dict):
            for name, item in value.items():
                for field in _field_schemas(schema, name):
                    yield from walk(field, item, (*path, name), marked)
        elif isinstance(value, list):
            placed = dict(enumerate(schema.get("prefixItems", ())))
            for index, item in enumerate(value):
                yield from walk(
                    placed.get(index, schema.get("items")), item, (*path, index), marked
                )
        # A text where an object or a list belongs may be its JSON, with the sensitive field in it.
        elif value is not None and (
            marked or holds_secret([schema.get("properties"), schema.get("items")])
        ):
            yield path, value

    return walk(parameters, params, (), False)


def _field_schemas(schema: Mapping[str, Any], name: str) -> list[Any]:
    patterns = schema.get("patternProperties", {})
    found = [field for pattern, field in patterns.items() if re.search(pattern, name)]
    for declared, field in schema.get("properties", {}).items():
        if name == declared or (isinstance(field, Mapping) and name in field.get("aliases", ())):
            found.append(field)
    return found or [schema.get("additionalProperties")]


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
