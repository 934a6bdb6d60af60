"""Converts each value in a user's file to the type that its schema asks for.

`no` is false where a boolean belongs and a word in a list of keywords; `007` keeps its zeros in a
string. Where the schema gives no type, YAML 1.2's rules apply, except that `007` stays text.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from skillramp.core.formats.documents import UnquotedText

Schema = Mapping[str, Any]

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_LEADING_ZERO_OR_PLUS = re.compile(r"[0+][0-9]+")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# Where no type is given, this is more likely to be a code or a hash.
_EXTREME_FLOAT = re.compile(r"[-+]?[0-9](\.[0-9]+)?[eE][-+]?[0-9]{3}")


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, UnquotedText) and value in _NULLS)


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def coerce(value: Any, schema: Any = None) -> Any:
    """Converts `value` to JSON data. A value that does not fit is left for the validator."""
    schema = schema if isinstance(schema, Mapping) else {}
    if isinstance(value, dict):
        return _coerce_mapping(value, schema)
    if isinstance(value, list):
        return [coerce(item, schema.get("items")) for item in value]
    if is_null(value):
        return None
    return _coerce_text(value, schema) if isinstance(value, str) else value


def spelling(name: str, known: Mapping[str, Any]) -> str:
    """Returns the known key that equals `name` apart from case and `-`, or else `name`."""
    folded = name.strip().lower().replace("-", "_")
    return folded if name not in known and folded in known else name


def _coerce_mapping(value: dict[str, Any], schema: Schema) -> dict[str, Any]:
    known = schema.get("properties")
    known = known if isinstance(known, Mapping) else {}
    others = schema.get("additionalProperties")
    coerced = {}
    for name, item in value.items():
        meant = spelling(name, known)
        if others is False and meant not in value and meant not in coerced:
            name = meant
        # `keywords:` with nothing after it means the same as no such line.
        if not (others is False and name in known and is_null(item)):
            coerced[name] = coerce(item, known.get(name, others))
    return coerced


def _coerce_text(text: str, schema: Schema) -> Any:
    types = types_of(schema)
    word = text.strip()
    options = schema.get("enum")
    if isinstance(options, list) and text not in options:
        for option in options:
            if isinstance(option, str) and option.lower() == word.lower():
                return option
    if "string" in types:
        if isinstance(text, UnquotedText) and _is_lossless(guess := _infer(word), word, types):
            return guess
        return word if "pattern" in schema else str(text)
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    if "number" in types and _EXTREME_FLOAT.fullmatch(word) and math.isfinite(float(word)):
        return float(word)
    if "integer" in types or "number" in types:
        number = _number(word.removesuffix(str(schema.get("x-unit", ""))).strip())
        whole = "number" not in types and isinstance(number, float) and number.is_integer()
        return int(number) if whole else number
    return _infer(word) if isinstance(text, UnquotedText) else text


def _infer(word: str) -> bool | int | float | str:
    if word.lower() in ("true", "false"):
        return _BOOLEANS[word.lower()]
    return str(word) if _LEADING_ZERO_OR_PLUS.fullmatch(word) else _number(word)


def _is_lossless(guess: object, word: str, types: list[str]) -> bool:
    """Returns whether `guess` has an allowed type and prints exactly as `word` was written."""
    kinds = {bool: {"boolean"}, int: {"integer", "number"}, float: {"number"}}.get(type(guess), ())
    return any(kind in types for kind in kinds) and str(guess).lower() == word


def _number(word: str) -> int | float | str:
    if _INTEGER.fullmatch(word):
        return int(word)
    return float(word) if _FLOAT.fullmatch(word) else str(word)
