"""Runs what the skills under review brought, once, for the two rules that need it."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import islice

from skillramp.errors import InvalidFile, SkillrampError
from skillramp.package.cases import CASES_FILE, Case
from skillramp.package.names import key
from skillramp.package.package import missing_file
from skillramp.package.result import SkillError
from skillramp.review.change import Change, Side, Skill
from skillramp.review.finding import Fault
from skillramp.review.skill_references import cycle, references
from skillramp.review.testing import pytest_files, result_values
from skillramp.review.testing.expectations import shortfall
from skillramp.review.testing.generated_calls import probes
from skillramp.review.testing.sandboxed_calls import Arcs, Trial, Tried
from skillramp.runtime.sandbox.pytest_run import SUITE_S

MAX_PROBES = 100
PROBES_S = 10

_FRAME = re.compile(r'File ".*?/skill/([^"]+)", line ([0-9]+)')


@dataclass
class Exam:
    faults: list[Fault] = field(default_factory=list)
    arcs: Arcs = field(default_factory=dict)
    is_whole: bool = True  # whether its tests ran to their end, so that `arcs` tell their coverage


@lru_cache(maxsize=1)
def exams(change: Change) -> Mapping[Skill, Exam]:
    skills = [skill for skill in change.skills if _should_run(skill, change.head)]
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        return dict(zip(skills, pool.map(partial(_examine, change.head), skills), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _should_run(skill: Skill, side: Side) -> bool:
    """Failing tests must not keep a skill in use. Other rules refuse one that cannot start."""
    if skill.manifest.status == "disabled" or missing_file(skill.package):
        return False
    steps = (each.name for each in references(skill.manifest) if each.role == "step")
    return all(map(side.has, steps)) and not cycle(key(skill.name), "steps", side)


def _examine(side: Side, skill: Skill) -> Exam:
    try:
        cases = skill.package.cases()
    except InvalidFile as error:
        return Exam([skill.blame(problem) for problem in error.problems], is_whole=False)
    with Trial(skill.package, side.packages) as trial:
        return _Examiner(skill, trial).examine(cases)


class _Examiner:
    def __init__(self, skill: Skill, trial: Trial) -> None:
        self._skill, self._trial, self._exam = skill, trial, Exam()
        self._passed: list[Case] = []
        self._gave_up = False

    def examine(self, cases: Sequence[Case]) -> Exam:
        exam = self._exam
        exam.faults += self._run_cases(cases)
        if not self._gave_up:
            exam.faults += self._run_pytest()
        # What review makes up is not the author's testing, and adds no coverage.
        exam.arcs = self._trial.arcs()
        good = next((case for case in self._passed if case.kind == "normal"), None)
        if not self._gave_up and (good or not cases):
            exam.faults += self._run_sample(good)
        if not self._gave_up and good:
            exam.faults += self._run_probes(good)
        exam.is_whole &= not self._gave_up
        return exam

    def _run_cases(self, cases: Sequence[Case]) -> Iterator[Fault]:
        deadline = time.monotonic() + SUITE_S
        crashes: set[str] = set()
        for case in cases:
            if not case.asserts:
                help = "give `expect` a `status`, an `error_code` or some `data`"
                yield self._fault(case, "asserts nothing", help)
                continue
            tried = self._call(case)
            code = tried.result.error_code
            if what := shortfall(case.expect, tried.result):
                if _crash(tried) not in crashes:
                    yield self._fault(case, what + _crash(tried), self._help(case, tried))
                crashes |= {_crash(tried)} - {""}
                self._exam.is_whole &= code != "INTERNAL_ERROR"
                self._gave_up = code in ("TIMEOUT", "UNAVAILABLE")
            else:
                self._passed += [case] if case.is_of_its_kind else []
                if awkward := case.kind == "normal" and result_values.awkward(tried.result.data):
                    yield self._fault(
                        case, f"gets a result in which {awkward[0]}", awkward[1], True
                    )
            if time.monotonic() > deadline:
                yield self._fault(case, f"ends after {SUITE_S} s of cases", "keep fewer or quicker")
                self._gave_up = True
            if self._gave_up:
                return

    def _call(self, case: Case) -> Tried:
        """A case that expects the session to lack something may have such a session."""
        tried = self._trial.call(case)
        code, manifest = case.expect.get("error_code"), self._skill.manifest
        if shortfall(case.expect, tried.result):
            if code == "PERMISSION_DENIED" and (manifest.permission or manifest.steps):
                return self._trial.call(case, granted=False)
            if code == "PREREQUISITE_MISSING" and manifest.requires:
                return self._trial.call(case, prepared=False)
        return tried

    def _help(self, case: Case, tried: Tried) -> str:
        manifest, code = self._skill.manifest, tried.result.error_code
        if code == "TIMEOUT":
            return "make it quicker, or raise `timeout_ms`; the later tests were not run"
        if code == "UNAVAILABLE":
            return "review could not run the skill: remove that cause, and run review again"
        if code and (manifest.access.network or manifest.type == "service"):
            return "review has no network: check that the case's `replies` fit each request"
        if code and set(manifest.access.env) - case.env.keys():
            return "review passes on no variables: give made-up ones in the case's `env`"
        return "mend the skill, or the case if it is wrong"

    def _run_pytest(self) -> Iterator[Fault]:
        skill = self._skill
        if not (files := pytest_files.pytest_files(skill.package)):
            return
        idle = pytest_files.idle_tests(skill.package)
        try:
            suite = self._trial.pytest(files, idle)
        except (SkillError, SkillrampError, OSError) as error:
            self._exam.is_whole = False
            help = "remove that cause, and run review again"
            yield skill.fault_in(files[0], 1, message=f"pytest cannot run: {error}", help=help)
        else:
            self._exam.is_whole &= pytest_files.is_whole(suite)
            yield from pytest_files.faults(skill, suite, idle)

    def _run_sample(self, good: Case | None) -> Iterator[Fault]:
        """It has the files, variables and replies of the first normal case."""
        params = self._skill.manifest.sample_call
        if params is None or any(c.params == params for c in self._passed if c.kind == "normal"):
            return
        tried = self._trial.call(_like(good or Case("", "normal", {}, {}, 1), params))
        if code := tried.result.error_code:
            message = f"`sample_call` ends in {code} ({tried.result.error_message:.300})"
            help = "give parameters that succeed: people copy them from the site"
            excused = self._reaches_out and code not in ("MISSING_INPUT", "INVALID_INPUT")
            yield self._skill.fault(
                "sample_call", message=message + _crash(tried), help=help, advice=excused
            )

    def _run_probes(self, good: Case) -> Iterator[Fault]:
        manifest = self._skill.manifest
        # Leaving out a `dry_run` must not let a skill loose on the reviewer's files.
        if (manifest.access.files == "write" or manifest.steps) and not self._trial.is_sandboxed:
            return
        deadline = time.monotonic() + PROBES_S
        blamed = set()
        for probe in islice(probes(manifest.parameters, good.params), MAX_PROBES):
            if probe.parameter in blamed or time.monotonic() > deadline:
                continue
            tried = self._trial.call(_like(good, probe.params))
            if tried.result.error_code in ("INTERNAL_ERROR", "INVALID_OUTPUT"):
                blamed.add(probe.parameter)
                cause = _crash(tried) or f": {tried.result.error_message:.300}"
                yield self._skill.fault(
                    *("parameters", "properties", probe.parameter),
                    message=f"the skill crashes when {probe.what}{cause}",
                    help=probe.help,
                    advice=probe.is_advice or self._reaches_out,
                )

    @property
    def _reaches_out(self) -> bool:
        """Whether a call that no case prepared for may fail only because this is a review."""
        manifest = self._skill.manifest
        access = manifest.access
        return bool(
            access.network or access.files or access.env or manifest.service or manifest.steps
        )

    def _fault(self, case: Case, what: str, help: str, advice: bool = False) -> Fault:
        file = self._skill.package.find(CASES_FILE) or CASES_FILE
        message = f'the case "{case.name:.80}" {what}'
        return self._skill.fault_in(file, case.line, message=message, help=help, advice=advice)


def _like(case: Case, params: Mapping[str, object]) -> Case:
    """Other parameters make other addresses, which get the case's first reply."""
    spare = (replace(reply, url="") for reply in case.replies[:1])
    return replace(case, params=params, replies=(*case.replies, *spare))


def _crash(tried: Tried) -> str:
    if not tried.traceback:
        return ""
    place = "".join(f" at {file}:{line}" for file, line in _FRAME.findall(tried.traceback)[-1:])
    return f"; {tried.traceback.splitlines()[-1]:.200}{place}"
