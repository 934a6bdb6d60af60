"""Calls a skill for review, with no network and no real variables, and records what ran."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple, Self

import coverage

from skillramp.agent.runtime import execute
from skillramp.agent.runtime.calling_session import (
    CallingSession,
    PendingCall,
    Resolved,
    SessionMemory,
)
from skillramp.agent.runtime.calls import Runtime
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.agent.runtime.sandbox.isolation import Host
from skillramp.agent.runtime.sandbox.trial import find_walls, is_required
from skillramp.core import limits
from skillramp.core.errors import NotFound
from skillramp.core.skill.cases import Case
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import Result, failure
from skillramp.review.testing.pytest_files import PytestRun, run_suite

Arcs = Mapping[str, Collection[tuple[int, int]]]  # the jumps between lines that were made, by file

# Extra time for the worker to save its coverage data before it replies.
_SAVING_MS = 1500
# This value works both as a service's secret and as its base URL.
_SERVICE_VARIABLE = "https://service.invalid"

_crashes: ContextVar[list[str]] = ContextVar("crashes")


class CallOutcome(NamedTuple):
    result: Result
    traceback: str  # empty unless the skill crashed


class SandboxedSkill:
    """A skill loaded for testing. `others` has the skills that its steps may call, by key."""

    def __init__(self, package: Package, others: Mapping[str, Package]) -> None:
        self._package, self._key = package, key(package.manifest.name)
        self._packages = {**others, self._key: package}
        self._skills: dict[str, LoadedSkill] = {}
        required = is_required(default=False)
        self.is_sandboxed = find_walls(required=required).confines
        self._data = tempfile.TemporaryDirectory(prefix="skillramp-", ignore_cleanup_errors=True)
        self._folder = Path(self._data.name).resolve()
        self._host = Host(
            environ={}, network=False, require_sandbox=required, coverage=self._folder
        )
        self._environ: dict[str, str] = {}
        self._runtime = Runtime(self._host)
        manifests = [each.manifest for each in self._packages.values()]
        self._grants = {each.permission for each in manifests if each.permission}
        services = (each for each in manifests if each.type == "service")
        self._service_variables = {name for each in services for name in each.access.env}
        execute.log.addFilter(_keep_crash)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runtime.pool.close()
        self._data.cleanup()

    def call(self, case: Case, *, granted: bool = True, prepared: bool = True) -> CallOutcome:
        """Makes one call in a new session, with no circuit breaker, rate limit or fallback.

        That session has every permission if `granted`, and has met `requires` if `prepared`.
        """
        self._set_variables(case)
        limit_ms = _timeout_ms(self._package)
        # Measuring slows a first call's imports most, so a call that ends late gets a second try.
        for _ in range(2):
            outcome, seconds = self._call(case, granted, prepared)
            if seconds * 1000 <= limit_ms:
                return outcome
            if outcome.result.error_code == "TIMEOUT":
                break
        return CallOutcome(failure("TIMEOUT", f"It timed out after {limit_ms} ms."), "")

    def _call(self, case: Case, granted: bool, prepared: bool) -> tuple[CallOutcome, float]:
        earlier = self._package.manifest.requires if prepared else ()
        session = CallingSession(
            self._resolve,
            id="review",
            grants=self._grants if granted else (),
            memory=SessionMemory(succeeded=set(map(key, earlier))),
            recorded=[asdict(reply) for reply in case.replies],
        )
        call = PendingCall(
            session, forced=True, shared=case.scratch_files(self._package.files) or None
        )
        crashes: list[str] = []
        token = _crashes.set(crashes)
        try:
            result = self._runtime.call(call, self._key, case.params)
        finally:
            _crashes.reset(token)
        return CallOutcome(result, "".join(crashes[-1:])), call.seconds

    def pytest(self, files: Collection[str], idle: Collection[tuple[str, str]]) -> PytestRun:
        """Raises `SkillrampError` if this machine fails, and `SkillError` if a dependency does."""
        return run_suite(self._package, self._host, files, idle)

    def arcs(self) -> Arcs:
        """Returns the coverage data of everything that has run so far."""
        found: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for file in self._folder.glob(f"{self._key}.*"):
            if file.is_file() and not file.is_symlink():
                data = coverage.CoverageData(str(file))
                with suppress(coverage.CoverageException):
                    data.read()
                    for path in data.measured_files() & self._package.content.keys():
                        found[path].update(data.arcs(path) or ())
        return dict(found)

    def _set_variables(self, case: Case) -> None:
        """Starts a new worker if the variables differ, since a skill may read them on import."""
        wanted = dict(case.env)
        if self._package.manifest.type != "script":
            wanted = dict.fromkeys(self._service_variables, _SERVICE_VARIABLE) | wanted
        if wanted != self._environ:
            self._runtime.pool.close()
            self._environ, self._runtime = wanted, Runtime(replace(self._host, environ=wanted))

    def _resolve(self, name: str, version: str | None) -> Resolved:
        if (package := self._packages.get(key(name))) is None:
            raise NotFound(f"There is no skill named {name}.")
        if (skill := self._skills.get(key(name))) is None:
            timeout_ms = _timeout_ms(package) + _SAVING_MS
            manifest = replace(package.manifest, rate_limit=None, timeout_ms=timeout_ms)
            skill = self._skills[key(name)] = LoadedSkill(replace(package, manifest=manifest))
        return Resolved(skill)


def _timeout_ms(package: Package) -> int:
    return round(1000 * min(package.manifest.timeout_s, limits.TEST_S))


def _keep_crash(record: logging.LogRecord) -> bool:
    """Moves a crash's traceback from the log to the call under review, for its finding."""
    crashes = _crashes.get(None)
    if crashes is not None and record.levelno >= logging.ERROR:
        crashes.append(record.getMessage())
    return crashes is None
