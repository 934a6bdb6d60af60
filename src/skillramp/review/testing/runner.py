"""Runs the changed skills' cases, the calls generated from them, and their pytest files, once."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from skillramp.core import limits
from skillramp.core.errors import InvalidFile, SkillrampError
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.skill.cases import CASES_FILE, Case
from skillramp.core.skill.names import key
from skillramp.core.skill.package import missing_file
from skillramp.core.skill.result import SkillError
from skillramp.core.skill.schema_parts import fields_of, merged, outline
from skillramp.review.change import Change, Side, Skill, cycle, references
from skillramp.review.finding import Fault
from skillramp.review.testing import expectations, pytest_files
from skillramp.review.testing.expectations import mismatch, show
from skillramp.review.testing.sandboxed_calls import Arcs, CallOutcome, SandboxedSkill

MAX_OPTIONS = 10
_ONE_OF_EACH_TYPE = ("text", 7, ["text"], {"key": "text"})
_FRAME = re.compile(r'File ".*?/skill/([^"]+)", line ([0-9]+)')


@dataclass
class TestResults:
    faults: list[Fault] = field(default_factory=list)
    arcs: Arcs = field(default_factory=dict)
    is_complete: bool = True  # whether all tests ran, so that `arcs` has their full coverage


@lru_cache(maxsize=1)
def run_tests(change: Change) -> Mapping[Skill, TestResults]:
    skills = [skill for skill in change.skills if _should_run(skill, change.head)]
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        return dict(zip(skills, pool.map(partial(_test_skill, change.head), skills), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _should_run(skill: Skill, side: Side) -> bool:
    """Skips a disabled skill, and one that cannot start, which other rules report."""
    if skill.manifest.status == "disabled" or missing_file(skill.package):
        return False
    steps = (each.name for each in references(skill.manifest) if each.role == "step")
    return all(map(side.has, steps)) and not cycle(key(skill.name), "steps", side)


def _test_skill(side: Side, skill: Skill) -> TestResults:
    try:
        cases = skill.package.cases()
    except InvalidFile as error:
        return TestResults([skill.blame(problem) for problem in error.problems], is_complete=False)
    with SandboxedSkill(skill.package, side.packages) as sandbox:
        return _SkillTester(skill, sandbox).run(cases)


class _SkillTester:
    def __init__(self, skill: Skill, sandbox: SandboxedSkill) -> None:
        self._skill, self._sandbox, self._results = skill, sandbox, TestResults()
        self._passed: list[Case] = []
        self._gave_up = False

    def run(self, cases: Sequence[Case]) -> TestResults:
        results = self._results
        results.faults += self._run_cases(cases)
        if not self._gave_up:
            results.faults += self._run_pytest()
        # Read coverage now: the calls that review generates below must not add to it.
        results.arcs = self._sandbox.arcs()
        good = next((case for case in self._passed if case.kind == "normal"), None)
        if not self._gave_up and (good or not cases):
            results.faults += self._run_sample(good)
        if not self._gave_up and good:
            results.faults += self._run_generated_calls(good)
        results.is_complete &= not self._gave_up
        return results

    def _run_cases(self, cases: Sequence[Case]) -> Iterator[Fault]:
        deadline = time.monotonic() + limits.TEST_SUITE_S
        crashes: set[str] = set()
        for case in cases:
            if not case.asserts:
                help = "give `expect` a `status`, an `error_code` or some `data`"
                yield self._fault(case, "asserts nothing", help)
                continue
            outcome = self._call(case)
            code = outcome.result.error_code
            if what := mismatch(case.expect, outcome.result):
                if _crash(outcome) not in crashes:
                    yield self._fault(case, what + _crash(outcome), self._help(case, outcome))
                crashes |= {_crash(outcome)} - {""}
                self._results.is_complete &= code != "INTERNAL_ERROR"
                self._gave_up = code in ("TIMEOUT", "UNAVAILABLE")
            else:
                self._passed += [case] if case.is_of_its_kind else []
                found = expectations.needs_parsing(outcome.result.data)
                if found and case.kind == "normal":
                    what, help = found
                    yield self._fault(case, f"gets a result in which {what}", help, True)
            if time.monotonic() > deadline:
                yield self._fault(
                    case, f"ends after {limits.TEST_SUITE_S} s of cases", "keep fewer or quicker"
                )
                self._gave_up = True
            if self._gave_up:
                return

    def _call(self, case: Case) -> CallOutcome:
        """Calls the skill, and again without a permission or prerequisite if the case needs it."""
        outcome = self._sandbox.call(case)
        code, manifest = case.expect.get("error_code"), self._skill.manifest
        if mismatch(case.expect, outcome.result):
            if code == "PERMISSION_DENIED" and (manifest.permission or manifest.steps):
                return self._sandbox.call(case, granted=False)
            if code == "PREREQUISITE_MISSING" and manifest.requires:
                return self._sandbox.call(case, prepared=False)
        return outcome

    def _help(self, case: Case, outcome: CallOutcome) -> str:
        manifest, code = self._skill.manifest, outcome.result.error_code
        if code == "TIMEOUT":
            return "make it quicker, or raise `timeout_ms`; the later tests were not run"
        if code == "UNAVAILABLE":
            return "review could not run the skill: remove that cause, and run review again"
        if code and (manifest.access.network or manifest.type == "service"):
            return "review has no network: check that the case's `replies` fit each request"
        if code and set(manifest.access.env) - case.env.keys():
            return "review passes on no variables: give made-up ones in the case's `env`"
        return "fix the skill, or the case if it is wrong"

    def _run_pytest(self) -> Iterator[Fault]:
        skill = self._skill
        if not (files := pytest_files.pytest_files(skill.package)):
            return
        idle = pytest_files.assertless_tests(skill.package)
        try:
            suite = self._sandbox.pytest(files, idle)
        except (SkillError, SkillrampError, OSError) as error:
            self._results.is_complete = False
            help = "remove that cause, and run review again"
            yield skill.fault_in(files[0], 1, message=f"pytest cannot run: {error}", help=help)
        else:
            self._results.is_complete &= pytest_files.is_complete(suite)
            yield from pytest_files.faults(skill, suite, idle)

    def _run_sample(self, good: Case | None) -> Iterator[Fault]:
        """Runs `sample_call` with the files, variables and replies of the first normal case."""
        params = self._skill.manifest.sample_call
        if params is None or any(c.params == params for c in self._passed if c.kind == "normal"):
            return
        outcome = self._sandbox.call(_with_params(good or Case("", "normal", {}, {}, 1), params))
        if code := outcome.result.error_code:
            message = f"`sample_call` ends in {code} ({outcome.result.error_message:.300})"
            help = "give parameters that succeed: people copy them from the site"
            excused = self._needs_access and code not in ("MISSING_INPUT", "INVALID_INPUT")
            yield self._skill.fault(
                "sample_call", message=message + _crash(outcome), help=help, warning=excused
            )

    def _run_generated_calls(self, good: Case) -> Iterator[Fault]:
        manifest = self._skill.manifest
        # Leaving out a `dry_run` must not let a skill change the reviewer's files.
        if (manifest.access.files == "write" or manifest.steps) and not self._sandbox.is_sandboxed:
            return
        deadline = time.monotonic() + limits.GENERATED_CALLS_S
        blamed = set()
        for call in islice(
            _generate_calls(manifest.parameters, good.params), limits.GENERATED_CALLS
        ):
            if call.parameter in blamed or time.monotonic() > deadline:
                continue
            outcome = self._sandbox.call(_with_params(good, call.params))
            if outcome.result.error_code in ("INTERNAL_ERROR", "INVALID_OUTPUT"):
                blamed.add(call.parameter)
                cause = _crash(outcome) or f": {outcome.result.error_message:.300}"
                yield self._skill.fault(
                    *("parameters", "properties", call.parameter),
                    message=f"the skill crashes when {call.what}{cause}",
                    help=call.help,
                    warning=call.is_warning or self._needs_access,
                )

    @property
    def _needs_access(self) -> bool:
        """Whether the skill needs access that review withholds, so a call may fail only here."""
        manifest = self._skill.manifest
        access = manifest.access
        return bool(
            access.network or access.files or access.env or manifest.service or manifest.steps
        )

    def _fault(self, case: Case, what: str, help: str, warning: bool = False) -> Fault:
        file = self._skill.package.find(CASES_FILE) or CASES_FILE
        message = f'the case "{case.name:.80}" {what}'
        return self._skill.fault_in(file, case.line, message=message, help=help, warning=warning)


def _with_params(case: Case, params: Mapping[str, object]) -> Case:
    """Returns the case with other parameters. Any new URL gets the case's first reply."""
    spare = (replace(reply, url="") for reply in case.replies[:1])
    return replace(case, params=params, replies=(*case.replies, *spare))


def _crash(outcome: CallOutcome) -> str:
    if not outcome.traceback:
        return ""
    place = "".join(f" at {file}:{line}" for file, line in _FRAME.findall(outcome.traceback)[-1:])
    return f"; {outcome.traceback.splitlines()[-1]:.200}{place}"


class _GeneratedCall(NamedTuple):
    parameter: str
    what: str  # completes "the skill crashes when ..."
    params: Mapping[str, Any]
    help: str
    is_warning: bool = False


def _generate_calls(schema: Schema, good: Mapping[str, Any]) -> Iterator[_GeneratedCall]:
    """Yields calls to try. The runtime checks the schema first, so a crash shows a gap in it."""
    written = outline(schema, schema).get("properties", {})
    for name, parameter in fields_of(schema).items():
        spellings = (name, *parameter.get("aliases", ()))
        rest = {each: value for each, value in good.items() if each not in spellings}
        if rest != good:
            help = "mark it `required: true`, give it a `default`, or handle its absence"
            yield _GeneratedCall(name, f"{name} is missing", rest, help)
        for value in _mistyped(merged(written[name], schema)):
            help = "give it a `type`, or raise SkillError for what the code cannot use"
            yield _GeneratedCall(name, f"{name} is {show(value)}", rest | {name: value}, help)
        for value in _edges(parameter):
            help = "narrow its schema, or raise SkillError for what the code cannot use"
            yield _GeneratedCall(name, f"{name} is {show(value)}", rest | {name: value}, help, True)


def _mistyped(field: Schema) -> tuple[Any, ...]:
    """Returns a value of each type, unless the schema sets a type that the runtime enforces."""
    typed = field.keys() & {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
    return () if typed else _ONE_OF_EACH_TYPE


def _edges(field: Schema) -> Iterator[Any]:
    """Yields boundary values: the enum's options, the range's ends, zero, -1, or an empty one."""
    if "enum" in field:
        yield from field["enum"][:MAX_OPTIONS]
    elif {"integer", "number"} & set(types_of(field)):
        yield from (field[end] for end in ("minimum", "maximum") if end in field)
        yield from (each for each in (0, -1) if each != field.get("minimum"))
    elif "string" in types_of(field):
        yield ""
    elif "array" in types_of(field):
        yield []
