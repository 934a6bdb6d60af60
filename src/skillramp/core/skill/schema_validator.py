"""Validates a value against a skill's schema, in a time that no input can blow up.

It replaces those of jsonschema's keywords that use `re`, that take quadratic or exponential time,
or that divide decimal fractions in binary.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from skillramp.core import patterns
from skillramp.core.formats.coerce import Schema
from skillramp.core.skill.schema_parts import UNIONS, reachable, resolve_ref
from skillramp.core.skill.schema_patterns import matches
from skillramp.core.skill.string_formats import FORMAT_CHECKER

T = TypeVar("T")
_Errors = Iterator[ValidationError]

_STOCK: Any = Draft202012Validator.VALIDATORS
_extend: Any = validators.extend
_answers: ContextVar[dict[Hashable, Any] | None] = ContextVar("answers", default=None)


def validator(schema: Schema) -> Draft202012Validator:
    """Returns a validator that never fetches a `$ref`. It is slow to build, so keep it.

    Use it inside `one_check`. It raises `patterns.TooSlow` if the time for patterns runs out.
    """
    kind = _Validator
    if "unevaluatedProperties" in repr(schema):
        kind = _extend(kind, {"unevaluatedProperties": partial(_unevaluated_properties, schema)})
    made: Draft202012Validator = kind(schema, registry=Registry(), format_checker=FORMAT_CHECKER)
    return made


@contextmanager
def one_check() -> Iterator[None]:
    """Gives the block's patterns one time limit, and lets `once` keep its answers."""
    token = _answers.set({})
    try:
        with patterns.shared_limit():
            yield
    finally:
        _answers.reset(token)


def once(question: Hashable, value: Any, answer: Callable[[], T]) -> T:
    """Answers a question about this very value only once in a check.

    Each branch of a union that refers to itself asks the same of the values inside, which would
    double the time with each level.
    """
    if (answers := _answers.get()) is None:
        return answer()
    if (key := (question, id(value))) not in answers:
        answers[key] = value, answer()  # while the value is held, no other gets its id
    known: T = answers[key][1]
    return known


def _reserve_frames(count: int) -> None:
    """Raises `RecursionError` early. Inside the resolver's Rust code it would become a panic."""
    if count:
        _reserve_frames(count - 1)


def _ref(check: Any, ref: str, value: Any, schema: Schema) -> _Errors:
    _reserve_frames(20)
    errors = once(id(schema), value, lambda: list(_STOCK["$ref"](check, ref, value, schema)))
    return map(ValidationError.create_from, errors)  # copies, since the caller adds to their paths


def _pattern(check: Any, pattern: str, value: Any, schema: Schema) -> _Errors:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"it does not match {pattern!r}")


def _pattern_properties(check: Any, fields: Schema, value: Any, schema: Schema) -> _Errors:
    for pattern, field in fields.items() if isinstance(value, dict) else ():
        for name in (name for name in value if matches(pattern, name)):
            yield from check.descend(value[name], field, path=name, schema_path=pattern)


def _additional_properties(check: Any, rule: Any, value: Any, schema: Schema) -> _Errors:
    if isinstance(value, dict):
        yield from _other_fields(check, rule, value, [schema])


def _unevaluated_properties(
    root: Schema, check: Any, rule: Any, value: Any, schema: Schema
) -> _Errors:
    def fits(part: Any) -> bool:
        return bool(check.evolve(schema=part).is_valid(value))

    def applied(part: Schema) -> Iterator[Any]:
        if "$ref" in part:
            yield resolve_ref(root, part["$ref"])
        yield from part.get("allOf", ())
        yield from (each for keyword in UNIONS for each in part.get(keyword, ()) if fits(each))
        yield from (each for on, each in part.get("dependentSchemas", {}).items() if on in value)
        if "if" in part:
            yield from (part["if"], part.get("then")) if fits(part["if"]) else (part.get("else"),)

    if isinstance(value, dict):
        parts = reachable([schema], applied)
        covers_all = any("additionalProperties" in part for part in parts)
        if not (covers_all or any("unevaluatedProperties" in part for part in parts[1:])):
            yield from _other_fields(check, rule, value, parts)


def _other_fields(check: Any, rule: Any, value: dict[str, Any], parts: list[Schema]) -> _Errors:
    """Checks the fields that none of `parts` names, or matches with a pattern.

    Where none is allowed, the error's message is their names.
    """
    others = list(value)
    for part in parts:
        others = [name for name in others if name not in part.get("properties", ())]
        for pattern in part.get("patternProperties", ()):
            others = [name for name in others if not matches(pattern, name)]
    if rule is False and others:
        yield ValidationError(", ".join(others))
    elif rule is not False:
        for name in others:
            yield from check.descend(value[name], rule, path=name)


def _multiple_of(check: Any, step: float, value: Any, schema: Schema) -> _Errors:
    """19.99 is a multiple of 0.01 as both are written, though not as binary fractions."""
    for error in _STOCK["multipleOf"](check, step, value, schema):
        if Fraction(str(value)) % Fraction(str(step)):
            yield error


def _unique_items(check: Any, is_wanted: bool, value: Any, schema: Schema) -> _Errors:
    if is_wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("it has an item twice")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return ("list", *map(_hashable, value))
    return isinstance(value, bool), value


_Validator = _extend(
    Draft202012Validator,
    {
        "$ref": _ref,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
    },
)
