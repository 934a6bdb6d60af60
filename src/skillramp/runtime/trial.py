"""Tries a skill for review: on the path of a real call, without the network or any variable.

    with Trial(package, others=worktree.packages) as trial:
        result = trial.call({"order_id": "A1001"})
        result = trial.call({"path": "in.csv"}, files={"in.csv": b"..."})
        result = trial.call({"city": "Oslo"}, replies={"get_weather": {"status": 503}})
        done = trial.python("-m", "pytest", "-q", "tests", timeout_s=60)
        arcs = trial.arcs()

`runtime.sandbox.bubblewrap(Host())` is None where there is no sandbox, and so no isolation.
"""

import os
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import coverage

from skillramp.errors import NotFound
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.package.result import Result
from skillramp.runtime.calls import Runtime
from skillramp.runtime.sandbox import Cell, Host
from skillramp.runtime.scope import Call, Memory, Resolved, Scope
from skillramp.runtime.skill import Skill

MAX_OUTPUT_BYTES = 64 << 10
_TEST_MODULES = (
    "coverage",
    "pytest",
    "_pytest",
    "py",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
)
_LIMITED = (
    "import runpy, sys; from skillramp.runtime.inside.confine import limit; "
    "limit(int(sys.argv.pop(1))); runpy.run_module('coverage', run_name='__main__')"
)


class Finished(NamedTuple):
    exit_code: int | None  # None: it ran out of time
    output: str  # the end of what it printed


class Trial:
    """`others` are the skills that a workflow's steps may reach, by `names.key`."""

    def __init__(
        self,
        package: Package,
        others: Mapping[str, Package] | None = None,
        *,
        require_sandbox: bool = False,
    ) -> None:
        self._package, self._key = package, key(package.manifest.name)
        self._packages = {**(others or {}), self._key: package}
        self._data = tempfile.TemporaryDirectory(prefix="skillramp-", ignore_cleanup_errors=True)
        self._folder = Path(self._data.name).resolve()
        self._host = Host((), {}, False, require_sandbox, coverage=self._folder)
        self._runtime = Runtime(self._host)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runtime.pool.close()
        self._data.cleanup()

    def call(
        self,
        params: Any,
        *,
        files: Mapping[str, bytes] | None = None,
        replies: Mapping[str, Mapping[str, Any]] | None = None,
        grants: Collection[str] | None = None,
        prerequisites_met: bool = True,
    ) -> Result:
        """One call in a new session, with no cooling, rate limit or fallback.

        `files` are in the scratch folder, which is the working directory, when the skill starts.
        `replies` answer for service skills, by name: {"status": 200, "body": JSON or text}.
        `grants` are all that any skill needs, unless given. UNAVAILABLE is this machine's fault.
        """
        if grants is None:
            grants = {each.manifest.permission or "" for each in self._packages.values()}
        earlier = self._package.manifest.requires if prerequisites_met else ()
        scope = Scope(
            self._resolve,
            session="review",
            grants=grants,
            memory=Memory(succeeded=set(map(key, earlier))),
            recorded={key(name): reply for name, reply in (replies or {}).items()},
        )
        call = Call(scope, forced=True, shared=dict(files) if files else None)
        return self._runtime.call(call, self._key, params)

    def python(self, *arguments: str, timeout_s: float = 120) -> Finished:
        """Runs `-m MODULE ...` or `FILE ...` in the skill's folder, with tests/ and pytest there.

        The folder is read-only and importable, and what runs counts towards `arcs`. This raises
        `SkillrampError` for this machine's fault, and `SkillError` for impossible dependencies.
        """
        cell = Cell(self._package, self._package.files, self._host, _TEST_MODULES)
        try:
            settings = cell.root / "coverage.ini"
            settings.write_text(
                "[run]\nbranch = True\nparallel = True\nrelative_files = True\nsource = .\n"
                f"disable_warnings = no-data-collected\ndata_file = {self._folder / self._key}\n",
                "utf-8",
            )
            measured = ["-c", _LIMITED, str(self._host.memory_mb), "run", f"--rcfile={settings}"]
            environment = cell.environment()
            environment["PYTHONPATH"] += f"{os.pathsep}{cell.code}"
            environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            environment["PYTEST_ADDOPTS"] = "-p no:cacheprovider"
            command = cell.command([*measured, *arguments], cell.code)
            return _run(command, environment, cell.code, timeout_s)
        finally:
            cell.remove()

    def arcs(self) -> dict[str, set[tuple[int, int]]]:
        """The jumps made so far, by path within the skill, as `CoverageData.add_arcs` takes them."""
        found: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for file in self._folder.glob(f"{self._key}.*"):
            if file.is_file() and not file.is_symlink():
                data = coverage.CoverageData(str(file))
                with suppress(coverage.CoverageException):
                    data.read()
                    for path in data.measured_files() & self._package.files.keys():
                        found[path].update(data.arcs(path) or ())
        return dict(found)

    def _resolve(self, name: str, version: str | None) -> Resolved:
        if (package := self._packages.get(key(name))) is None:
            raise NotFound(f"There is no skill named {name}.")
        return Resolved(
            Skill(replace(package, manifest=replace(package.manifest, rate_limit=None)))
        )


def _run(command: list[str], environment: dict[str, str], cwd: Path, timeout_s: float) -> Finished:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            exit_code = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            exit_code = None
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        return Finished(exit_code, output.read().decode(errors="replace"))
