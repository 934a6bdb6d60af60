"""Converts the parameters that a model sends to the declared types, and explains invalid ones."""

import json
import math
import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import ValidationError

from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.formats.validation import dotted
from skillramp.core.skill.result import SkillError

_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_FULL_WIDTH_DIGITS = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ssZ", "time": "hh:mm:ssZ"}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def as_object(given: Any) -> dict[str, Any]:
    """Returns a copy of the parameters, which may have come as JSON text."""
    try:
        if given is None or isinstance(given, str):
            given = json.loads((given or "").strip() or "{}")
        text = _encode(dict(given) if isinstance(given, Mapping) else given)
        too_large = len(text.encode()) > limits.CALL_DATA_BYTES
    except (TypeError, ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        raise SkillError(f"The parameters are not JSON: {cause}.", "INVALID_INPUT") from None
    if not isinstance(given, Mapping):
        raise SkillError("The parameters must be a JSON object.", "INVALID_INPUT")
    if too_large:
        raise SkillError(
            f"The parameters are over {limits.CALL_DATA_BYTES >> 20} MiB.", "INVALID_INPUT"
        )
    copy: dict[str, Any] = json.loads(text)
    if text.count("[") + text.count("{") > limits.CALL_DATA_DEPTH and too_deep(copy):
        raise SkillError(
            f"The parameters nest over {limits.CALL_DATA_DEPTH} levels deep.", "INVALID_INPUT"
        )
    return copy


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.CALL_DATA_DEPTH + 1):
        if not level:
            break
        nested = (item for item in level if isinstance(item, dict | list))
        level = [each for it in nested for each in (it.values() if isinstance(it, dict) else it)]
    return bool(level)


def normalize(
    schema: Schema, given: Mapping[str, Any], remembered: Mapping[str, Any]
) -> dict[str, Any]:
    """Applies aliases, conversions, remembered values and defaults, and drops undeclared keys."""
    fields, params = schema["properties"], {}
    for name, field in fields.items():
        for spelling in (name, *field.get("aliases", ())):
            if spelling in given and not _is_blank(given[spelling], field):
                params[name] = convert(given[spelling], field)
                break
        else:
            if name in remembered:
                params[name] = convert(remembered[name], field)
            elif "default" in field:
                params[name] = field["default"]
    if schema.get("additionalProperties") or "patternProperties" in schema:
        aliases = {alias for field in fields.values() for alias in field.get("aliases", ())}
        params |= {name: given[name] for name in given if name not in fields.keys() | aliases}
    return params


def _is_blank(value: Any, field: Schema) -> bool:
    """Whether a value means "omitted": models send null, or "" for a field that is not text."""
    if value is None:
        return not {"null"} & {*types_of(field), *_alternative_types(field)}
    if value != "":
        return False
    if "enum" in field:
        return "" not in field["enum"]
    return "type" in field and "string" not in types_of(field)


def _alternative_types(field: Schema) -> list[str]:
    options = (*field.get("anyOf", ()), *field.get("oneOf", ()))
    return [kind for each in options if isinstance(each, dict) for kind in types_of(each)]


def convert(value: Any, field: Any) -> Any:
    if not isinstance(field, dict):
        return value
    types = types_of(field) or _alternative_types(field)
    if types and _TYPES.get(type(value), "object") not in types:
        value = _retype(value, types)
    if isinstance(value, list) and "items" in field:
        return [convert(item, field["items"]) for item in value]
    if isinstance(value, dict) and "properties" in field:
        return normalize({"additionalProperties": True} | field, value, {})
    if "enum" in field and isinstance(value, str | int) and value not in field["enum"]:
        word = str(value).strip().casefold()
        alike = [option for option in field["enum"] if str(option).casefold() == word]
        return alike[0] if len(alike) == 1 else value
    return value


def _retype(value: Any, types: list[str]) -> Any:
    """Converts a value only if nothing is lost. Validation rejects any that still does not fit."""
    if isinstance(value, str):
        word = value.strip()
        if "boolean" in types and word.lower() in _BOOLEANS:
            return _BOOLEANS[word.lower()]
        is_wanted = "integer" in types or "number" in types
        if is_wanted and _NUMBER.fullmatch(number := word.translate(_FULL_WIDTH_DIGITS)):
            whole, _, fraction = number.partition(".")
            exact = not fraction or ("number" not in types and not fraction.strip("0"))
            return int(whole) if exact else float(number)
        if (word[:1] == "[" and "array" in types) or (word[:1] == "{" and "object" in types):
            try:
                return as_object(f'{{"value": {word}}}')["value"]
            except SkillError:
                return value
    elif type(value) is float and "integer" in types and value.is_integer():
        return int(value) if math.ulp(value) <= 1 else value
    elif type(value) in (int, float) and "string" in types and "number" not in types:
        return str(value)
    return value


def input_error(schema: Schema, errors: Iterator[ValidationError]) -> SkillError:
    """Returns an error that says what is wrong and what to ask for, without sensitive values."""
    wrong: dict[str, None] = {}
    missing: dict[str, None] = {}
    for error in errors:
        if error.validator == "required" and not error.absolute_path:
            names: Any = error.validator_value
            given: Any = error.instance
            absent = (name for name in names if name not in given)
            missing |= {
                _question(name, schema["properties"].get(name, {})): None for name in absent
            }
        else:
            wrong[explain(error, show=not holds_secret(schema))] = None
        if len(wrong) == 5:
            break
    return SkillError(" ".join([*wrong, *missing]), "INVALID_INPUT" if wrong else "MISSING_INPUT")


def _question(name: str, field: Schema) -> str:
    if "err_prompt" in field:
        return f"{name} is missing. Ask: {field['err_prompt']}"
    choices = f" One of: {_listed(field['enum'])}." if "enum" in field else ""
    return (
        f"{name} is missing. Ask the user for it. {field.get('description', '')}".strip() + choices
    )


def explain(error: ValidationError, *, show: bool, whole: str = "the parameters") -> str:
    where = dotted(tuple(error.absolute_path)) if error.absolute_path else whole
    limit: Any = error.validator_value
    rules: Any = error.schema
    value: Any = error.instance
    match error.validator:
        case "required":
            return f"{where} lacks {_listed([name for name in limit if name not in value])}."
        case "enum" | "type" if "enum" in rules:
            rule = f"be one of {_listed(rules['enum'])}"
        case "type":
            rule = f"be of type {' or '.join(types_of(rules))}"
        case "minimum" | "maximum" if {"minimum", "maximum"} <= rules.keys():
            rule = f"be from {rules['minimum']} to {rules['maximum']}"
        case "minimum" | "maximum":
            rule = f"be at {'least' if error.validator == 'minimum' else 'most'} {limit}"
        case "format":
            rule = f"be a real {limit}" + (f" as {_FORMATS[limit]}" if limit in _FORMATS else "")
        case keyword:
            rule = f"satisfy {keyword}: {_encode(limit):.300}"
    return f"{where} must {rule}" + (f", not {reprlib.repr(value)}." if show else ".")


def _listed(values: list[Any]) -> str:
    return ", ".join(map(str, values[:50])) + (", ..." if len(values) > 50 else "")


def holds_secret(schema: Any) -> bool:
    if isinstance(schema, dict):
        return schema.get("sensitive") is True or any(map(holds_secret, schema.values()))
    return isinstance(schema, list) and any(map(holds_secret, schema))
