"""Finds a skill's pytest files and their tests that assert nothing, and reports on their run."""

import ast
import re
from collections.abc import Iterator

from skillramp import limits
from skillramp.package.package import Package
from skillramp.review.access_scan import parse_python
from skillramp.review.change import Skill
from skillramp.review.finding import Fault
from skillramp.runtime.sandbox.pytest_run import Event, Suite

_TEST_FILE = re.compile(r"tests/(.+/)?(test_[^/]*|[^/]*_test)\.py")
_CHECKS = re.compile(r"assert|raises|warns|fail|check|verify|validate|expect", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def pytest_files(package: Package) -> list[str]:
    return sorted(filter(_TEST_FILE.fullmatch, package.files))


def assertless_tests(package: Package) -> dict[tuple[str, str], int]:
    """Returns the line of each test with no assertion, even in a helper, by file and name."""
    functions = [
        (path, node)
        for path, raw in package.files.items()
        if path.startswith("tests/") and path.endswith(".py")
        for node in ast.walk(parse_python(raw))
        if isinstance(node, _Function)
    ]
    calls = {node: _called(node) for _, node in functions}
    checking = {node for node in calls if any(map(_is_a_check, ast.walk(node)))}
    while more := {n for n in calls if calls[n] & {each.name for each in checking}} - checking:
        checking |= more
    asserting = {(path, node.name) for path, node in functions if node in checking}
    return {
        (path, node.name): node.lineno
        for path, node in functions
        if _TEST_FILE.fullmatch(path)
        and node.name.startswith("test")
        and (path, node.name) not in asserting
    }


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


def is_complete(suite: Suite) -> bool:
    """Returns whether pytest ran to its end, which is when it saves its coverage data."""
    return not suite.stopped and any(event.kind == "ended" for event in suite.events)


def faults(skill: Skill, suite: Suite, idle: dict[tuple[str, str], int]) -> Iterator[Fault]:
    def fault(event: Event, what: str, help: str, warning: bool = False) -> Fault:
        known = event.file in skill.package.files
        file, line = (event.file, event.line) if known else (pytest_files(skill.package)[0], 1)
        message = f"{event.test or event.file or 'the pytest run'} {what}"
        return skill.fault_in(file, line, message=message, help=help, warning=warning)

    def of(*kinds: str) -> list[Event]:
        return [event for event in suite.events if event.kind in kinds]

    for event in of("failed")[: limits.SHOWN_FAILED_TESTS]:
        yield fault(event, f"fails: {event.why}", "fix the skill, or the test if it is wrong")
    for event in of("skipped")[: limits.SHOWN_FAILED_TESTS]:
        yield fault(event, "is skipped, or is expected to fail", "make it pass, or remove it", True)
    for (file, name), line in list(idle.items())[: limits.SHOWN_FAILED_TESTS]:
        help = "assert what the skill must do"
        test = Event("", name, file, line)
        yield fault(test, "asserts nothing, and adds no coverage", help, True)

    last = [Event(""), *of("loading", "started")][-1]
    done = {(event.file, event.test) for event in of("passed", "failed", "skipped")}
    never = [event for event in of("collected") if (event.file, event.test) not in done]
    said = f" ({suite.last_words})" if suite.last_words else ""
    if suite.stopped:
        help = "make it quick and quiet, with a stand-in for what is slow"
        yield fault(last, suite.stopped, help)
    elif not is_complete(suite):
        yield fault(last, f"exits early{said}", "let every test run to its end")
    elif never:
        help = "let every test run to its end: neither exit nor deselect"
        yield fault(never[0], "did not finish, since the run exits early or leaves it out", help)
    elif not of("failed") and (end := of("ended")[-1]).why not in ("OK", "NO_TESTS_COLLECTED"):
        yield fault(Event(""), f"ends in {end.why}{said}", "run pytest in the skill's folder")
