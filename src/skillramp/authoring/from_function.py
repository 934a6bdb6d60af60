"""Builds a skill's files from a Python function. The function's file is parsed, never run."""

import ast
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path
from typing import Any

import docstring_parser
import yaml

from skillramp.authoring.annotations import Annotations, DraftSchema, NotJson, last_name, type_of
from skillramp.core import limits
from skillramp.core.errors import InvalidFile, Problem, Refused, SkillrampError
from skillramp.core.formats.coerce import types_of
from skillramp.core.skill.worktree import read_files

_Function = ast.FunctionDef | ast.AsyncFunctionDef

# These decorators register a function with an agent framework, so a skill does not need them.
_TOOL_DECORATORS = {"skill", "tool", "function_tool"}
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


@dataclass(frozen=True)
class _Module:
    file: Path
    text: str
    tree: ast.Module

    def refuse(self, line: int, message: str, help: str) -> InvalidFile:
        return InvalidFile(Problem(self.file.name, line, message, help))


def from_function(cwd: Path, where: str, name: str) -> Draft:
    """Returns the files of a skill called `name`. `where` is FILE:FUNCTION."""
    file, _, function_name = where.rpartition(":")
    if not file or not function_name.isidentifier():
        raise SkillrampError(f"{where!r:.80} is not FILE:FUNCTION, such as tools.py:query_order")
    if not (cwd / file).is_file():
        raise SkillrampError(f"there is no file {cwd / file}")
    module, draft = _read_module(cwd / file), Draft()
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


def _read_module(file: Path) -> _Module:
    if file.stat().st_size > limits.DOCUMENT_BYTES:
        raise Refused(f"{file.name} is over {limits.DOCUMENT_BYTES >> 20} MiB")
    try:
        text = decode_source(file.read_bytes())
        return _Module(file, text, ast.parse(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        message = f"this is not valid Python: {getattr(error, 'msg', error)}"
        line = getattr(error, "lineno", None) or 1
        problem = Problem(file.name, line, message, "fix it, and save it as UTF-8")
        raise InvalidFile(problem) from None


def _find(module: _Module, name: str) -> _Function:
    functions = {node.name: node for node in module.tree.body if isinstance(node, _Function)}
    if name not in functions:
        others = f"; it has {', '.join(functions):.200}" if functions else ""
        raise Refused(f"{module.file.name} has no function {name} at its top level{others}")
    if _yields(functions[name]):
        message, help = f"{name} is a generator", "return a list: a call has one result"
        raise module.refuse(functions[name].lineno, message, help)
    return functions[name]


def _yields(node: ast.AST) -> bool:
    own = (each for each in ast.iter_child_nodes(node) if not isinstance(each, _Function))
    return any(isinstance(each, ast.Yield | ast.YieldFrom) or _yields(each) for each in own)


def _manifest(module: _Module, function: _Function, name: str, draft: Draft) -> dict[str, Any]:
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


def _arguments(module: _Module, function: _Function) -> list[tuple[ast.arg, ast.expr | None]]:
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
) -> DraftSchema:
    schema: DraftSchema = {}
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


def _not_null(schema: DraftSchema) -> DraftSchema:
    """Removes null from the types, since `x: int | None = None` only makes x optional."""
    if not (types := [kind for kind in types_of(schema) if kind != "null"]):
        return schema
    options = {"enum": [v for v in schema["enum"] if v is not None]} if "enum" in schema else {}
    return schema | {"type": types if types[1:] else types[0]} | options


def _returns(annotations: Annotations, function: _Function, draft: Draft) -> dict[str, DraftSchema]:
    try:
        schema = annotations.schema(function.returns) if function.returns else {}
    except NotJson:
        draft.warnings.append(f"JSON has no type for what {function.name} returns: make it a dict")
        return {}
    # A plain dict may be a result envelope, whose data can have any type.
    return {} if schema in ({}, {"type": "object"}) else {"returns": schema}


def _add_code(module: _Module, function: _Function, draft: Draft) -> list[str]:
    """Adds run.py and the modules beside the file that it imports. Returns its PyPI packages."""
    code = _extract_code(module, function)
    if "run" in _defined_names(code) and function.name != "run":
        # In run.py, a `run` of the file's own would be taken for the skill.
        draft.files["run.py"] = f"from function import {function.name}  # noqa: F401\n".encode()
        draft.files["function.py"] = code.encode()
    else:
        draft.files["run.py"] = code.encode()
    folder, waiting, third_party = module.file.parent, set(_imported_modules(code)), set()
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
                waiting.update(_imported_modules(_read_module(folder / path).text))
    third_party -= {Path(path).stem for path in draft.files}
    # A module's name is not its package's, and a guess could install a stranger's code.
    installed = metadata.packages_distributions() if third_party else {}
    for name in sorted(third_party - installed.keys()):
        draft.warnings.append(f"the code imports {name}: add its PyPI package to `dependencies`")
    packages = {installed[name][0] for name in third_party & installed.keys()}
    return [f"{each}>={metadata.version(each).partition('+')[0]}" for each in sorted(packages)]


def _sample(schema: DraftSchema) -> Any:
    kind = schema.get("format") or next(iter(types_of(schema)), "string")
    return schema.get("enum", [_SAMPLES.get(kind)])[0]


def _as_fields(parameters: DraftSchema) -> DraftSchema:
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


def _extract_code(module: _Module, function: _Function) -> str:
    """Returns the module's code without what `function` does not use, and marks the skill."""
    lines = module.text.split("\n")
    kept = _needed(module.tree, function)
    heading = len(list(takewhile(_is_docstring_or_import, kept)))
    code, end, apart = "", 0, False
    for index, node in enumerate(kept):
        start = first = min([node.lineno, *(each.lineno for each in _decorators(node))]) - 1
        while start > end and lines[start - 1].startswith("#"):
            start -= 1
        dropped = {n for each in _decorators(node) if _is_tool_decorator(each) for n in _span(each)}
        own = [lines[n] for n in range(max(start, end), _span(node).stop) if n not in dropped]
        if node is function:
            own.insert(first - start, "@skillramp.skill")
        if index == heading:
            code += "\n\nimport skillramp"
        defines = isinstance(node, _Function | ast.ClassDef)
        gap = 3 if apart or defines else 2 if start > end or index == heading else 1
        code += "\n" * gap + "\n".join(own)
        end, apart = _span(node).stop, defines
    return code.lstrip("\n") + "\n"


def _imported_modules(code: str) -> Iterator[str]:
    """Yields the top-level name of each imported module that is not in the standard library."""
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.ImportFrom(str(module)):
                names = [module]
            case ast.Import(aliases) | ast.ImportFrom(None, aliases):
                names = [alias.name for alias in aliases]
            case _:
                continue
        tops = (name.partition(".")[0] for name in names)
        yield from (top for top in tops if top not in {*sys.stdlib_module_names, "skillramp"})


def _defined_names(code: str) -> set[str]:
    tops = ast.parse(code).body
    return {name for node in tops for name in (*_defines(node), getattr(node, "name", ""))}


def _needed(tree: ast.Module, function: _Function) -> list[ast.stmt]:
    """Returns the statements to keep: all but the definitions of names that nothing uses."""
    body = [node for node in tree.body if not _is_main_guard(node)]
    definers = defaultdict(list)
    for node in body:
        for name in _defines(node):
            definers[name].append(node)
    waiting = [node for node in body if node is function or not _defines(node)]
    kept = set(waiting)
    while waiting:
        for name in _uses(waiting.pop()):
            waiting += (node for node in definers[name] if node not in kept)
            kept.update(definers.pop(name))
    return [node for node in body if node in kept]


def _defines(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            # A decorator may add it to a registry that the skill reads.
            return [name] if all(map(_is_tool_decorator, _decorators(node))) else []
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.ImportFrom("__future__") | ast.ImportFrom(names=[ast.alias("*")]):
            return []
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            return [(alias.asname or alias.name).partition(".")[0] for alias in aliases]
    return []


def _uses(node: ast.AST) -> Iterator[str]:
    dropped = [each for each in _decorators(node) if _is_tool_decorator(each)]
    for child in (each for each in ast.iter_child_nodes(node) if each not in dropped):
        for part in ast.walk(child):
            match part:
                case ast.Name(name):
                    yield name
                case ast.arg(annotation=ast.Constant(str(quoted))):
                    yield from re.findall(r"\w+", quoted)


def _decorators(node: ast.AST) -> list[ast.expr]:
    return getattr(node, "decorator_list", [])


def _is_tool_decorator(decorator: ast.expr) -> bool:
    return last_name(decorator) in _TOOL_DECORATORS


def _span(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno - 1, node.end_lineno or node.lineno)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_docstring_or_import(node: ast.stmt) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Import | ast.ImportFrom)
