"""Converts what a model sends to what a schema asks for, and fills in what was left out.

A value that fits is never changed, and one that does not is converted only if nothing is lost.
Validation comes afterwards, and refuses whatever still does not fit.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.skill.arguments import as_object
from skillramp.core.skill.result import SkillError
from skillramp.core.skill.schema_parts import (
    UNIONS,
    always_applying,
    fields_of,
    merged,
    options_of,
    outline,
    takes_other_fields,
)
from skillramp.core.skill.schema_patterns import matches
from skillramp.core.skill.schema_validator import once

ValueCheck = Callable[[Any], bool]
_Values = Mapping[str, Any]

_NONE: _Values = MappingProxyType({})
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_FULL_WIDTH_DIGITS = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_ABOUT_THE_WHOLE = {
    *("if", "not", "dependentSchemas", "dependentRequired", "maxProperties", "propertyNames"),
    *("enum", "const", "uniqueItems", "contains"),
}


class Converter:
    """Converts the parameters of one skill. `check_for` compiles a part of their schema."""

    def __init__(self, root: Schema, check_for: Callable[[Any], ValueCheck]) -> None:
        self.root, self.check_for = root, check_for
        self._parts: dict[tuple[str, bool], _Part] = {}
        self._top = self.part(root, drops=True)
        fields = fields_of(root).items()
        self._declared = {
            each for name, field in fields for each in (name, *field.get("aliases", ()))
        }
        self._is_open = takes_other_fields(root, root)

    def convert(self, given: _Values, remembered: _Values) -> dict[str, Any]:
        """Applies aliases, conversions, remembered values and defaults. Drops undeclared keys."""
        kept = {name: given[name] for name in given if self._is_open or name in self._declared}
        params: dict[str, Any] = self._top.convert(kept, remembered)
        return params

    def accepts(self, name: str, value: Any) -> bool:
        """Whether a value fits the parameter of this name, once it is converted."""
        field = self.part(self._top.outline["properties"][name], drops=True)
        return field.fits(field.convert(value))

    def part(self, schema: Any, *, drops: bool) -> "_Part":
        if (key := (repr(schema), drops)) not in self._parts:
            self._parts[key] = _Part(self, schema, drops)
        return self._parts[key]


class _Part:
    """The schema of one value. Its inner parts are made on first use, as they may never end.

    With `drops`, an object that allows no other keys loses them. A branch of a union never drops,
    or a value could be cut down until it fitted the wrong one.
    """

    def __init__(self, converter: Converter, schema: Any, drops: bool) -> None:
        self._converter, self._schema, self._drops = converter, schema, drops
        self._rules = rules = merged(schema, converter.root)
        self._applying = always_applying(schema, converter.root)
        self._types, self._options = types_of(rules), options_of(rules)
        self._has_choices = bool(rules.keys() & {*UNIONS, "if", "dependentSchemas"})

    def convert(self, value: Any, remembered: _Values = _NONE) -> Any:
        if not self._rules:
            return value
        if not self._has_choices:
            return self._convert(value, remembered)
        converted = once(self, value, lambda: self._convert(value, remembered))
        once(self, converted, lambda: converted)  # so that it is not converted again
        return converted

    def _convert(self, value: Any, remembered: _Values) -> Any:
        if self._types and _TYPES.get(type(value), "object") not in self._types:
            value = _retype(value, self._types)
        changed: Any
        if isinstance(value, dict):
            changed = self._convert_fields(value, remembered)
        elif isinstance(value, list):
            placed, rest = self._items
            changed = [part.convert(item) for part, item in zip(placed, value, strict=False)]
            changed += map(rest.convert, value[len(placed) :]) if rest else value[len(placed) :]
        else:
            changed = _listed_option(value, self._options) if self._options else value
        if self._has_choices:
            changed = self._convert_by_choices(changed, remembered)
        if self._can_misfit and changed != value and _only_adds(value, changed):
            return changed if self.fits(changed) or not self.fits(value) else value
        return changed

    @cached_property
    def fits(self) -> ValueCheck:
        return self._converter.check_for(self._schema)

    @cached_property
    def outline(self) -> Schema:
        return outline(self._schema, self._converter.root)

    @cached_property
    def default(self) -> Any:
        """The default, or None. One that does not fit would fail each call that leaves it out."""
        default = self._rules.get("default", self.outline.get("default"))
        return default if default is not None and self.fits(default) else None

    def is_blank(self, value: Any) -> bool:
        """Whether a value means "omitted": models send null, or "" for a field that is not text."""
        if value is None:
            return not self.fits(None)
        if value != "":
            return False
        is_text = "string" in (types_of(self.outline) or ["string"])
        return not (is_text and options_of(self.outline) is None) and not self.fits("")

    def _convert_fields(self, given: _Values, remembered: _Values) -> dict[str, Any]:
        converted = {}
        for name, spellings, field in self._fields:
            for spelling in spellings:
                if spelling in given and not field.is_blank(given[spelling]):
                    converted[name] = field.convert(given[spelling])
                    break
            else:
                if name in remembered:
                    converted[name] = field.convert(remembered[name])
                elif field.default is not None:
                    converted[name] = field.default
        for name in given:
            if name not in self._spellings and (other := self._other_field(name)):
                converted[name] = other.convert(given[name])
        return converted

    def _other_field(self, name: str) -> "_Part | None":
        patterned, rest = self._others
        return next((part for pattern, part in patterned if matches(pattern, name)), rest)

    def _convert_by_choices(self, value: Any, remembered: _Values) -> Any:
        for branches in self._unions:
            value = _convert_by_branch(value, branches, remembered)
        for condition, then, otherwise in self._conditions:
            value = (then if condition.fits(value) else otherwise).convert(value, remembered)
        return value

    def mismatch(self, value: Any) -> tuple[bool, int]:
        """Sorts branches: first those of the value's type or tag, then by the keys they name."""
        if not isinstance(value, dict):
            return _TYPES.get(type(value)) not in self._types, 0
        has_other_tag = any(
            field._options and _listed_option(value[name], field._options) not in field._options
            for name, _, field in self._fields
            if value.get(name) not in (None, "")
        )
        return has_other_tag, -len(value.keys() & self.outline.get("properties", {}).keys())

    def _inner(self, schema: Any) -> "_Part":
        return self._converter.part(schema, drops=self._drops)

    def _branch(self, schema: Any) -> "_Part":
        return self._converter.part(schema, drops=False)

    @cached_property
    def _fields(self) -> list[tuple[str, tuple[str, ...], "_Part"]]:
        """Each field's name, the names that it may be sent under, and its schema."""
        fields = {n: self._inner(each) for n, each in self._rules.get("properties", {}).items()}
        return [(n, (n, *each.outline.get("aliases", ())), each) for n, each in fields.items()]

    @cached_property
    def _spellings(self) -> set[str]:
        return {spelling for _, spellings, _ in self._fields for spelling in spellings}

    @cached_property
    def _others(self) -> tuple[list[tuple[str, "_Part"]], "_Part | None"]:
        """The schemas of fields that have no name here, by pattern and else. None drops them."""
        patterned = self._rules.get("patternProperties", {})
        rest = self._rules.get("additionalProperties", {})
        if rest is False and self._drops and "properties" in self._rules and not patterned:
            return [], None
        return [(each, self._inner(patterned[each])) for each in patterned], self._inner(rest)

    @cached_property
    def _items(self) -> tuple[list["_Part"], "_Part | None"]:
        placed = [self._inner(each) for each in self._rules.get("prefixItems", ())]
        return placed, self._inner(self._rules["items"]) if "items" in self._rules else None

    @cached_property
    def _unions(self) -> list[list["_Part"]]:
        """The branches of each union, without `null`, to which nothing is converted."""
        unions = (part[keyword] for part in self._applying for keyword in UNIONS if keyword in part)
        return [[b for b in map(self._branch, each) if b._types != ["null"]] for each in unions]

    @cached_property
    def _can_misfit(self) -> bool:
        """Whether a default that is filled in can make a value stop fitting."""
        is_forked = any(branches[1:] for branches in self._unions)
        return is_forked or any(part.keys() & _ABOUT_THE_WHOLE for part in self._applying)

    @cached_property
    def _conditions(self) -> list[list["_Part"]]:
        def written(part: Schema) -> Iterator[tuple[Any, Any, Any]]:
            if "if" in part:
                yield part["if"], part.get("then", {}), part.get("else", {})
            for name, then in part.get("dependentSchemas", {}).items():
                yield {"type": "object", "required": [name]}, then, {}

        return [list(map(self._branch, each)) for part in self._applying for each in written(part)]


def _convert_by_branch(value: Any, branches: list[_Part], remembered: _Values) -> Any:
    """Takes the branch that the value fits as it is, or else the first that it can be made to."""
    if value is None or not branches:
        return value
    if len(branches) == 1:
        return branches[0].convert(value, remembered)
    ranked = sorted(branches, key=lambda branch: branch.mismatch(value))
    if fitting := next((branch for branch in ranked if branch.fits(value)), None):
        return fitting.convert(value, remembered)
    for branch in ranked:
        if branch.fits(converted := branch.convert(value, remembered)):
            return converted
        if isinstance(converted, dict):  # a model sends null for the fields of the other branches
            named = branch.outline.get("properties", ())
            own = {n: item for n, item in converted.items() if item is not None or n in named}
            if len(own) < len(converted) and branch.fits(own):
                return own
    # Converting by the nearest branch keeps the error to what is really wrong.
    return ranked[0].convert(value, remembered) if isinstance(value, dict) else value


def _only_adds(before: Any, after: Any) -> bool:
    if isinstance(before, dict) and isinstance(after, dict):
        return all(name in after and _only_adds(before[name], after[name]) for name in before)
    if isinstance(before, list) and isinstance(after, list):
        return all(map(_only_adds, before, after))
    return bool(before == after)


def _listed_option(value: Any, options: list[Any]) -> Any:
    """Returns the one option that differs from the value only in case or type, or the value."""
    if not isinstance(value, str | int) or value in options:
        return value
    word = str(value).strip().casefold()
    alike = [option for option in options if str(option).casefold() == word]
    return alike[0] if len(alike) == 1 else value


def _retype(value: Any, types: list[str]) -> Any:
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
