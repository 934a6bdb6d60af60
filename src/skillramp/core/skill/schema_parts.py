"""Sees through `$ref`, `allOf` and unions, to what a schema says about one value.

Every function takes `root`, the whole schema that a `$ref` points into. Each looks one level deep,
so a schema that refers to itself is no danger: a field's schema is returned as it was written.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT202012

from skillramp.core.formats.coerce import Schema, types_of

ONE_SCHEMA = (
    *("items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"),
    *("propertyNames", "contains", "not", "if", "then", "else", "contentSchema"),
)
SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
DEFINITIONS = ("$defs", "definitions")
SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", *DEFINITIONS)
UNIONS = ("anyOf", "oneOf")
# These describe a value, and change neither which values fit nor what the skill gets.
ANNOTATIONS = frozenset(
    {"title", "description", "example", "examples", "err_prompt", "$comment", "$anchor"}
    | {"deprecated", "readOnly", "writeOnly", "discriminator", *DEFINITIONS}
    | {"contentMediaType", "contentEncoding", "contentSchema"}
)

_NOTHING: Schema = {"not": {}}
# Each of these has its meaning only beside the others.
_GROUPS = (("if", "then", "else"), ("contains", "minContains", "maxContains"))
_MARKS = ("sensitive", "remember")
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_MAX_FORMS = 1000


def resolve_ref(root: Any, ref: str) -> Any:
    name = ref.removeprefix("#/$defs/")
    if name != ref and name.isidentifier() and name in root.get("$defs", ()):
        return root["$defs"][name]  # the usual kind, and the library takes 50 times as long
    return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(ref).contents


def map_parts(schema: Schema, change: Callable[[Any], Any]) -> dict[str, Any]:
    """Returns a copy in which `change` has replaced each schema directly inside this one."""
    changed = dict(schema)
    for keyword, rule in schema.items():
        if keyword in ONE_SCHEMA:
            changed[keyword] = change(rule)
        elif keyword in SCHEMA_LISTS:
            changed[keyword] = [change(each) for each in rule]
        elif keyword in SCHEMA_MAPS:
            changed[keyword] = {name: change(each) for name, each in rule.items()}
    return changed


def inner_parts(schema: Schema) -> list[Any]:
    """Returns each schema directly inside this one."""
    found: list[Any] = []
    map_parts(schema, found.append)
    return found


def same_value_schemas(schema: Schema, root: Schema) -> Iterator[Any]:
    """Yields the other schemas that apply to the value that `schema` describes."""
    if "$ref" in schema:
        yield resolve_ref(root, schema["$ref"])
    for keyword in (*UNIONS, "allOf"):
        yield from schema.get(keyword, ())
    yield from (schema[keyword] for keyword in ("not", "if", "then", "else") if keyword in schema)
    yield from schema.get("dependentSchemas", {}).values()


def reachable(schemas: Iterable[Any], others: Callable[[Schema], Iterable[Any]]) -> list[Schema]:
    """Returns the schemas and all that `others` leads to from them, each once and in order."""
    found: dict[int, Schema] = {}
    todo = list(schemas)[::-1]
    while todo:
        part = todo.pop()
        part = _NOTHING if part is False else part
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            todo += list(others(part))[::-1]
    return list(found.values())


def always_applying(schema: Any, root: Schema) -> list[Schema]:
    """Returns the schema, and those that its value must fit as well."""

    def others(part: Schema) -> list[Any]:
        target = [resolve_ref(root, part["$ref"])] if "$ref" in part else []
        return [*target, *part.get("allOf", ())]

    return reachable([schema], others)


def maybe_applying(schema: Any, root: Schema, *, without: tuple[str, ...]) -> list[Schema]:
    """Also returns the schemas that apply to only some values, apart from those under `without`."""
    return reachable([schema], lambda part: same_value_schemas(_except(part, without), root))


def takes_other_fields(schema: Any, root: Schema) -> bool:
    """Whether an object's schema says that it takes fields which it does not name."""
    keywords = ("additionalProperties", "unevaluatedProperties", "patternProperties")
    return any(
        part.get(keyword, False) is not False
        for part in maybe_applying(schema, root, without=("not", "if"))
        for keyword in (*keywords, "propertyNames", "enum", "const")
    )


def holds_secret(schema: Any, root: Schema | None = None) -> bool:
    """Whether anything in a schema is `sensitive`. Give `root` if it is not the whole schema."""

    def inner(part: Schema) -> list[Any]:
        target = [resolve_ref(root, part["$ref"])] if root and "$ref" in part else []
        return [*target, *inner_parts(part)]

    return any(part.get("sensitive") is True for part in reachable([schema], inner))


def secret_fields(schema: Schema) -> set[str]:
    """Returns the names of an object's fields that are `sensitive`, or hold something that is."""
    parts = maybe_applying(schema, schema, without=())
    is_all_secret = any(part.get("sensitive") is True for part in parts)
    return {
        name
        for part in parts
        for name, field in part.get("properties", {}).items()
        if is_all_secret or holds_secret(field, schema)
    }


def merged(schema: Any, root: Schema) -> dict[str, Any]:
    """Returns the schema with its `$ref` and `allOf` filled in.

    Only rules that cannot be joined into one, such as two patterns, are left in an `allOf`.
    """
    return _join(always_applying(schema, root))


def forms(schema: Any, root: Schema) -> list[dict[str, Any]]:
    """Returns a merged schema for each way through the unions, unless there are too many."""
    found = []
    todo: list[tuple[list[Any], set[int]]] = [([schema], set())]
    for _ in range(_MAX_FORMS):
        chosen, decided = todo.pop()
        parts = always_applying({"allOf": chosen}, root)
        unions = (part[keyword] for part in parts for keyword in UNIONS if keyword in part)
        if union := next((each for each in unions if id(each) not in decided), None):
            todo += [([*chosen, branch], decided | {id(union)}) for branch in reversed(union)]
        elif (form := _join([_except(part, UNIONS) for part in parts])).get("not") != {}:
            found.append(form)
        if not todo:
            return found
    return [merged(schema, root)]


def outline(schema: Any, root: Schema) -> dict[str, Any]:
    """Returns one schema without unions, to show or to look things up in. Never validate with it.

    It has every type and field that any form has, and requires what all of them require.
    """
    parts = maybe_applying(schema, root, without=("not",))
    whole = merged(schema, root)
    if whole.keys() & set(UNIONS):
        whole = _except(whole, UNIONS) | _in_common(forms(schema, root))
    fields = dict(whole.get("properties", {}))
    declaring = maybe_applying(schema, root, without=("not", "if"))
    for name in dict.fromkeys(name for part in parts for name in _names_in(part)):
        if not fields.get(name):
            options = _distinct(part.get("properties", {}).get(name) for part in declaring)
            fields[name] = {"anyOf": options} if options[1:] else next(iter(options), {})
    return whole | {"properties": fields} if fields else whole


def fields_of(schema: Any, root: Schema | None = None) -> dict[str, dict[str, Any]]:
    """Returns the outline of each field that an object's schema names, in any of its forms."""
    root = root or schema
    fields = outline(schema, root).get("properties", {})
    return {name: outline(field, root) for name, field in fields.items()}


def options_of(schema: Schema) -> list[Any] | None:
    """Returns the only values that a schema allows, if it lists them."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _names_in(part: Schema) -> Iterator[str]:
    for keyword in ("properties", "required", "dependentSchemas"):
        yield from part.get(keyword, ())
    for name, needed in part.get("dependentRequired", {}).items():
        yield from (name, *needed)


def _in_common(found: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns what holds for all of these forms. One that is only `null` adds only its type."""
    values = [form for form in found if types_of(form) != ["null"]] or found
    common = _except(values[0], UNIONS) if len(values) == 1 else {}
    common.pop("type", None)
    if found and all(map(types_of, found)):
        types = _distinct(kind for form in found for kind in types_of(form))
        common["type"] = types if types[1:] else types[0]
    if len(values) < 2:
        return common
    if all(listed := [options_of(form) or [] for form in values]):
        common["enum"] = [each for options in listed for each in options]
    for keyword in ("description", "err_prompt", "example", *_MARKS):
        if given := [form[keyword] for form in values if form.get(keyword)]:
            common[keyword] = given[0]
    if aliases := _distinct(name for form in values for name in form.get("aliases", ())):
        common["aliases"] = aliases
    if items := _distinct(form.get("items") for form in values):
        common["items"] = {"anyOf": items}
    if objects := [form for form in values if "object" in (types_of(form) or ["object"])]:
        needed = [form.get("required", ()) for form in objects]
        common["required"] = [name for name in needed[0] if all(name in each for each in needed)]
    return common


def _join(parts: list[Schema]) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    left: list[Schema] = []
    for part in parts:
        rules = _except(part, ("$ref", "allOf"))
        for group in _GROUPS:
            if rules.keys() & set(group) and joined.keys() & set(group):
                left.append({name: rules.pop(name) for name in group if name in rules})
        for keyword, rule in rules.items():
            first = joined.setdefault(keyword, rule)
            if first is not rule and (both := _both(keyword, first, rule)) is not None:
                joined[keyword] = both
            elif repr(first) != repr(rule):
                left.append({keyword: rule})
    if parts[1:]:
        for keyword in joined.keys() & {"items", "additionalProperties"}:
            rules_given = [part.get(keyword) for part in parts]
            joined[keyword] = False not in rules_given and _all_of(rules_given)
        if "properties" in joined:
            joined["properties"] = {
                name: _all_of(_rule_for(name, part) for part in parts)
                for name in joined["properties"]
            }
    if joined.get("type") == [] or _NOTHING in left:
        return dict(_NOTHING)
    return joined | {"allOf": left} if left else joined


def _both(keyword: str, first: Any, second: Any) -> Any:
    """Returns one rule that stands for two under the same keyword, or None if there is none."""
    if keyword in ("required", "aliases"):
        return _distinct([*first, *second])
    if keyword == "type":
        one, other = (types_of({"type": each}) for each in (first, second))
        types = [kind for kind in _distinct([*one, *other]) if _allows(one, kind)]
        types = [kind for kind in types if _allows(other, kind)]
        return types[0] if len(types) == 1 else types
    if keyword == "properties":
        return {**first, **second}
    if keyword in _UPPER:
        return min(first, second)
    if keyword in (*_LOWER, *_MARKS, "uniqueItems"):
        return max(first, second)
    is_settled = keyword in ("default", "items", "additionalProperties", *ANNOTATIONS)
    return first if is_settled or keyword.startswith("x-") else None


def _allows(types: list[str], kind: str) -> bool:
    return kind in types or (kind == "integer" and "number" in types)


def _rule_for(name: str, part: Schema) -> Any:
    others = None if "patternProperties" in part else part.get("additionalProperties")
    return part.get("properties", {}).get(name, others)


def _all_of(schemas: Iterable[Any]) -> Any:
    given = [each for each in schemas if each is not None]
    if any(each is False for each in given):
        return _NOTHING
    rules = _distinct(each for each in given if each is not True)
    return {"allOf": rules} if rules[1:] else next(iter(rules), {})


def _distinct(values: Iterable[Any]) -> list[Any]:
    """Returns each value once, apart from None and `{}`, which say nothing."""
    return list({repr(each): each for each in values if each not in (None, {})}.values())


def _except(schema: Schema, keywords: tuple[str, ...]) -> dict[str, Any]:
    return {keyword: rule for keyword, rule in schema.items() if keyword not in keywords}
