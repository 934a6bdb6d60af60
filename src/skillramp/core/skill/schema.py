"""Reads a skill's `parameters` and `returns` as JSON Schema that no validator can crash on."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from referencing.exceptions import Unresolvable

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.coerce import Schema, coerce, is_null, spelling, types_of
from skillramp.core.formats.documents import Document, Place, UnquotedText, nearest, word_hint
from skillramp.core.skill import schema_patterns
from skillramp.core.skill.aliases import FORMATS, KEYWORD_HINTS, TYPE_HINTS, TYPES
from skillramp.core.skill.schema_parts import (
    ONE_SCHEMA,
    SCHEMA_LISTS,
    SCHEMA_MAPS,
    inner_parts,
    outline,
    reachable,
    resolve_ref,
    same_value_schemas,
)
from skillramp.core.skill.schema_validator import validator

# Keys that skillramp adds to a parameter. A model's tool definition does not carry them.
EXTENSIONS = ("aliases", "sensitive", "err_prompt", "remember", "example")

_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "number"}
_WORDS: Schema = {"type": "array", "items": _TEXT}
_SIMPLE: dict[str, Schema] = {
    **dict.fromkeys(("title", "description", "pattern", "format", "err_prompt"), _TEXT),
    **dict.fromkeys(("$ref", "$anchor", "$comment", "contentMediaType", "contentEncoding"), _TEXT),
    **dict.fromkeys(("sensitive", "remember", "uniqueItems"), _FLAG),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly"), _FLAG),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minProperties", "maxProperties", "minContains", "maxContains"), _NUMBER),
    "aliases": _WORDS,
    "discriminator": {},  # Pydantic and OpenAPI name a union's tag with it; the branches decide
    "dependentRequired": {"type": "object", "additionalProperties": _WORDS},
}
_VALUES = ("default", "example", "const")
_VALUE_LISTS = ("enum", "examples")
_NESTED = (*ONE_SCHEMA, *SCHEMA_LISTS, *SCHEMA_MAPS)
_KNOWN = dict.fromkeys(("type", "required", *_SIMPLE, *_NESTED, *_VALUES, *_VALUE_LISTS))
# Every contract is read as a self-contained 2020-12 schema, and these keys would change that.
_DROPPED = ("$schema", "$id")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")

_PATTERNS = FormatChecker(formats=())
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=_PATTERNS)


def read_contract(document: Document, key: str) -> dict[str, Any]:
    """Reads the schema under `key`, given as a JSON Schema or as a map of fields."""
    written = document.data[key]
    if not isinstance(written, dict):
        message = f"{key} must be a mapping"
        raise InvalidFile(
            document.problem((key,), message, "write `name: {type: string}` for each")
        )
    if not _is_schema(written, key):
        written = {"type": "object", "properties": written}
        for place, line in list(document.lines.items()):
            if place[:1] == (key,):
                document.lines.setdefault((key, "properties", *place[1:]), line)
    return read_schema(document, written, (key,))


def read_schema(document: Document, written: dict[str, Any], at: Place) -> dict[str, Any]:
    reader = _Reader(document)
    schema: dict[str, Any] = reader.schema(written, at)
    if fault := _find_error(json.dumps(schema, ensure_ascii=False)):
        place, message = fault
        where = validation.dotted((*at, *(part for part in place if part != "properties")))
        help = "write it as JSON Schema 2020-12 does"
        raise InvalidFile(document.problem((*at, *place), f"{where}: {message}", help))
    reader.read_values_again(schema)
    return schema


def check_words(document: Document, words: Any, place: Place) -> None:
    for index, word in enumerate(words if isinstance(words, list) else [words]):
        if isinstance(word, UnquotedText) and (hint := word_hint(word)):
            raise InvalidFile(document.problem((*place, index), *hint))


def _is_schema(written: dict[str, Any], key: str) -> bool:
    written = {spelling(name, _KNOWN): value for name, value in written.items()}
    declared = written.get("type")
    if key == "parameters" and isinstance(declared, str):
        # `type: dict` with no other sign of a schema is a parameter that is called `type`.
        if TYPES.get(declared.lower()) != "object":
            return declared.lower() == "object"
        declared = None
        inner = written.get("properties")
        names = [name for name in inner if name[:2] != "x-"] if isinstance(inner, dict) else []
        if any(spelling(name, _KNOWN) not in _KNOWN for name in names):
            return True
    if key == "returns" and isinstance(about := written.get("description"), str) and " " in about:
        return True
    fields = written.get("properties")
    return (
        isinstance(declared, str | list)
        or isinstance(written.get("required"), list)
        or any(keyword in written for keyword in ("$ref", *SCHEMA_LISTS))
        or (isinstance(fields, dict) and all(isinstance(field, dict) for field in fields.values()))
    )


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._indirect: list[tuple[dict[str, Any], dict[str, Any]]] = []  # as read, and as written

    def schema(self, node: Any, place: Place) -> Any:
        if is_null(node):
            return {}
        if isinstance(node, str) and not isinstance(coerce(node), bool):
            node = {"type": node}
        if not isinstance(node, dict):
            return coerce(node)
        written, node = node, {}
        for name, value in written.items():
            meant = spelling(name, _KNOWN)
            if meant not in _DROPPED:
                node[name if meant in written or meant in node else meant] = value
        if isinstance(node.get("items"), list) and "prefixItems" not in node:
            # Before 2020-12, a tuple had these two keywords.
            node["prefixItems"] = node.pop("items")
            if "additionalItems" in node:
                node["items"] = node.pop("additionalItems")
        schema = {name: self._keyword(name, node[name], (*place, name)) for name in node}
        schema = {name: value for name, value in schema.items() if value is not None}
        # These come last: what `default: 007` means depends on the type beside it.
        _read_values(schema, node, schema)
        if "type" not in schema and node.keys() & {"$ref", *SCHEMA_LISTS}:
            self._indirect.append((schema, node))
        if marked := _marked_required(node.get("properties")):
            listed = schema.setdefault("required", [])
            if isinstance(listed, list):
                listed += [name for name in marked if name not in listed]
        return schema

    def read_values_again(self, root: Schema) -> None:
        """Reads the values whose type is behind a `$ref` or in a union, once those are valid."""
        for schema, node in self._indirect:
            if node.keys() & {*_VALUES, *_VALUE_LISTS}:
                _read_values(schema, node, outline(schema, root))

    def _keyword(self, name: str, value: Any, place: Place) -> Any:
        if name not in _KNOWN and not name.startswith("x-"):
            problem = validation.unknown_key(self._document, place, list(_KNOWN))
            raise InvalidFile(replace(problem, help=KEYWORD_HINTS.get(name, problem.help)))
        if name in ("enum", "aliases"):
            check_words(self._document, value, place)
        if name == "type":
            types = [self._type(each, place) for each in types_of({"type": value})]
            if "any" in types:
                return None
            return list(dict.fromkeys(types)) if isinstance(value, list) else types[0]
        if name == "required":
            if isinstance(value, list):
                check_words(self._document, value, place)
                return coerce(value, _WORDS)
            if not isinstance(coerce(value, _FLAG), bool | None):
                message = f"required must be true or false, not {value!r:.60}"
                help = "on an object, it may also be a list of its fields"
                raise InvalidFile(self._document.problem(place, message, help))
            return None
        if name in ONE_SCHEMA:
            return self.schema(value, place)
        if name in SCHEMA_LISTS and isinstance(value, list):
            return [self.schema(item, (*place, i)) for i, item in enumerate(value)]
        if name in SCHEMA_MAPS and isinstance(value, dict):
            return {field: self._field(item, (*place, field)) for field, item in value.items()}
        coerced = coerce(value, _SIMPLE.get(name))
        if name in EXTENSIONS and coerced is not None:
            self._check_extension(name, coerced, place)
        if name == "format" and isinstance(coerced, str):
            return FORMATS.get(coerced.upper(), coerced)
        return coerced

    def _type(self, written: Any, place: Place) -> str:
        word = str(written).strip().lower()
        if (word := TYPES.get(word, word)) in (*_TYPES, "any"):
            return word
        if word in TYPE_HINTS:
            help = f"write `{TYPE_HINTS[word]}`"
        elif meant := nearest(word, _TYPES):
            help = f"did you mean {meant!r}?"
        else:
            help = f"use one of {', '.join(_TYPES)}; for several, give a list"
        where = validation.dotted(tuple(part for part in place[:-1] if part != "properties"))
        message = f"{where} has an unknown type, {written!r:.60}"
        raise InvalidFile(self._document.problem(place, message, help))

    def _field(self, node: Any, place: Place) -> Any:
        schema = self.schema(node, place)
        return {} if schema is True else {"not": {}} if schema is False else schema

    def _check_extension(self, name: str, value: Any, place: Place) -> None:
        if error := best_match(validator(_SIMPLE.get(name, {})).iter_errors(value)):
            message = f"{name}: {error.message[:200]}"
            help = "aliases is a list, err_prompt is text, and the others are true or false"
            raise InvalidFile(self._document.problem(place, message, help))


def _read_values(schema: dict[str, Any], written: dict[str, Any], typed: Schema) -> None:
    """Reads `enum`, `default` and their like into `schema`, as values of the type in `typed`."""
    shape = {name: typed[name] for name in ("type", "items", "properties") if name in typed}
    for name in _VALUE_LISTS:
        if name in written:
            schema[name] = coerce(written[name], {"items": shape})
    for name in _VALUES:
        # A `default` of null is no default, but a `const` of null allows nothing else.
        if name in written and (not is_null(written[name]) or (name == "const" and written[name])):
            schema[name] = coerce(written[name], {**shape, "enum": schema.get("enum")})


def _marked_required(fields: Any) -> list[str]:
    """Returns the fields that have `required: true`, which JSON Schema lists on the object."""
    if not isinstance(fields, dict):
        return []
    return [
        name
        for name, field in fields.items()
        if isinstance(field, dict)
        and any(
            spelling(keyword, _KNOWN) == "required" and coerce(value, _FLAG) is True
            for keyword, value in field.items()
        )
    ]


@_PATTERNS.checks("regex", raises=ValueError)
def _is_usable(pattern: object) -> bool:
    if isinstance(pattern, str) and (fault := schema_patterns.fault(pattern)):
        raise ValueError(f"{pattern!r:.80} is not a usable regex: {fault}")
    return True


@lru_cache(maxsize=4096)
def _find_error(schema_json: str) -> tuple[Place, str] | None:
    """Returns where and why a schema is invalid, or None. Cached, as versions share schemas."""
    if len(schema_json) > limits.SCHEMA_CHARS:
        return (), f"the schema is longer than {limits.SCHEMA_CHARS:,} characters"
    schema = json.loads(schema_json)
    if error := best_match(_META.iter_errors(schema)):
        return tuple(error.absolute_path), str(error.cause or error.message)[:200]
    parts = {id(part): part for part in reachable([schema], inner_parts)}
    for ref in (part["$ref"] for part in parts.values() if "$ref" in part):
        with suppress(Unresolvable, ValueError, TypeError):
            if id(resolve_ref(schema, ref)) in parts:
                continue
        return (), f"$ref {ref!r:.80} is not in this schema, and none is fetched"
    # A schema may refer to itself for a field or an item, but not for the same value.
    same_value = {
        key: [id(each) for each in same_value_schemas(part, schema) if id(each) in parts]
        for key, part in parts.items()
    }
    try:
        TopologicalSorter(same_value).prepare()
    except CycleError:
        return (), "a $ref leads back to itself"
    return None
