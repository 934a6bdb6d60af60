"""Finds what to call in a skill's Python file, in each of the shapes that it may take."""

import inspect
import re
import sys
from collections.abc import Callable
from datetime import date, datetime
from enum import EnumType
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

from skillramp.core.skill.result import SkillError

F = TypeVar("F", bound=Callable[..., Any])
Entry = Callable[[dict[str, Any], "Context"], Any]

# Parameters annotated with these types arrive in JSON as text.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Path": Path,
}


class Context(dict[str, Any]):
    """The second argument of `run`. `context.scratch` and `context["scratch"]` are the same."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@overload
def skill(function: F) -> F: ...
@overload
def skill() -> Callable[[F], F]: ...
def skill(function: Any = None) -> Any:
    """Marks the one function of run.py that is the skill. It takes its parameters by name."""
    if function is None:
        return skill
    function.__skillramp__ = True
    return function


def load(file: Path) -> Entry:
    sys.path.insert(0, str(file.parent))
    # As a package, so that `from . import helper` works as well as `import helper`.
    spec = spec_from_file_location(file.stem, file, submodule_search_locations=[str(file.parent)])
    assert spec and spec.loader
    module = sys.modules[file.stem] = module_from_spec(spec)
    spec.loader.exec_module(module)
    function = _find_function(module, file.name)
    accepted = inspect.signature(function).parameters
    positional = [each for each in accepted.values() if each.kind <= each.VAR_POSITIONAL]
    if _is_marked(function) or not positional:
        return _with_keyword_arguments(function)
    if len(positional) > 1 and _wants_context(positional[1]):
        return function
    if "context" in accepted:
        return lambda params, context: function(params, context=context)
    return lambda params, context: function(params)


def _wants_context(second: inspect.Parameter) -> bool:
    """Tells `run(params, context)` from a function such as `run(params, retries=3)`."""
    optional = second.kind == second.VAR_POSITIONAL or second.default is not second.empty
    return not optional or second.name.lstrip("_") in ("context", "ctx")


def _is_marked(value: Any) -> bool:
    return inspect.getattr_static(value, "__skillramp__", False) is True


def _find_function(module: ModuleType, file: str) -> Callable[..., Any]:
    values = list({id(value): value for value in vars(module).values()}.values())
    run = getattr(module, "run", None)
    found: list[Any] = [value for value in values if _is_marked(value)]
    # `from subprocess import run` is not the skill.
    if callable(run) and _module_name(run).partition(".")[0] not in ("subprocess", "asyncio"):
        found = [run]
    if not found:
        runnable = (each for each in values if inspect.isclass(each) and hasattr(each, "run"))
        classes: list[Any] = [each for each in runnable if _is_defined_in_skill(each, module)]
        leaves = [each for each in classes if not set(each.__subclasses__()) & set(classes)]
        found = [leaves[0]().run] if len(leaves) == 1 else []
    if len(found) != 1:
        shapes = "`run(params)`, one class with a `run` method, or one `@skillramp.skill` function"
        raise SkillError(f"{file} must define {shapes}.", "INTERNAL_ERROR")
    function: Callable[..., Any] = found[0]
    return function


def _module_name(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def _is_defined_in_skill(value: Any, module: ModuleType) -> bool:
    file = getattr(sys.modules.get(_module_name(value)), "__file__", None) or ""
    return file.startswith(module.__path__[0])


def _with_keyword_arguments(function: Callable[..., Any]) -> Entry:
    accepted = inspect.signature(function).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in accepted.values())
    types = {name: _type_name(each.annotation) for name, each in accepted.items()}
    known = getattr(inspect.unwrap(function), "__globals__", {})
    enums = {name: known[of] for name, of in types.items() if isinstance(known.get(of), EnumType)}

    def call(params: dict[str, Any], context: Context) -> Any:
        arguments = {"context": context} if "context" in accepted else {}
        for name, value in params.items():
            if name in enums and value is not None:
                arguments[name] = enums[name](value)
            elif takes_any or name in accepted:
                read = _FROM_TEXT.get(types.get(name, "")) if isinstance(value, str) else None
                try:
                    arguments[name] = read(value) if read else value
                except ValueError:
                    raise SkillError(f"{name} must be in ISO 8601 form.", "INVALID_INPUT") from None
        return function(**arguments)

    return call


def _type_name(annotation: Any) -> str:
    text = annotation.__name__ if inspect.isclass(annotation) else str(annotation)
    if annotated := re.match(r"(?:typing\.)?Annotated\[([^,]+)", text):
        text = annotated[1]
    bare = text.removesuffix(" | None").rpartition("Optional[")[2]
    return "" if "[" in bare or "|" in bare else bare.strip("]").split(".")[-1]
