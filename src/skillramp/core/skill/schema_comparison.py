"""Compares two schemas, and says of each difference whether it breaks a caller."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from enum import IntEnum
from fractions import Fraction
from itertools import combinations
from math import inf
from typing import Any, Literal

from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.skill.schema_parts import (
    ANNOTATIONS,
    always_applying,
    forms,
    map_parts,
    options_of,
    outline,
    resolve_ref,
    takes_other_fields,
)

# Parameters and an assertion may only allow more, and a result may only allow less.
_Role = Literal["parameters", "returns", "assertion"]

_SIZES = ("Length", "Items", "Properties")
# Any other keyword is compared only for equality, so that a new one is never taken as harmless.
_UNDERSTOOD = {
    *("type", "enum", "const", "properties", "required", "items", "additionalProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *(end + size for end in ("min", "max") for size in _SIZES),
    *("default", "aliases", "remember", "sensitive"),
}
# These also let values through or declare fields, so even removing one may break a caller.
_TWO_SIDED = (
    *("patternProperties", "prefixItems", "minContains"),
    *("if", "then", "else", "dependentSchemas"),
)
_MAX_LISTED = 100
_MAX_PAIRS = 20_000


class Risk(IntEnum):
    """Whether a difference breaks a caller of the old version."""

    NO = 0
    MAYBE = 1  # the files do not tell
    YES = 2

    def when(self, applies: object) -> "Risk":
        return self if applies else Risk.NO


@dataclass(frozen=True)
class Difference:
    place: tuple[str, ...]  # in the manifest: ("parameters", "properties", "order_id")
    what: str  # "is removed"
    risk: Risk = Risk.NO

    @property
    def breaking(self) -> bool:
        return self.risk == Risk.YES

    def __str__(self) -> str:
        parts = iter(self.place[1:])
        path = "".join(f".{next(parts)}" if part == "properties" else "[]" for part in parts)
        return f"{self.place[0]}{path} {self.what}"


def compare_schemas(old: Schema, new: Schema, role: _Role) -> list[Difference]:
    """Returns the differences, with the worst first. Their places begin with the role."""
    if _meaning(old, old) == _meaning(new, new):
        return []
    return _under((role,), _Comparison(old, new, role).compare(old, new, 0))


def worst_first(found: Iterable[Difference]) -> list[Difference]:
    return sorted(dict.fromkeys(found), key=lambda difference: -difference.risk)


def worst_risk(found: Iterable[Difference]) -> Risk:
    return max((each.risk for each in found), default=Risk.NO)


def show(value: Any) -> str:
    if is_dataclass(value) and not isinstance(value, type):
        value = {name: item for name, item in asdict(value).items() if item} or None
    return "none" if value in (None, ()) else json.dumps(value, ensure_ascii=False)[:200]


class _Comparison:
    def __init__(self, old: Schema, new: Schema, role: _Role) -> None:
        self._old, self._new = old, new
        self._may_widen, self._is_converted = role != "returns", role == "parameters"
        self._known: dict[str, list[Difference]] = {}
        self._pairs = 0

    def compare(self, old: Any, new: Any, depth: int) -> list[Difference]:
        # Caching each pair stops the recursion in a schema that refers to itself.
        if (pair := json.dumps([old, new, depth == 0])) in self._known:
            return self._known[pair]
        self._known[pair] = []
        if depth < limits.DOCUMENT_DEPTH and self._pairs < _MAX_PAIRS:
            self._known[pair] = worst_first(self._schemas(old, new, depth))[:_MAX_LISTED]
        elif _meaning(old, self._old) != _meaning(new, self._new):
            self._known[pair] = [_TOO_INTRICATE]
        return self._known[pair]

    def _schemas(self, old: Any, new: Any, depth: int) -> Iterator[Difference]:
        olds, news = forms(old, self._old), forms(new, self._new)
        if len(olds) == len(news) == 1:
            yield from self._forms(olds[0], news[0], depth)
        else:
            yield from self._unions(_one_type_each(olds), _one_type_each(news), depth)
        # A value that fits two branches of a `oneOf` fits neither, which no single form shows.
        sides = [(old, self._old), (new, self._new)][:: 1 if self._may_widen else -1]
        if _overlaps(*sides[1]) and _meaning(*sides[0]) != _meaning(*sides[1]):
            yield Difference((), "changes, and the forms in its oneOf may overlap", Risk.MAYBE)

    def _unions(self, olds: list[Schema], news: list[Schema], depth: int) -> Iterator[Difference]:
        """Finds for each form that must still fit the one on the other side that fits it best."""
        sides = [(olds, self._old), (news, self._new)][:: 1 if self._may_widen else -1]
        needed, offered = ({_meaning(form, root): form for form in each} for each, root in sides)
        unused = {meaning: form for meaning, form in offered.items() if meaning not in needed}
        for form in (form for meaning, form in needed.items() if meaning not in offered):
            if self._pairs >= _MAX_PAIRS:
                yield _TOO_INTRICATE
                return
            found = {}
            for meaning, other in offered.items():
                old, new = (form, other) if self._may_widen else (other, form)
                found[meaning] = list(self._forms(old, new, depth))
            best = min(found, key=lambda each: _badness(found[each]), default="")
            is_edited = best in unused and types_of(unused[best]) == types_of(form)
            if is_edited or (found and worst_risk(found[best]) < Risk.YES):
                unused.pop(best, None)
                yield from found[best]
            else:
                verb = "no longer takes" if self._may_widen else "may now be"
                yield Difference((), f"{verb} {_show_form(form)}", Risk.YES)
        for form in unused.values():
            verb = "also takes" if self._may_widen else "is no longer"
            yield Difference((), f"{verb} {_show_form(form)}")

    def _forms(self, old: Schema, new: Schema, depth: int) -> Iterator[Difference]:
        self._pairs += 1
        yield from self._values(old, new)
        yield from self._other_keywords(old, new)
        if self._is_converted:
            yield from _filling(old, new)
        if _may_be("object", old, new):
            yield from self._fields(old, new, depth)
            yield from self._other_fields(old, new, depth)
        if _may_be("array", old, new) and ("items" in old or "items" in new):
            items = old.get("items", {}), new.get("items", {})
            yield from _under(("items",), self.compare(*items, depth + 1))

    def _risk(self, *, narrows: bool) -> Risk:
        return Risk.YES.when(narrows == self._may_widen)

    def _values(self, old: Schema, new: Schema) -> Iterator[Difference]:
        if set(types_of(old)) != set(types_of(new)):
            before, after = (" or ".join(types_of(each)) or "any type" for each in (old, new))
            fits = _within(old, new) if self._may_widen else _within(new, old)
            yield Difference((), f"changes from {before} to {after}", Risk.YES.when(not fits))
        narrower, wider = self._risk(narrows=True), self._risk(narrows=False)
        was, now = _options(old), _options(new)
        if was is None and now is not None:
            yield Difference((), f"is now limited to {', '.join(now)}", narrower)
        elif was is not None and now is None:
            yield Difference((), "is no longer limited to a list of values", wider)
        elif was is not None and now is not None:
            if lost := [option for option in was if option not in now]:
                yield Difference((), f"loses {', '.join(lost)}", narrower)
            if gained := [option for option in now if option not in was]:
                yield Difference((), f"gains {', '.join(gained)}", wider)
        old_limits = _limits(old)
        for name, limit in _limits(new).items():
            if limit > old_limits[name]:
                yield Difference((), f"has a tighter {name}, {limit[2]}", narrower)
            elif limit < old_limits[name]:
                yield Difference((), f"has a looser {name}", wider)

    def _other_keywords(self, old: Schema, new: Schema) -> Iterator[Difference]:
        for name in sorted({*_rules_of(old), *_rules_of(new)} - _UNDERSTOOD):
            before, after = old.get(name), new.get(name)
            sides = ((old, self._old), (new, self._new))
            if len({_meaning({name: s[name]} if name in s else {}, r) for s, r in sides}) == 1:
                continue
            loose, strict = (after, before) if self._may_widen else (before, after)
            if name == "multipleOf" and loose and strict:
                risk = Risk.YES.when(Fraction(str(strict)) % Fraction(str(loose)))
            elif loose is None or (name == "uniqueItems" and not loose):
                risk = Risk.MAYBE.when(name in _TWO_SIDED)
            else:
                risk = Risk.YES
            how = f"from {show(before)} to {show(after)}" if before != after else "through a $ref"
            yield Difference((), f"changes its {name} {how}", risk)

    def _fields(self, old: Schema, new: Schema, depth: int) -> Iterator[Difference]:
        olds, news = _fields_of(old), _fields_of(new)
        new_names = {name: name for name in news}
        if self._is_converted:
            aliases = {a: name for name in news for a in _aliases(news[name], self._new)}
            new_names = aliases | new_names
        for name, field in olds.items():
            if (new_name := new_names.get(name)) is None:
                is_free = self._may_widen and not self._is_converted and _others(new) is True
                yield Difference(("properties", name), "is removed", Risk.YES.when(not is_free))
                continue
            place = ("properties", new_name)
            if new_name != name:
                yield Difference(place, f"replaces {name}, which stays as an alias")
            for alias in _aliases(field, self._old) if self._is_converted else ():
                if new_names.get(alias) != new_name:
                    yield Difference(place, f"loses the alias {alias}", Risk.YES)
            now = self._requires(new, new_name, self._new)
            if now != self._requires(old, name, self._old):
                what = "is now required" if now else "is no longer required"
                yield Difference(place, what, self._risk(narrows=now))
            yield from _under(place, self.compare(field, news[new_name], depth + 1))
        kept = {new_names.get(name) for name in olds}
        for name in (name for name in news if name not in kept):
            if self._may_widen and self._requires(new, name, self._new):
                yield Difference(("properties", name), "is new and required", Risk.YES)
            else:
                risk = self._risk_of_new_field(old, news[name], depth)
                yield Difference(("properties", name), "is new", risk)

    def _risk_of_new_field(self, old: Schema, field: Any, depth: int) -> Risk:
        """A new field takes its name from those that `additionalProperties` used to describe."""
        if self._is_converted and not isinstance(_others(old), Mapping):
            return Risk.NO
        if _others(old) is False:  # a caller may hold a result to that, and few do
            return Risk.MAYBE.when(not self._may_widen)
        return worst_risk(self.compare(_others(old), field, depth + 1))

    def _other_fields(self, old: Schema, new: Schema, depth: int) -> Iterator[Difference]:
        before, after = _others(old), _others(new)
        if self._is_converted and depth == 0:  # undeclared parameters are dropped before a call
            before = takes_other_fields(old, self._old) and before
            after = takes_other_fields(new, self._new) and after
        if before is not after and (found := self.compare(before, after, depth + 1)):
            risk = min(worst_risk(found), Risk.MAYBE if before is False else Risk.YES)
            yield Difference((), "changes which other fields it allows", risk)

    def _requires(self, schema: Schema, name: str, root: Schema) -> bool:
        if name not in schema.get("required", ()):
            return False
        field = schema.get("properties", {}).get(name, {})
        return not (self._is_converted and "default" in outline(field, root))


_TOO_INTRICATE = Difference((), "changes, and is too intricate to compare", Risk.MAYBE)


def _filling(old: Schema, new: Schema) -> Iterator[Difference]:
    """Compares what a call gets for a parameter that it leaves out, and what is kept secret."""
    before, after = old.get("default"), new.get("default")
    if json.dumps(before, sort_keys=True) != json.dumps(after, sort_keys=True):
        is_secret = old.get("sensitive") or new.get("sensitive")
        how = "" if is_secret else f" from {show(before)} to {show(after)}"
        yield Difference((), f"changes its default{how}", Risk.MAYBE.when(before is not None))
    risks = {"remember": (Risk.YES, Risk.MAYBE), "sensitive": (Risk.MAYBE, Risk.NO)}
    for mark, (if_lost, if_gained) in risks.items():
        if old.get(mark) and not new.get(mark):
            yield Difference((), f"is no longer marked `{mark}`", if_lost)
        elif new.get(mark) and not old.get(mark):
            yield Difference((), f"is now marked `{mark}`", if_gained)


def _meaning(schema: Any, root: Schema) -> str:
    """Returns text that is equal for two schemas with the same rules, also behind each `$ref`."""
    targets, numbers = [schema], {id(schema): 0}

    def rules(part: Any) -> Any:
        if not isinstance(part, Mapping):
            return part
        kept = map_parts(dict(sorted(_rules_of(part).items())), rules)
        if "$ref" in kept:
            if id(target := resolve_ref(root, kept["$ref"])) not in numbers:
                numbers[id(target)] = len(targets)
                targets.append(target)
            kept["$ref"] = numbers[id(target)]
        return kept

    return json.dumps([rules(each) for each in targets], sort_keys=True)  # the list grows


def _rules_of(schema: Schema) -> dict[str, Any]:
    return {k: rule for k, rule in schema.items() if k not in ANNOTATIONS and k[:2] != "x-"}


def _overlaps(schema: Any, root: Schema) -> bool:
    """Whether the schema has a `oneOf` with two branches that neither a type nor a tag parts."""

    def are_apart(one: Schema, other: Schema) -> bool:
        kinds = [{"number" if t == "integer" else t for t in types_of(s)} for s in (one, other)]
        listed = [set(_options(each) or ()) for each in (one, other)]
        return any(first and second and not first & second for first, second in (kinds, listed))

    def have_other_tags(one: Schema, other: Schema) -> bool:
        first, second = one.get("properties", {}), other.get("properties", {})
        shared = first.keys() & second.keys()
        return any(are_apart(outline(first[n], root), outline(second[n], root)) for n in shared)

    unions = (part.get("oneOf", ()) for part in always_applying(schema, root))
    branches = ([outline(branch, root) for branch in union] for union in unions)
    pairs = (pair for each in branches for pair in combinations(each, 2))
    return not all(are_apart(*pair) or have_other_tags(*pair) for pair in pairs)


def _badness(found: list[Difference]) -> tuple[Risk, int, int]:
    return worst_risk(found), sum(each.risk for each in found), len(found)


def _within(inner: Schema, outer: Schema) -> bool:
    allowed = set(types_of(outer))
    allowed |= {"integer"} if "number" in allowed else set()
    return not allowed or (bool(types_of(inner)) and allowed.issuperset(types_of(inner)))


def _may_be(kind: str, *schemas: Schema) -> bool:
    return all(kind in (types_of(each) or [kind]) for each in schemas)


def _options(schema: Schema) -> list[str] | None:
    values = options_of(schema)
    return None if values is None else [json.dumps(each, ensure_ascii=False) for each in values]


def _limits(schema: Schema) -> dict[str, tuple[float, bool, float]]:
    """Returns each limit as (strictness, whether it is exclusive, the number written)."""

    def limit(name: str, sign: int, absent: float, exclusive: bool) -> tuple[float, bool, float]:
        value = schema.get(name, absent)
        return sign * value, exclusive and name in schema, value

    return {
        "minimum": max(limit("minimum", 1, -inf, False), limit("exclusiveMinimum", 1, -inf, True)),
        "maximum": max(limit("maximum", -1, inf, False), limit("exclusiveMaximum", -1, inf, True)),
        **{f"min{size}": limit(f"min{size}", 1, 0, False) for size in _SIZES},
        **{f"max{size}": limit(f"max{size}", -1, inf, False) for size in _SIZES},
    }


def _fields_of(schema: Schema) -> dict[str, Any]:
    required = dict.fromkeys(schema.get("required", ()), _others(schema))
    return required | dict(schema.get("properties", {}))


def _aliases(field: Any, root: Schema) -> Iterable[str]:
    aliases: list[str] = outline(field, root).get("aliases", [])
    return aliases


def _others(schema: Schema) -> Any:
    others = schema.get("additionalProperties", True)
    return True if others == {} else others


def _one_type_each(found: Iterable[Schema]) -> list[Schema]:
    split: list[Schema] = []
    for form in found:
        split += [{**form, "type": kind} for kind in types_of(form)] or [dict(form)]
    return split


def _show_form(form: Schema) -> str:
    """Shows an object by its fields' names, since their schemas may be long or hold a secret."""
    if fields := _fields_of(form):
        return f"an object with {', '.join(fields):.200}"
    return show({k: rule for k, rule in _rules_of(form).items() if k != "default"})


def _under(place: tuple[str, ...], found: list[Difference]) -> list[Difference]:
    return [Difference((*place, *each.place), each.what, each.risk) for each in found]
