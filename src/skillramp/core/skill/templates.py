"""Fills references such as `{{ steps.query.rows.0 }}` in service requests and workflow steps.

A reference is a dotted path, with a `?` after it if a step may leave that value out. An inserted
value is never searched for further references.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from skillramp.core.skill.result import texts

_REFERENCE = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
ABSENT: Any = object()


def lookup(value: Any, path: str) -> Any:
    for part in filter(None, path.removesuffix("?").split(".")):
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            return ABSENT
    return value


def references(template: Any) -> list[str]:
    return [path for text in texts(template) for path in _REFERENCE.findall(text)]


def workspace(params: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """Returns what references may name. A parameter is both `NAME` and `params.NAME`."""
    return {**params, "params": params, **more}


def value_of(values: Mapping[str, Any], path: str) -> Any:
    """Looks up a path in a `workspace`. A bare `env` or `steps` is the parameter of that name."""
    return lookup(values["params"] if path in values["params"] or path == "env" else values, path)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A reference that stands alone keeps its value's type, and is left out if it has no value."""
    if isinstance(template, Mapping):
        pairs = ((name, fill(item, values)) for name, item in template.items())
        return {name: item for name, item in pairs if item is not ABSENT}
    if isinstance(template, list):
        return [item for each in template if (item := fill(each, values)) is not ABSENT]
    if not isinstance(template, str):
        return template
    if alone := _REFERENCE.fullmatch(template):
        return value_of(values, alone[1])
    return substitute(template, lambda path: as_text(value_of(values, path)))


def substitute(template: str, text_for: Callable[[str], str]) -> str:
    return _REFERENCE.sub(lambda found: text_for(found[1]), template)


def as_text(value: Any) -> str:
    if value is ABSENT or value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
