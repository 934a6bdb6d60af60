"""Generates test calls from a skill's schema, by changing one parameter of a passing call."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skillramp.formats.coerce import Schema
from skillramp.review.testing.expectations import show

MAX_OPTIONS = 10
_ONE_OF_EACH_TYPE = ("text", 7, ["text"], {"key": "text"})


class GeneratedCall(NamedTuple):
    parameter: str
    what: str  # completes "the skill crashes when ..."
    params: Mapping[str, Any]
    help: str
    is_warning: bool = False


def generate_calls(schema: Schema, good: Mapping[str, Any]) -> Iterator[GeneratedCall]:
    """Yields calls to try. The runtime checks the schema first, so a crash shows a gap in it."""
    for name, field in schema["properties"].items():
        spellings = (name, *field.get("aliases", ()))
        rest = {each: value for each, value in good.items() if each not in spellings}
        if rest != good:
            help = "mark it `required: true`, give it a `default`, or handle its absence"
            yield GeneratedCall(name, f"{name} is missing", rest, help)
        for value in _mistyped(field):
            help = "give it a `type`, or raise SkillError for what the code cannot use"
            yield GeneratedCall(name, f"{name} is {show(value)}", rest | {name: value}, help)
        for value in _edges(field):
            help = "narrow its schema, or raise SkillError for what the code cannot use"
            yield GeneratedCall(name, f"{name} is {show(value)}", rest | {name: value}, help, True)


def _mistyped(field: Schema) -> tuple[Any, ...]:
    """Returns a value of each type, unless the schema sets a type that the runtime enforces."""
    typed = field.keys() & {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
    return () if typed else _ONE_OF_EACH_TYPE


def _edges(field: Schema) -> Iterator[Any]:
    """Yields boundary values: the enum's options, the range's ends, zero, -1, or an empty one."""
    if "enum" in field:
        yield from field["enum"][:MAX_OPTIONS]
    elif field.get("type") in ("integer", "number"):
        yield from (field[end] for end in ("minimum", "maximum") if end in field)
        yield from (each for each in (0, -1) if each != field.get("minimum"))
    elif field.get("type") == "string":
        yield ""
    elif field.get("type") == "array":
        yield []
