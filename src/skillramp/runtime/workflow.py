"""Runs a skill of type workflow: other skills in order, each in the caller's session."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skillramp.package.result import Result, SkillError, failure, outcome
from skillramp.runtime import templates
from skillramp.runtime.execute import timed_out, with_files
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.scope import Call, WorkflowFault


def run(skill: LoadedSkill, call: Call, call_step: Callable[[Call, str, Any], Result]) -> Result:
    manifest = skill.manifest
    done: dict[str, Any] = {}
    values = templates.workspace(call.params, steps=done)
    shared = {} if call.shared is None else call.shared
    scope = replace(call.scope, report=call.steps.append)
    for step in manifest.steps:
        _check_references(step.get("params"), values)
        left_s = min(manifest.timeout_s, call.budget_s) - call.seconds
        key = call.key and f"{call.key}/{skill.key}/{step['id']}"
        inner = Call(scope, key, call.forced, (*call.callers, skill.key), shared, left_s)
        if left_s > 0:
            result = call_step(inner, step["skill"], templates.fill(step.get("params", {}), values))
        call.seconds += inner.seconds
        call.ran |= inner.ran
        if left_s <= 0 or inner.cut_short:
            call.cut_short = call.budget_s < manifest.timeout_s
            return timed_out(skill)
        if result.status != "success":
            return _failure_of_step(step, result, done)
        done[step["id"]] = result.data
    _check_references(manifest.output, values)
    data = result.data if manifest.output is None else templates.fill(manifest.output, values)
    return with_files(Result("success", data), shared)


def report_steps(call: Call, result: Result) -> None:
    """Reports the steps that ran, each with the fault of the workflow, if it had one.

    A step can succeed and still break its workflow, by renaming a field or using up the time. Every
    step is blamed, whichever version it has, so only a version that causes faults stands out.
    """
    fault: WorkflowFault | None = "assertion" if call.assertion_failed else None
    if (ended := outcome(result.status, result.error_code)) == "refusal":
        fault = "refusal"
    elif ended == "error" or result.error_code == "UNAVAILABLE":
        fault = "error"
    for record in call.steps:
        call.scope.report(record._replace(workflow=fault or record.workflow))


def _check_references(template: Any, values: dict[str, Any]) -> None:
    """Raises if a step did not give a required field, which would otherwise be left out."""
    for path in templates.references(template):
        is_needed = path.startswith("steps.") and not path.endswith("?")
        if is_needed and templates.lookup(values, path) is templates.ABSENT:
            around = templates.lookup(values, ".".join(path.split(".")[:2]))
            has = f" That step gave: {', '.join(around):.300}." if isinstance(around, dict) else ""
            message = f"The workflow needs {path}, which no step gave.{has}"
            raise SkillError(message + _not_undone(values["steps"]), "INTERNAL_ERROR")


def _not_undone(done: dict[str, Any]) -> str:
    return f" These steps were done, and are not undone: {', '.join(done)}." if done else ""


def _failure_of_step(step: Any, result: Result, done: dict[str, Any]) -> Result:
    message = f"Step {step['id']} ({step['skill']}): {result.error_message}{_not_undone(done)}"
    if result.error_code is None:
        return Result(result.status, result.data, None, message, files=result.files)
    # The workflow itself was found, and a release that names a missing step is at fault.
    missing = result.error_code == "NOT_FOUND"
    return failure("DEPENDENCY_ERROR" if missing else result.error_code, message)
