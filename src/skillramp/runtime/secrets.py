"""Keeps the values of `sensitive` parameters out of messages, logs and events."""

import json
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[hidden]"
# A shorter one is hidden only where it is a whole value, or it would blot out ordinary words.
_SHORTEST_IN_TEXT = 3


def sensitive_values(schema: Any, value: Any, marked: bool = False) -> Iterator[str]:
    schema = schema if isinstance(schema, dict) else {}
    marked = marked or schema.get("sensitive") is True
    for keyword in ("anyOf", "oneOf", "allOf"):
        for option in schema.get(keyword, ()):
            yield from sensitive_values(option, value)
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        for name, item in value.items():
            field = fields.get(name, schema.get("additionalProperties"))
            yield from sensitive_values(field, item, marked)
    elif isinstance(value, list):
        for item in value:
            yield from sensitive_values(schema.get("items"), item, marked)
    elif marked and value not in (None, "") and not isinstance(value, bool):
        yield str(value)


def hide(value: Any, secrets: Collection[str]) -> Any:
    """A copy of some JSON without these values, as they are or as code usually quotes them."""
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
