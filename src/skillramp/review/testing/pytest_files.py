"""Finds a skill's pytest files, runs them in a sandbox, and reports their faults."""

import ast
import json
import os
import re
import select
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.runtime.sandbox.isolation import Host, Sandbox
from skillramp.core import limits
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.review.access_scan import parse_python
from skillramp.review.change import Skill
from skillramp.review.finding import Fault

_MAIN = "skillramp.agent.runtime.sandbox.worker_process.pytest_main"
_TEST_FILE = re.compile(r"tests/(.+/)?(test_[^/]*|[^/]*_test)\.py")
_CHECKS = re.compile(r"assert|raises|warns|fail|check|verify|validate|expect", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class PytestEvent(NamedTuple):
    kind: str  # loading, collected, started, passed, skipped, failed or ended
    test: str = ""
    file: str = ""  # within the skill
    line: int = 1
    why: str = ""


class PytestRun(NamedTuple):
    events: list[PytestEvent]
    stopped: str | None  # why the host ended it; completes "the test ..."
    last_words: str  # the last line that it printed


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


def run_suite(
    package: Package, host: Host, files: Collection[str], idle: Collection[tuple[str, str]]
) -> PytestRun:
    """Runs the files. The `idle` tests, each a file and a function name, add no coverage."""
    sandbox = Sandbox(package, package.files, host, ())
    # Tests may use what is installed beside pytest. The cases show that the skill itself does not.
    sandbox.libraries = [*sandbox.libraries, *map(_installed_in, ("pytest", "coverage"))]
    events, theirs = os.pipe()
    try:
        settings = {
            "files": list(files),
            "idle": list(idle),
            "pipe": theirs,
            "scratch": str(sandbox.scratch),
            "memory_mb": host.memory_mb,
            "coverage": f"{host.coverage}/{key(package.manifest.name)}",
        }
        (sandbox.root / "suite.json").write_text(json.dumps(settings))
        with subprocess.Popen(
            sandbox.command(["-m", _MAIN, str(sandbox.root / "suite.json")]),
            env=sandbox.environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            cwd=sandbox.code,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs],
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                return _read_until_end(events, process.stdout.fileno())
            finally:
                sandbox.walls.end(process)
    finally:
        os.close(events)
        os.close(theirs)
        sandbox.remove()


def is_complete(suite: PytestRun) -> bool:
    """Returns whether pytest ran to its end, which is when it saves its coverage data."""
    return not suite.stopped and any(event.kind == "ended" for event in suite.events)


def faults(skill: Skill, suite: PytestRun, idle: dict[tuple[str, str], int]) -> Iterator[Fault]:
    def fault(event: PytestEvent, what: str, help: str, warning: bool = False) -> Fault:
        known = event.file in skill.package.files
        file, line = (event.file, event.line) if known else (pytest_files(skill.package)[0], 1)
        message = f"{event.test or event.file or 'the pytest run'} {what}"
        return skill.fault_in(file, line, message=message, help=help, warning=warning)

    def of(*kinds: str) -> list[PytestEvent]:
        return [event for event in suite.events if event.kind in kinds]

    for event in of("failed")[: limits.SHOWN_FAILED_TESTS]:
        yield fault(event, f"fails: {event.why}", "fix the skill, or the test if it is wrong")
    for event in of("skipped")[: limits.SHOWN_FAILED_TESTS]:
        yield fault(event, "is skipped, or is expected to fail", "make it pass, or remove it", True)
    for (file, name), line in list(idle.items())[: limits.SHOWN_FAILED_TESTS]:
        help = "assert what the skill must do"
        test = PytestEvent("", name, file, line)
        yield fault(test, "asserts nothing, and adds no coverage", help, True)

    last = [PytestEvent(""), *of("loading", "started")][-1]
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
        yield fault(PytestEvent(""), f"ends in {end.why}{said}", "run pytest in the skill's folder")


def _installed_in(name: str) -> Path:
    return Path(str(distribution(name).locate_file(""))).resolve()


def _read_until_end(events: int, output: int) -> PytestRun:
    received = {events: bytearray(), output: bytearray()}
    poll = select.poll()
    for pipe in received:
        poll.register(pipe, select.POLLIN)
    began = progressed = time.monotonic()
    stopped, ended = None, False
    while not (stopped or ended):
        chunks = {pipe: os.read(pipe, 1 << 16) for pipe, _ in poll.poll(250)}
        for pipe, chunk in chunks.items():
            received[pipe] += chunk
        now = time.monotonic()
        progressed = now if events in chunks else progressed
        ended = chunks == {output: b""}
        if max(map(len, received.values())) > limits.TEST_OUTPUT_BYTES:
            stopped = f"floods its output, with over {limits.TEST_OUTPUT_BYTES >> 20} MiB"
        elif now - progressed > limits.TEST_S:
            stopped = f"hangs: it was stopped after {limits.TEST_S} s"
        elif now - began > limits.TEST_SUITE_S:
            stopped = f"was stopped, since the tests together took over {limits.TEST_SUITE_S} s"
    last = received[output][-2000:].decode(errors="replace").strip().rpartition("\n")[2]
    return PytestRun(list(_parse_events(received[events])), stopped, last[:300])


def _parse_events(raw: bytearray) -> Iterator[PytestEvent]:
    for line in raw.splitlines():
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case [str(kind), str(test), str(file), int(number), str(why)]:
                    yield PytestEvent(kind, test, file, number, why)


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
