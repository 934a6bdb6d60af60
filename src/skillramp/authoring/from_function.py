"""Builds a skill's files from a Python function. The function's file is parsed, never run."""

import ast
import json
import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import docstring_parser
import yaml

from skillramp.authoring.annotations import Annotations, NotJson, Schema, type_of
from skillramp.authoring.extract_function import (
    Function,
    Module,
    defined_names,
    extract,
    imports,
    read_module,
)
from skillramp.errors import Refused, SkillrampError
from skillramp.formats.coerce import types_of
from skillramp.package.worktree import read_files

_SAMPLES = {
    "date": "2025-01-31",
    "date-time": "2025-01-31T09:00:00Z",
    "string": "text",
    "integer": 1,
    "number": 1.5,
    "boolean": True,
    "array": [],
    "object": {},
}


@dataclass
class Draft:
    files: dict[str, bytes] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def from_function(cwd: Path, where: str, name: str) -> Draft:
    """Returns the files of a skill called `name`. `where` is FILE:FUNCTION."""
    file, _, function_name = where.rpartition(":")
    if not file or not function_name.isidentifier():
        raise SkillrampError(f"{where!r:.80} is not FILE:FUNCTION, such as tools.py:query_order")
    if not (cwd / file).is_file():
        raise SkillrampError(f"there is no file {cwd / file}")
    module, draft = read_module(cwd / file), Draft()
    function = _find(module, function_name)
    manifest = _manifest(module, function, name, draft)
    if dependencies := _add_code(module, function, draft):
        manifest["dependencies"] = dependencies
    params = {
        parameter: _sample(schema)
        for parameter, schema in manifest["parameters"]["properties"].items()
        if parameter in manifest["parameters"]["required"]
    }
    case = {"name": "usual", "kind": "normal", "params": params, "expect": {"status": "success"}}
    draft.files["tests/case.json"] = json.dumps([case], indent=2).encode() + b"\n"
    manifest["parameters"] = _as_fields(manifest["parameters"])
    text = yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    draft.files["skill.yaml"] = text.encode()
    return draft


def _find(module: Module, name: str) -> Function:
    functions = {node.name: node for node in module.tree.body if isinstance(node, Function)}
    if name not in functions:
        others = f"; it has {', '.join(functions):.200}" if functions else ""
        raise Refused(f"{module.file.name} has no function {name} at its top level{others}")
    if _yields(functions[name]):
        message, help = f"{name} is a generator", "return a list: a call has one result"
        raise module.refuse(functions[name].lineno, message, help)
    return functions[name]


def _yields(node: ast.AST) -> bool:
    own = (each for each in ast.iter_child_nodes(node) if not isinstance(each, Function))
    return any(isinstance(each, ast.Yield | ast.YieldFrom) or _yields(each) for each in own)


def _manifest(module: Module, function: Function, name: str, draft: Draft) -> dict[str, Any]:
    doc = docstring_parser.parse(ast.get_docstring(function) or "")
    description = _one_line((doc.description or "").partition("\n\n")[0])
    if not description:
        draft.warnings.append(f"{function.name} has no docstring: write `description` yourself")
        description = f"Use when the user asks to {re.sub('[_-]', ' ', name)}."
    described = {each.arg_name: _one_line(each.description or "") for each in doc.params}
    annotations = Annotations.of(module.tree)
    fields, required = {}, []
    for argument, default in _arguments(module, function):
        schema = fields[argument.arg] = _parameter(annotations, argument, default, draft)
        if text := described.get(argument.arg):
            schema.setdefault("description", text)
        if default is None:
            required.append(argument.arg)
    return {
        "name": name,
        "version": "0.1.0",
        "description": description,
        "tier": "L1",
        "parameters": {"type": "object", "properties": fields, "required": required},
        **_returns(annotations, function, draft),
    }


def _arguments(module: Module, function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    given = function.args
    if given.posonlyargs:
        message = f"{given.posonlyargs[0].arg} is positional only"
        raise module.refuse(function.lineno, message, "remove the `/`: parameters come by name")
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = zip(given.args + given.kwonlyargs, defaults, strict=True)
    return [(argument, default) for argument, default in pairs if not _is_runtime_context(argument)]


def _is_runtime_context(argument: ast.arg) -> bool:
    """Returns whether the runtime supplies this argument: a `context` with no JSON type."""
    kind = ast.unparse(argument.annotation) if argument.annotation else ""
    return argument.arg == "context" and not re.search(r"\b(str|list|dict|int|float|bool)\b", kind)


def _parameter(
    annotations: Annotations, argument: ast.arg, default: ast.expr | None, draft: Draft
) -> Schema:
    schema: Schema = {}
    try:
        schema = annotations.schema(argument.annotation) if argument.annotation else {}
    except NotJson:
        draft.warnings.append(
            f"JSON has no type for `{ast.unparse(argument)}`: it arrives as the caller sent it"
        )
    try:
        value = annotations.value(default) if default else None
    except NotJson:
        return schema  # Python applies this default itself.
    if value is None:
        return _not_null(schema) if default else schema
    return (schema if argument.annotation else type_of(value)) | {"default": value}


def _not_null(schema: Schema) -> Schema:
    """Removes null from the types, since `x: int | None = None` only makes x optional."""
    if not (types := [kind for kind in types_of(schema) if kind != "null"]):
        return schema
    options = {"enum": [v for v in schema["enum"] if v is not None]} if "enum" in schema else {}
    return schema | {"type": types if types[1:] else types[0]} | options


def _returns(annotations: Annotations, function: Function, draft: Draft) -> dict[str, Schema]:
    try:
        schema = annotations.schema(function.returns) if function.returns else {}
    except NotJson:
        draft.warnings.append(f"JSON has no type for what {function.name} returns: make it a dict")
        return {}
    # A plain dict may be a result envelope, whose data can have any type.
    return {} if schema in ({}, {"type": "object"}) else {"returns": schema}


def _add_code(module: Module, function: Function, draft: Draft) -> list[str]:
    """Adds run.py and the modules beside the file that it imports. Returns its PyPI packages."""
    code = extract(module, function)
    if "run" in defined_names(code) and function.name != "run":
        # In run.py, a `run` of the file's own would be taken for the skill.
        draft.files["run.py"] = f"from function import {function.name}  # noqa: F401\n".encode()
        draft.files["function.py"] = code.encode()
    else:
        draft.files["run.py"] = code.encode()
    folder, waiting, third_party = module.file.parent, set(imports(code)), set()
    while waiting:
        name = waiting.pop()
        if (folder / f"{name}.py").is_file():
            found = read_files(folder, ".", [f"{name}.py"])[0]
        elif any((folder / name).glob("*.py")):
            found = {f"{name}/{path}": raw for path, raw in read_files(folder, name)[0].items()}
        else:
            third_party.add(name)
            continue
        if "run.py" in found and module.file.name != "run.py":
            raise Refused(f"{module.file.name} imports run.py, the name of a skill's own file")
        for path in found.keys() - draft.files.keys():
            draft.files[path] = found[path]
            if path.endswith(".py"):
                waiting.update(imports(read_module(folder / path).text))
    third_party -= {Path(path).stem for path in draft.files}
    # A module's name is not its package's, and a guess could install a stranger's code.
    installed = metadata.packages_distributions() if third_party else {}
    for name in sorted(third_party - installed.keys()):
        draft.warnings.append(f"the code imports {name}: add its PyPI package to `dependencies`")
    packages = {installed[name][0] for name in third_party & installed.keys()}
    return [f"{each}>={metadata.version(each).partition('+')[0]}" for each in sorted(packages)]


def _sample(schema: Schema) -> Any:
    kind = schema.get("format") or next(iter(types_of(schema)), "string")
    return schema.get("enum", [_SAMPLES.get(kind)])[0]


def _as_fields(parameters: Schema) -> Schema:
    """Returns the parameters as a map of fields, unless one has its own `required` list."""
    fields = parameters["properties"]
    if any("required" in schema for schema in fields.values()):
        return parameters
    return {
        name: schema | ({"required": True} if name in parameters["required"] else {})
        for name, schema in fields.items()
    }


def _one_line(text: str) -> str:
    return " ".join(text.split())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
