"""Runs a skill's pytest files in a sandbox, and collects what happened."""

import json
import os
import select
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from skillramp import limits
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.runtime.sandbox.isolation import Host, Sandbox

_MAIN = "skillramp.runtime.sandbox.worker_process.pytest_main"


class Event(NamedTuple):
    kind: str  # loading, collected, started, passed, skipped, failed or ended
    test: str = ""
    file: str = ""  # within the skill
    line: int = 1
    why: str = ""


class Suite(NamedTuple):
    events: list[Event]
    stopped: str | None  # why the host ended it; completes "the test ..."
    last_words: str  # the last line that it printed


def run_suite(
    package: Package, host: Host, files: Collection[str], idle: Collection[tuple[str, str]]
) -> Suite:
    """Runs the files. The `idle` tests, each a file and a function name, add no coverage."""
    sandbox = Sandbox(package, package.files, host, ())
    # Tests may use what is installed beside pytest. The cases show that the skill itself does not.
    sandbox.libraries = [*sandbox.libraries, *map(_installed_in, ("pytest", "coverage"))]
    (events, theirs), (stop_pipe, ours) = os.pipe(), os.pipe()
    try:
        settings = {
            "files": list(files),
            "idle": list(idle),
            "pipe": theirs,
            "stop_pipe": stop_pipe,
            "scratch": str(sandbox.scratch),
            "memory_mb": host.memory_mb,
            "coverage": f"{host.coverage}/{key(package.manifest.name)}",
        }
        (sandbox.root / "suite.json").write_text(json.dumps(settings))
        with subprocess.Popen(
            sandbox.command(["-m", _MAIN, str(sandbox.root / "suite.json")], sandbox.code),
            env=sandbox.environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            cwd=sandbox.code,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=(theirs, stop_pipe),
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                return _read_until_end(events, process.stdout.fileno())
            finally:
                os.write(ours, b"!")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()
    finally:
        for descriptor in (events, theirs, stop_pipe, ours):
            os.close(descriptor)
        sandbox.remove()


def _installed_in(name: str) -> Path:
    return Path(str(distribution(name).locate_file(""))).resolve()


def _read_until_end(events: int, output: int) -> Suite:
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
    return Suite(list(_parse_events(received[events])), stopped, last[:300])


def _parse_events(raw: bytearray) -> Iterator[Event]:
    for line in raw.splitlines():
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case [str(kind), str(test), str(file), int(number), str(why)]:
                    yield Event(kind, test, file, number, why)
