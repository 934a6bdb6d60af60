"""A skill's pytest files: which of their tests check nothing, and how their run went."""

import ast
import re
import warnings
from collections.abc import Iterator

from skillramp.package.package import Package
from skillramp.review.change import Skill
from skillramp.review.finding import Fault
from skillramp.runtime.sandbox.pytest_run import Event, Suite

MAX_FAILURES = 10

_TEST_FILE = re.compile(r"tests/(.+/)?(test_[^/]*|[^/]*_test)\.py")
_CHECKS = re.compile(r"assert|raises|warns|fail|check|verify|validate|expect", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def pytest_files(package: Package) -> list[str]:
    return sorted(filter(_TEST_FILE.fullmatch, package.files))


def idle_tests(package: Package) -> dict[tuple[str, str], int]:
    """The line of each test that asserts nothing, itself or through a helper, by file and name."""
    functions = [
        (path, node)
        for path, raw in package.files.items()
        if path.startswith("tests/") and path.endswith(".py")
        for node in _nodes(raw)
        if isinstance(node, _Function)
    ]
    calls = {node: _called(node) for _, node in functions}
    checking = {node for node in calls if any(map(_is_a_check, ast.walk(node)))}
    while more := {n for n in calls if calls[n] & {each.name for each in checking}} - checking:
        checking |= more
    busy = {(path, node.name) for path, node in functions if node in checking}
    return {
        (path, node.name): node.lineno
        for path, node in functions
        if _TEST_FILE.fullmatch(path)
        and node.name.startswith("test")
        and (path, node.name) not in busy
    }


def _nodes(source: bytes) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # pytest says why


def _called(function: ast.AST) -> set[str]:
    return {_name(node) for node in ast.walk(function) if isinstance(node, ast.Call)}


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _is_a_check(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):
        return not (isinstance(node.test, ast.Constant) and node.test.value)
    if isinstance(node, ast.Call):
        return bool(_CHECKS.match(_name(node)))
    return isinstance(node, ast.Raise)


def is_whole(suite: Suite) -> bool:
    """Whether pytest came to its own end, and so saved what it measured."""
    return not suite.stopped and any(event.kind == "ended" for event in suite.events)


def faults(skill: Skill, suite: Suite, idle: dict[tuple[str, str], int]) -> Iterator[Fault]:
    def fault(event: Event, what: str, help: str, advice: bool = False) -> Fault:
        known = event.file in skill.package.files
        file, line = (event.file, event.line) if known else (pytest_files(skill.package)[0], 1)
        message = f"{event.test or event.file or 'the pytest run'} {what}"
        return skill.fault_in(file, line, message=message, help=help, advice=advice)

    def of(*kinds: str) -> list[Event]:
        return [event for event in suite.events if event.kind in kinds]

    for event in of("failed")[:MAX_FAILURES]:
        yield fault(event, f"fails: {event.why}", "mend the skill, or the test if it is wrong")
    for event in of("skipped")[:MAX_FAILURES]:
        yield fault(event, "is skipped, or is expected to fail", "make it pass, or remove it", True)
    for (file, name), line in list(idle.items())[:MAX_FAILURES]:
        help = "assert what the skill must do"
        yield fault(
            Event("", name, file, line), "asserts nothing, and adds no coverage", help, True
        )

    last = [Event(""), *of("loading", "started")][-1]
    done = {(event.file, event.test) for event in of("passed", "failed", "skipped")}
    never = [event for event in of("collected") if (event.file, event.test) not in done]
    said = f" ({suite.last_words})" if suite.last_words else ""
    if suite.stopped:
        yield fault(
            last, suite.stopped, "make it quick and quiet, with a stand-in for what is slow"
        )
    elif not is_whole(suite):
        yield fault(last, f"exits early{said}", "let every test run to its end")
    elif never:
        help = "let every test run to its end: neither exit nor deselect"
        yield fault(never[0], "did not finish, since the run exits early or leaves it out", help)
    elif not of("failed") and (end := of("ended")[-1]).why not in ("OK", "NO_TESTS_COLLECTED"):
        yield fault(Event(""), f"ends in {end.why}{said}", "run pytest in the skill's folder")
