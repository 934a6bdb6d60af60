"""Reads the parameters that a model sends, and explains a value that does not fit its schema."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from jsonschema import ValidationError

from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.formats.documents import Place
from skillramp.core.formats.validation import dotted
from skillramp.core.skill.result import SkillError
from skillramp.core.skill.schema_parts import UNIONS, fields_of, options_of

_FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ssZ", "time": "hh:mm:ssZ"}
_LISTS = ("enum", "const")
_ALTERNATIVES = "alternatives"  # stands for a union whose branches each lack other fields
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
    copy: dict[str, Any] = msgspec.json.decode(text)
    if text.count("[") + text.count("{") > limits.CALL_DATA_DEPTH and too_deep(copy):
        raise SkillError(
            f"The parameters nest over {limits.CALL_DATA_DEPTH} levels deep.", "INVALID_INPUT"
        )
    return copy


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.CALL_DATA_DEPTH + 1):
        inside: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                inside += item.values()
            elif isinstance(item, list):
                inside += item
        if not (level := inside):
            return False
    return True


def input_error(schema: Schema, errors: Iterable[ValidationError], *, show: bool) -> SkillError:
    """Returns an error that says what is wrong and what to ask for. `show` quotes wrong values."""
    wrong: dict[str, None] = {}
    missing: dict[str, None] = {}
    fields = fields_of(schema)
    for error in causes(errors):
        if error.validator == "required" and not error.path:
            missing |= {_question(name, fields.get(name, {})): None for name in _absent(error)}
        else:
            is_missing = error.validator == _ALTERNATIVES and not error.path
            (missing if is_missing else wrong)[explain(error, show=show)] = None
        if len(wrong) == 5:
            break
    return SkillError(" ".join([*wrong, *missing]), "INVALID_INPUT" if wrong else "MISSING_INPUT")


def causes(errors: Iterable[ValidationError], at: Place = ()) -> Iterator[ValidationError]:
    """Yields the errors with their whole paths. For a union, it yields what is wrong inside it."""
    for error in errors:
        if error.validator in UNIONS and error.context:
            yield from causes(_of_nearest_branch(error), (*at, *error.path))
        else:
            yield _error(error.validator, error.validator_value, error, (*at, *error.path))


def _of_nearest_branch(union: ValidationError) -> list[ValidationError]:
    by_branch: dict[Any, list[ValidationError]] = {}
    for error in union.context or ():
        by_branch.setdefault(next(iter(error.schema_path), None), []).append(error)
    branches = list(by_branch.values())
    if not (typed := [each for each in branches if not _find(each, ("type", "not", None), ())]):
        wrong = (_find(each, ("type",), ()) for each in branches)
        types = [kind for each in wrong if each for kind in types_of(_rules(each))]
        return [_error("type", types, union, (), {"type": types})] if types else branches[0]
    # A tag is a value that each branch limits to a list: the whole value, or one of its fields.
    tags = [tuple(error.path) for each in typed for error in each if error.validator in _LISTS]
    tags = [path for path in tags if len(path) < 2]
    for path in dict.fromkeys(tags):
        if all(found := [_find(each, _LISTS, path) for each in typed]) and found[0]:
            options = [value for each in found if each for value in options_of(_rules(each)) or ()]
            if typed[1:] and len(set(map(repr, options))) == len(options):
                return [_error("enum", options, found[0], path, {"enum": options})]
    tagged = [each for each in typed if not any(_find(each, _LISTS, path) for path in tags)]
    tagged = tagged or typed
    lacking = [each for each in tagged if all(_find([e], ("required",), ()) for e in each)]
    if lacking[1:]:
        names = [[name for error in each for name in _absent(error)] for each in lacking]
        return [_error(_ALTERNATIVES, names, union, ())]
    return min(tagged, key=len)


def _find(
    errors: list[ValidationError], keywords: tuple[str | None, ...], path: Place
) -> ValidationError | None:
    return next((e for e in errors if e.validator in keywords and tuple(e.path) == path), None)


def _error(
    keyword: Any, rule: Any, like: ValidationError, path: Place, schema: Schema | None = None
) -> ValidationError:
    return ValidationError(
        like.message,
        validator=keyword,
        validator_value=rule,
        path=path,
        instance=like.instance,
        schema=schema or _rules(like),
    )


def _rules(error: ValidationError) -> Schema:
    return error.schema if isinstance(error.schema, Mapping) else {}


def _absent(error: ValidationError) -> list[str]:
    names: Any = error.validator_value
    given: Any = error.instance
    return [name for name in names if name not in given]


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
    rules = _rules(error)
    match error.validator:
        case "required":
            return f"{where} lacks {_listed(_absent(error))}."
        case keyword if keyword == _ALTERNATIVES:
            return f"{where} must have {', or else '.join(map(_listed, limit[:10]))}."
        case "additionalProperties" | "unevaluatedProperties" if show:
            return f"{where} must not have {error.message:.300}."
        case "oneOf":
            rule = "fit only one of the forms in its oneOf"
        case None:  # the schema is `false`
            rule = "be left out"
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
    return f"{where} must {rule}" + (f", not {reprlib.repr(error.instance)}." if show else ".")


def _listed(values: list[Any]) -> str:
    return ", ".join(map(str, values[:50])) + (", ..." if len(values) > 50 else "")
