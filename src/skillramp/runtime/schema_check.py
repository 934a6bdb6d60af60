"""A fast yes-or-no schema check, for the parameters and the result of every call.

The five commonest keywords are compiled to closures. jsonschema checks the others and explains
each fault. This file stays because of a measurement: with jsonschema alone, a whole warm call took
1.3 times as long for a result of one row, and 4.4 times as long for a result of 100 rows.
"""

from collections.abc import Callable, Mapping
from typing import Any

from skillramp.formats.coerce import types_of
from skillramp.package.contract.schema import EXTENSIONS

Check = Callable[[Any], bool]

_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$defs", *EXTENSIONS}


def compile_check(schema: Any, validator: Any) -> Check:
    """Returns a check of decoded JSON. `validator` has the whole schema, which a `$ref` needs."""
    if not isinstance(schema, Mapping):
        return lambda value: bool(schema)
    rest = {keyword: rule for keyword, rule in schema.items() if keyword not in _ANNOTATIONS}
    checks: list[Check] = []
    if rest.pop("type", None):
        checks.append(_of_type(types_of(schema)))
    if names := set(rest.pop("required", ())):
        checks.append(lambda value: type(value) is not dict or names <= value.keys())
    if "enum" in rest and all(isinstance(option, str) for option in rest["enum"]):
        words = set(rest.pop("enum"))
        checks.append(lambda value: type(value) is str and value in words)
    if "items" in rest and "prefixItems" not in rest:
        item = compile_check(rest.pop("items"), validator)
        checks.append(lambda value: type(value) is not list or all(map(item, value)))
    if fields := rest.pop("properties", None):
        checks.append(_of_fields({name: compile_check(fields[name], validator) for name in fields}))
        if "additionalProperties" in rest:
            rest["properties"] = dict.fromkeys(fields, True)
    if rest:
        checks.append(validator.evolve(schema=rest).is_valid)

    def check(value: Any) -> bool:
        for each in checks:  # noqa: SIM110 - a generator would double the time
            if not each(value):
                return False
        return True

    return checks[0] if len(checks) == 1 else check


def _of_type(types: list[str]) -> Check:
    kinds = {kind for name in types for kind in _PYTHON_TYPES[name]}
    whole = "integer" in types
    return lambda value: type(value) in kinds or (whole and type(value) is float and value % 1 == 0)


def _of_fields(fields: dict[str, Check]) -> Check:
    def check(value: Any) -> bool:
        if type(value) is dict:
            for name, fits in fields.items():
                if name in value and not fits(value[name]):
                    return False
        return True

    return check
