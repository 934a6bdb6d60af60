"""Compares two versions of a skill's contract, and says whether it is safe to upgrade."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from fractions import Fraction
from math import inf
from typing import Any

from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.skill.agent_access import agent_access
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.schema import resolve_ref

_MAX_LISTED = 100
# Changes to these keys are shown to the reviewer, although they make no call invalid.
_REPORTED_KEYS = (
    *("type", "tier", "status", "owner", "teams", "permission", "access", "dependencies"),
    *("requires", "fallback", "timeout_ms", "idempotent", "read_only", "rate_limit"),
)
# Two values of these keywords cannot be compared, so only removing one is known to be safe.
_OPAQUE = (
    *("pattern", "format", "uniqueItems", "allOf", "not", "if", "then", "else", "contains"),
    *("prefixItems", "patternProperties", "propertyNames", "dependentRequired"),
)
_INDIRECT = {"$ref", "anyOf", "oneOf"}
_SIZES = ("Length", "Items", "Properties")
_FILE_ACCESS = (None, "read", "write")


@dataclass(frozen=True)
class Difference:
    place: tuple[str, ...]  # in the manifest: ("parameters", "properties", "order_id")
    what: str  # "is removed"
    breaking: bool = False

    def __str__(self) -> str:
        parts = iter(self.place[1:])
        path = "".join(f".{next(parts)}" if part == "properties" else "[]" for part in parts)
        return f"{self.place[0]}{path} {self.what}"


def differences(old: Manifest, new: Manifest) -> list[Difference]:
    """Returns the differences between two manifests, with the breaking ones first."""
    found = _under(
        ("parameters",), _SchemaComparison(old.parameters, new.parameters, sent=True).compare()
    )
    if old.returns is None and new.returns is not None:
        found.append(Difference(("returns",), "is now declared"))
    else:
        results = _SchemaComparison(old.returns or {}, new.returns or {}, sent=False)
        found += _under(("returns",), results.compare())
    for term in _REPORTED_KEYS:
        if (before := getattr(old, term)) != (after := getattr(new, term)):
            what = f"changes from {_show(before)} to {_show(after)}"
            found.append(Difference((term,), what, _shuts_out_callers(term, old, new)))
    return sorted(found, key=lambda difference: not difference.breaking)


def upgrade_verdict(
    before: Package, after: Package, *, yanked: bool = False, rolled_back: bool = False
) -> Reason:
    """Says whether an upgrade is safe. It names keys but no values, which may be hidden skills."""
    old, new = before.manifest, after.manifest
    breaking = dict.fromkeys(each.place[0] for each in differences(old, new) if each.breaking)
    access = list(_more_access(old, new))
    executes = sorted({each.kind for each in {*agent_access(after)} - {*agent_access(before)}})
    causes = [
        (yanked, reason("upgrade_yanked", new=new.version)),
        (rolled_back, reason("upgrade_rolled_back", new=new.version)),
        (new.status == "disabled", reason("upgrade_disabled", new=new.version)),
        (breaking, reason("upgrade_breaks", keys=", ".join(breaking), old=old.version)),
        (access, reason("upgrade_more_access", new=new.version, kinds=", ".join(access))),
        (executes, reason("upgrade_executes", new=new.version, kinds=", ".join(executes))),
    ]
    if found := [cause for applies, cause in causes if applies]:
        return reason("upgrade_unsafe", why=joined(*found))
    return reason("upgrade_safe", old=old.version, new=new.version)


def _more_access(old: Manifest, new: Manifest) -> Iterator[str]:
    was_online, is_online = (each.access.network or each.type == "service" for each in (old, new))
    if is_online and not was_online:
        yield "network"
    if _FILE_ACCESS.index(new.access.files) > _FILE_ACCESS.index(old.access.files):
        yield "files"
    if set(new.access.env) - set(old.access.env):
        yield "env"


def _shuts_out_callers(term: str, old: Manifest, new: Manifest) -> bool:
    """Returns whether the change to this key refuses a caller whose call used to succeed."""
    lost_teams = {old.owner, *old.teams} - {new.owner, *new.teams, None}
    match term:
        case "permission":
            return new.permission is not None
        case "requires":
            return not set(map(key, new.requires)) <= set(map(key, old.requires))
        case "tier":
            return new.tier < old.tier
        case "owner":
            return old.tier == new.tier == "L2" and old.owner in lost_teams
        case "teams":
            return old.tier == new.tier == "L2" and not lost_teams.isdisjoint(old.teams)
    return False


class _SchemaComparison:
    """Compares two schemas. Parameters (`sent`) may only widen, and results may only narrow."""

    def __init__(self, old: Schema, new: Schema, *, sent: bool) -> None:
        self._old, self._new, self._sent = old, new, sent
        self._known: dict[str, list[Difference]] = {}

    def compare(self) -> list[Difference]:
        return self._compare(self._old, self._new, 0)

    def _compare(self, old: Any, new: Any, depth: int) -> list[Difference]:
        # Caching each pair stops the recursion in a schema that refers to itself.
        pair = json.dumps([old, new])
        if pair not in self._known and depth < limits.DOCUMENT_DEPTH:
            self._known[pair] = []
            olds, news = _choices(old, self._old), _choices(new, self._new)
            found = sorted(self._between(olds, news, depth + 1), key=lambda d: not d.breaking)
            self._known[pair] = found[:_MAX_LISTED]
        return self._known.get(pair, [])

    def _between(self, olds: list[Schema], news: list[Schema], depth: int) -> Iterator[Difference]:
        if len(olds) == len(news) == 1 and _INDIRECT & {*olds[0], *news[0]}:
            yield from self._compare(olds[0], news[0], depth)
            return
        if len(olds) == len(news) == 1:
            yield from _values(olds[0], news[0], self._sent)
            yield from self._fields(olds[0], news[0], depth)
            items = olds[0].get("items", {}), news[0].get("items", {})
            yield from _under(("items",), self._compare(*items, depth) if any(items) else [])
            return
        for form in _one_type_each(olds if self._sent else news):
            pairs = [(form, new) for new in news] if self._sent else [(old, form) for old in olds]
            if all(any(d.breaking for d in self._compare(*pair, depth)) for pair in pairs):
                verb = "no longer takes" if self._sent else "may now be"
                yield Difference((), f"{verb} {_show(form)}", True)

    def _fields(self, old: Schema, new: Schema, depth: int) -> Iterator[Difference]:
        olds, news = _fields_of(old), _fields_of(new)
        new_names = {name: name for name in news}
        if self._sent:
            new_names = {
                a: name for name in news for a in news[name].get("aliases", ())
            } | new_names
        for name, field in olds.items():
            if (new_name := new_names.get(name)) is None:
                yield Difference(("properties", name), "is removed", True)
                continue
            place = ("properties", new_name)
            if new_name != name:
                yield Difference(place, f"replaces {name}, which stays as an alias")
            for alias in field.get("aliases", ()) if self._sent else ():
                if new_names.get(alias) != new_name:
                    yield Difference(place, f"loses the alias {alias}", True)
            if (now := self._requires(new, new_name)) != self._requires(old, name):
                what = "is now required" if now else "is no longer required"
                yield Difference(place, what, now == self._sent)
            yield from _under(place, self._compare(field, news[new_name], depth))
        for name in (name for name in news if name not in map(new_names.get, olds)):
            needed = self._sent and self._requires(new, name)
            yield Difference(("properties", name), f"is new{' and required' * needed}", needed)
        others = old.get("additionalProperties", True), new.get("additionalProperties", True)
        # Undeclared parameters are dropped before a call, so only inner objects can refuse them.
        if others[0] != others[1] and (depth > 1 or not self._sent):
            breaks = any(found.breaking for found in self._compare(*others, depth))
            yield Difference((), "changes which other fields it allows", breaks and self._sent)

    def _requires(self, schema: Schema, name: str) -> bool:
        filled = self._sent and "default" in _fields_of(schema)[name]
        return name in schema.get("required", ()) and not filled


def _values(old: Schema, new: Schema, sent: bool) -> Iterator[Difference]:
    if set(types_of(old)) != set(types_of(new)):
        before, after = (" or ".join(types_of(each)) or "any type" for each in (old, new))
        fits = _within(old, new) if sent else _within(new, old)
        yield Difference((), f"changes from {before} to {after}", not fits)
    was, now = _options(old), _options(new)
    if was is None and now is not None:
        yield Difference((), f"is now limited to {', '.join(now)}", sent)
    elif was is not None and now is None:
        yield Difference((), "is no longer limited to a list of values")
    elif was is not None and now is not None:
        if lost := [option for option in was if option not in now]:
            yield Difference((), f"loses {', '.join(lost)}", sent)
        if gained := [option for option in now if option not in was]:
            yield Difference((), f"gains {', '.join(gained)}")
    old_limits, new_limits = _limits(old), _limits(new)
    for name, limit in new_limits.items():
        if limit != old_limits[name]:
            tighter = limit > old_limits[name]
            what = f"has a {'tighter' if tighter else 'looser'} {name}"
            yield Difference((), what + f", {limit[2]}" * tighter, sent and tighter)
    for name in (*_OPAQUE, "multipleOf", "default"):
        if old.get(name) != new.get(name):
            what = f"changes its {name} from {_show(old.get(name))} to {_show(new.get(name))}"
            yield Difference((), what, sent and _tightens(name, old.get(name), new.get(name)))


def _tightens(name: str, old: Any, new: Any) -> bool:
    if name == "multipleOf" and old and new:
        return Fraction(str(old)) % Fraction(str(new)) != 0
    return name != "default" and new is not None and new is not False


def _within(inner: Schema, outer: Schema) -> bool:
    allowed = set(types_of(outer))
    allowed |= {"integer"} if "number" in allowed else set()
    return not allowed or (bool(types_of(inner)) and allowed.issuperset(types_of(inner)))


def _options(schema: Schema) -> list[str] | None:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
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


def _fields_of(schema: Schema) -> dict[str, Schema]:
    return {name: {} for name in schema.get("required", ())} | dict(schema.get("properties", {}))


def _choices(schema: Any, root: Schema) -> list[Schema]:
    """Returns the alternative schemas that a value may match, following any `$ref`."""
    if not isinstance(schema, Mapping):
        return [{}] if schema else []
    rest = {name: schema[name] for name in schema if name not in _INDIRECT}
    if "$ref" in schema:
        forms = [resolve_ref(root, schema["$ref"])]
    else:
        forms = schema.get("anyOf") or schema.get("oneOf") or [{}]
    return [{**form, **rest} if isinstance(form, Mapping) else rest for form in forms]


def _one_type_each(forms: list[Schema]) -> Iterator[Schema]:
    for form in forms:
        yield from [{**form, "type": each} for each in types_of(form)] or [{**form}]


def _under(place: tuple[str, ...], found: list[Difference]) -> list[Difference]:
    return [Difference((*place, *each.place), each.what, each.breaking) for each in found]


def _show(value: Any) -> str:
    if is_dataclass(value) and not isinstance(value, type):
        value = {name: item for name, item in asdict(value).items() if item} or None
    return "none" if value in (None, ()) else json.dumps(value, ensure_ascii=False)[:200]
