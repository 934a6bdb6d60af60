"""Keeps the values of `sensitive` parameters out of messages, logs and events."""

import copy
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import quote, quote_plus

from skillramp.core import patterns
from skillramp.core.formats.coerce import Schema
from skillramp.core.skill.schema_parts import holds_secret, reachable, same_value_schemas
from skillramp.core.skill.schema_patterns import matches

HIDDEN = "[hidden]"
# A shorter secret is hidden only as a whole value, or it would garble ordinary words.
_SHORTEST_IN_TEXT = 3
_INSIDE = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
    *("items", "prefixItems", "contains", "unevaluatedItems"),
)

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


def _sensitive_places(parameters: Schema, params: Any) -> list[tuple[_Path, Any]]:
    def applying(schemas: Iterable[Any]) -> list[Schema]:
        return reachable(schemas, lambda part: same_value_schemas(part, parameters))

    def field_schemas(part: Schema, name: str) -> Iterator[Any]:
        found = [
            field
            for declared, field in part.get("properties", {}).items()
            if name == declared or name in aliases(field)
        ]
        try:
            patterned = part.get("patternProperties", {})
            found += [field for pattern, field in patterned.items() if matches(pattern, name)]
        except patterns.TooSlow:  # any of them may apply, and hiding too much is the smaller harm
            yield from patterned.values()
        yield from found or map(part.get, ("additionalProperties", "unevaluatedProperties"))

    def aliases(field: Any) -> Sequence[str]:
        if id(field) not in known_aliases:
            parts = applying([field])
            known_aliases[id(field)] = [name for part in parts for name in part.get("aliases", ())]
        return known_aliases[id(field)]

    def walk(schemas: list[Any], value: Any, path: _Path, marked: bool) -> None:
        if not (parts := applying(schemas)) and not marked:
            return
        marked = marked or any(part.get("sensitive") is True for part in parts)
        if isinstance(value, dict):
            for name, item in value.items():
                fields = [field for part in parts for field in field_schemas(part, name)]
                walk(fields, item, (*path, name), marked)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                items = [each for part in parts for each in _item_schemas(part, index)]
                walk(items, item, (*path, index), marked)
        # A text where an object or a list belongs may be its JSON, with the sensitive field in it.
        elif value is not None and (marked or any(map(has_secret_inside, parts))):
            places.append((path, value))

    def has_secret_inside(part: Schema) -> bool:
        return not part.keys().isdisjoint(_INSIDE) and holds_secret(part, parameters)

    known_aliases: dict[int, list[str]] = {}
    places: list[tuple[_Path, Any]] = []
    with patterns.shared_limit():
        walk([parameters], params, (), False)
    return places


def _item_schemas(part: Schema, index: int) -> list[Any]:
    placed = part.get("prefixItems", [])[index : index + 1]
    return [*(placed or map(part.get, ("items", "unevaluatedItems"))), part.get("contains")]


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
