"""Validates a document against a published JSON Schema, and explains errors in plain words."""

import json
import reprlib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from skillramp.core import limits
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.coerce import coerce, spelling, types_of
from skillramp.core.formats.documents import Document, Place, nearest

SCHEMAS = resources.files("skillramp.core.formats") / "schemas"

_KINDS = {
    "array": "a list, such as [a, b]",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "empty",
    "number": "a number",
    "object": "a mapping of keys to values",
    "string": "text",
}


@cache
def schema(format: str) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads((SCHEMAS / f"{format}.json").read_bytes())
    return loaded


@cache
def _validator(format: str) -> Draft202012Validator:
    return Draft202012Validator(schema(format))


def check(document: Document, format: str) -> Any:
    """Returns the coerced data, or raises `InvalidFile` with the line of each error."""
    data = coerce(document.data, schema(format))
    errors = _validator(format).iter_errors(data)
    found = (problem for error in errors for problem in _explain(error, document))
    if problems := dict.fromkeys(islice(found, limits.SHOWN_PROBLEMS)):
        raise InvalidFile(*sorted(problems, key=lambda problem: problem.line))
    return data


def unknown_key(document: Document, place: Place, known: list[str]) -> Problem:
    name = str(place[-1])
    meant = nearest(name, known)
    if spelling(name, dict.fromkeys(known)) != name:
        return document.problem(place, f"duplicate key {name!r}", "keep one of its two spellings")
    help = f"did you mean {meant!r}?" if meant else f"use only: {', '.join(sorted(known))}"
    if not meant and (" " in name or name.isdigit()):
        help = "inside `{ }`, quote text that has a comma in it"
    return document.problem(place, f"unknown key {reprlib.repr(name)}", help)


def dotted(place: Place) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return "".join(parts).lstrip(".") or "the file"


def _explain(error: ValidationError, document: Document) -> Iterator[Problem]:
    place: Place = tuple(error.absolute_path)
    rules: Any = error.schema
    value: Any = error.instance
    if error.validator == "additionalProperties":
        known = list(rules.get("properties", {}))
        for name in (name for name in value if name not in known):
            yield unknown_key(document, (*place, name), known)
    elif error.validator == "required":
        for name in (name for name in rules["required"] if name not in value):
            about = rules.get("properties", {}).get(name, {}).get("description", "")
            message = f"{dotted((*place, name))} is missing"
            yield document.problem(place, message, f"add it. {about}".strip())
    else:
        shown = "empty" if value is None else reprlib.repr(value)
        help = rules.get("description", "correct the value")
        if rules.get("type") == "string" and isinstance(value, dict):
            help = "put quotes around text that has `: ` in it"
        yield document.problem(place, f"{dotted(place)} {_describe(error, rules, shown)}", help)


def _describe(error: ValidationError, rules: Any, shown: str) -> str:
    limit: Any = error.validator_value
    match error.validator:
        case "type":
            return f"must be {' or '.join(_KINDS[kind] for kind in types_of(rules))}, not {shown}"
        case "enum":
            return f"must be one of {', '.join(map(str, limit))}, not {shown}"
        case "pattern" | "not":
            return f"{shown} is not {rules.get('title', 'in the right form')}"
        case "minimum":
            return f"must be at least {limit}, not {shown}"
        case "maximum":
            return f"must be at most {limit}, not {shown}"
        case "minLength" | "minItems" | "minProperties" if limit == 1:
            return "must not be empty"
        case "maxLength":
            return f"is longer than {limit:,} characters"
        case "maxItems" | "maxProperties":
            return f"has more than {limit:,} entries"
    return f"is not valid: {error.message[:200]}"
