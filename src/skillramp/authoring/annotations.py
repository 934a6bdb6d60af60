"""Converts Python annotations to JSON Schema. It reads the syntax tree and imports nothing."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

DraftSchema = dict[str, Any]

_SIMPLE: dict[str, DraftSchema] = {
    "str": {"type": "string"},
    "path": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "dict": {"type": "object"},
    "mapping": {"type": "object"},
    "any": {},
    "object": {},
}
_LISTS = {"list", "sequence", "iterable", "collection", "tuple", "set", "frozenset"}
_FIELD_KEYWORDS = {
    "description": "description",
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "pattern": "pattern",
}


class NotJson(Exception):
    """JSON has no such type or value."""


def last_name(node: ast.expr) -> str:
    """Returns the last name: `Optional` for `typing.Optional[int]`, `tool` for `app.tool()`."""
    match node:
        case ast.Subscript(inner) | ast.Call(inner):
            return last_name(inner)
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return ""


def type_of(value: Any) -> DraftSchema:
    if value is None:
        return {"type": "null"}
    return {"type": "array"} if isinstance(value, list) else dict(_SIMPLE[type(value).__name__])


class Annotations:
    """Reads the annotations and constants of one module."""

    def __init__(self, names: Mapping[str, ast.expr | ast.ClassDef]) -> None:
        self._names = names

    @classmethod
    def of(cls, module: ast.Module) -> "Annotations":
        names: dict[str, ast.expr | ast.ClassDef] = {}
        for node in module.body:
            match node:
                case ast.ClassDef(name):
                    names[name] = node
                case ast.Assign([ast.Name(name)], value):
                    names[name] = value
                case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    names[name] = value
        return cls(names)

    def value(self, node: ast.expr) -> Any:
        """Evaluates a literal, a constant of the module, or a member of one of its enums."""
        match node:
            case ast.Name(name) if isinstance(constant := self._names.get(name), ast.expr):
                return self._without(name).value(constant)
            case ast.Attribute(ast.Name(name), member) if member in self._enum_members(name):
                return self._without(name).value(self._enum_members(name)[member])
        try:
            return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
        except (ValueError, TypeError):
            raise NotJson from None

    def schema(self, node: ast.expr) -> DraftSchema:
        match node:
            case ast.Constant(None):
                return type_of(None)
            case ast.Constant(str(quoted)):
                with suppress(SyntaxError):
                    return self.schema(ast.parse(quoted, mode="eval").body)
            case ast.BinOp(left, ast.BitOr(), right):
                return _union([self.schema(left), self.schema(right)])
            case ast.Subscript(generic, ast.Tuple(arguments)):
                return self._generic(last_name(generic).lower(), arguments)
            case ast.Subscript(generic, argument):
                return self._generic(last_name(generic).lower(), [argument])
            case ast.Name(name) if name in self._names:
                return self._named_type(name)
            case ast.Name() | ast.Attribute():
                return self._generic(last_name(node).lower(), [])
        raise NotJson

    def _generic(self, name: str, arguments: list[ast.expr]) -> DraftSchema:
        match name, arguments:
            case "optional", [inner]:
                return _union([self.schema(inner), type_of(None)])
            case "union", [_, *_]:
                return _union([self.schema(each) for each in arguments])
            case "literal", [_, *_]:
                return _enum([self.value(each) for each in arguments])
            case "annotated", [inner, *notes]:
                return self.schema(inner) | self._annotated_keywords(notes)
            case (("required" | "notrequired"), [inner]):
                return self.schema(inner)
            case _, [item] | [item, ast.Constant(_)] if name in _LISTS:
                return {"type": "array", "items": self.schema(item)}
        if name in _LISTS:
            return {"type": "array"}
        if name in _SIMPLE:
            return dict(_SIMPLE[name])
        raise NotJson

    def _annotated_keywords(self, notes: list[ast.expr]) -> DraftSchema:
        """Returns the keywords that `Annotated` adds, from a string or a pydantic `Field`."""
        schema: DraftSchema = {}
        for note in notes:
            match note:
                case ast.Constant(str(text)):
                    schema["description"] = text
                case ast.Call(keywords=keywords):
                    known = (each for each in keywords if each.arg in _FIELD_KEYWORDS)
                    schema |= {_FIELD_KEYWORDS[str(k.arg)]: self.value(k.value) for k in known}
        return schema

    def _named_type(self, name: str) -> DraftSchema:
        found, others = self._names[name], self._without(name)
        if isinstance(found, ast.expr):
            return others.schema(found)
        if members := self._enum_members(name):
            return _enum([others.value(each) for each in members.values()])
        if "TypedDict" not in map(last_name, found.bases):
            raise NotJson
        fields = {
            last_name(node.target): node.annotation
            for node in found.body
            if isinstance(node, ast.AnnAssign)
        }
        total = all(others.value(each.value) for each in found.keywords if each.arg == "total")
        return {
            "type": "object",
            "properties": {field: others.schema(each) for field, each in fields.items()},
            "required": [
                field
                for field, each in fields.items()
                if last_name(each) == "Required" or (total and last_name(each) != "NotRequired")
            ],
        }

    def _enum_members(self, name: str) -> dict[str, ast.expr]:
        match self._names.get(name):
            case ast.ClassDef(bases=[*_, base], body=body) if last_name(base).endswith("Enum"):
                return {last_name(n.targets[0]): n.value for n in body if isinstance(n, ast.Assign)}
        return {}

    def _without(self, name: str) -> "Annotations":
        """Returns a copy that lacks `name`, so that a recursive definition terminates."""
        return Annotations({each: node for each, node in self._names.items() if each != name})


def _enum(values: list[Any]) -> DraftSchema:
    return _union([type_of(value) for value in values]) | {"enum": values}


def _union(schemas: list[DraftSchema]) -> DraftSchema:
    if {} in schemas:
        return {}
    detailed = [each for each in schemas if each.get("type") != "null"]
    if not all("type" in each for each in schemas) or (
        len(detailed) > 1 and any(len(each) > 1 for each in detailed)
    ):
        return {"anyOf": schemas}
    kinds = (each["type"] if isinstance(each["type"], list) else [each["type"]] for each in schemas)
    types = list(dict.fromkeys(kind for each in kinds for kind in each))
    merged = (detailed or schemas)[0] | {"type": types if types[1:] else types[0]}
    if "enum" in merged and "null" in types and None not in merged["enum"]:
        merged["enum"] = [*merged["enum"], None]
    return merged
