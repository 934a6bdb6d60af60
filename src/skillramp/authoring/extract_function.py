"""Extracts one function from a Python file, with the definitions that it depends on."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path

from skillramp import limits
from skillramp.authoring.annotations import last_name
from skillramp.errors import InvalidFile, Problem, Refused

Function = ast.FunctionDef | ast.AsyncFunctionDef

# These decorators register a function with an agent framework, so a skill does not need them.
_TOOL_DECORATORS = {"skill", "tool", "function_tool"}


@dataclass(frozen=True)
class Module:
    file: Path
    text: str
    tree: ast.Module

    def refuse(self, line: int, message: str, help: str) -> InvalidFile:
        return InvalidFile(Problem(self.file.name, line, message, help))


def read_module(file: Path) -> Module:
    if file.stat().st_size > limits.DOCUMENT_BYTES:
        raise Refused(f"{file.name} is over {limits.DOCUMENT_BYTES >> 20} MiB")
    try:
        text = decode_source(file.read_bytes())
        return Module(file, text, ast.parse(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        message = f"this is not valid Python: {getattr(error, 'msg', error)}"
        line = getattr(error, "lineno", None) or 1
        problem = Problem(file.name, line, message, "fix it, and save it as UTF-8")
        raise InvalidFile(problem) from None


def extract(module: Module, function: Function) -> str:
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
        defines = isinstance(node, Function | ast.ClassDef)
        gap = 3 if apart or defines else 2 if start > end or index == heading else 1
        code += "\n" * gap + "\n".join(own)
        end, apart = _span(node).stop, defines
    return code.lstrip("\n") + "\n"


def imports(code: str) -> Iterator[str]:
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


def defined_names(code: str) -> set[str]:
    tops = ast.parse(code).body
    return {name for node in tops for name in (*_defines(node), getattr(node, "name", ""))}


def _needed(tree: ast.Module, function: Function) -> list[ast.stmt]:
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
