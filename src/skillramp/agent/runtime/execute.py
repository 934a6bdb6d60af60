"""Makes one attempt at a skill of any type, and turns any failure into a `Result`."""

import base64
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skillramp.agent.runtime import call_secrets
from skillramp.agent.runtime.async_caller import Cancelled
from skillramp.agent.runtime.calling_session import CallRecord, PendingCall, WorkflowFault
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.agent.runtime.sandbox.workers import Pool
from skillramp.core import limits
from skillramp.core.skill import templates
from skillramp.core.skill.arguments import too_deep
from skillramp.core.skill.layout import is_safe_path
from skillramp.core.skill.result import (
    CANCELLED,
    Result,
    SkillError,
    envelope,
    failure,
    outcome,
    texts,
)

log = logging.getLogger("skillramp.skill")


def instructions(skill: LoadedSkill, params: dict[str, Any]) -> Result:
    package, others = skill.package, skill.other_files
    if not (name := params.get("file", "").removeprefix("./")):
        return Result("success", {"instructions": package.instructions, "files": others})
    if name not in package.content:
        rule = f"be one of {', '.join(others)}" if others else "be left out: the skill has no other"
        return failure("INVALID_INPUT", f"file must {rule}.")
    try:
        return Result("success", {"file": name, "text": package.content[name].decode("utf-8-sig")})
    except UnicodeDecodeError:
        return Result("success", {"file": name}, files={name: package.content[name]})


def in_worker(pool: Pool, skill: LoadedSkill, call: PendingCall) -> Result:
    manifest = skill.manifest
    timeout_s = min(manifest.timeout_s, call.budget_s) - call.seconds
    reply: dict[str, Any] = {}
    discard = True
    worker = pool.take(skill.package, call.stop_if_cancelled)
    started = None

    def while_waiting() -> None:
        call.stop_if_cancelled()
        pool.make_room_if_asleep(skill.package, worker)

    try:
        call.begin(manifest)
        if not worker.loaded:
            reply = worker.load(while_waiting)
        if worker.loaded:
            call.stop_if_cancelled()
            call.ran, started = True, time.monotonic()
            reply = worker.request(_request(call), timeout_s, while_waiting)
        result = _read_reply(reply, skill, call)
        discard = not worker.loaded or bool(reply.get("retire"))
        return result
    except Cancelled:
        call.seconds += time.monotonic() - started if started else 0
        raise
    except TimeoutError:
        call.seconds += timeout_s
        call.cut_short = call.budget_s < manifest.timeout_s
        return _timed_out(skill)
    except SkillError as error:
        return failure(error.code, error.message + _unknown_outcome(skill) * call.ran)
    finally:
        printed, worker.printed = worker.printed, bytearray()
        pool.give_back(skill.package, worker, discard=discard)
        if printed:
            log_output(logging.INFO, skill, call, "printed", printed.decode(errors="replace"))
        if "trace" in reply:
            log_output(logging.ERROR, skill, call, "crashed", str(reply["trace"]))


def run_workflow(
    skill: LoadedSkill, call: PendingCall, call_step: Callable[[PendingCall, str, Any], Result]
) -> Result:
    manifest = skill.manifest
    done: dict[str, Any] = {}
    values = call.workspace = templates.workspace(call.params, steps=done)
    shared = {} if call.shared is None else call.shared

    def keep(record: CallRecord) -> None:
        event_id = call.drafts.add_step(record) if call.drafts else None
        call.steps.append(record._replace(event_id=event_id))

    session = replace(call.session, report=keep)
    call.begin(manifest)
    for step in manifest.steps:
        _check_references(step.get("params"), values)
        left_s = min(manifest.timeout_s, call.budget_s) - call.seconds
        key = call.key and f"{call.key}/{skill.key}/{step['id']}"
        inner = PendingCall(session, key, call.forced, (*call.callers, skill.key), shared, left_s)
        inner.drafts, inner.awaited_by, inner.outer = call.drafts, call.awaited_by, call
        if left_s > 0:
            result = call_step(inner, step["skill"], templates.fill(step.get("params", {}), values))
        call.seconds += inner.seconds
        call.ran |= inner.ran
        call.host_problem = inner.host_problem
        if left_s <= 0 or inner.cut_short:
            call.cut_short = call.budget_s < manifest.timeout_s
            return _timed_out(skill)
        if result.status != "success":
            return _failure_of_step(step, result, done)
        done[step["id"]] = result.data
    _check_references(manifest.output, values)
    data = result.data if manifest.output is None else templates.fill(manifest.output, values)
    return _with_files(Result("success", data), shared)


def report_steps(call: PendingCall, result: Result) -> None:
    """Reports the steps that ran, each with the fault of the workflow, if it had one.

    A step can succeed and still break its workflow, by renaming a field or using up the time. Every
    step is blamed, whichever version it has, so only a version that causes faults stands out.
    """
    fault: WorkflowFault | None = "assertion" if call.assertion_failed else None
    if (ended := outcome(result.status, result.error_code)) == "refusal":
        fault = "refusal"
    elif ended == "error" or (result.error_code == "UNAVAILABLE" and not call.host_problem):
        fault = "error"
    for record in call.steps:
        call.session.report(record._replace(workflow=fault or record.workflow))


def log_output(level: int, skill: LoadedSkill, call: PendingCall, what: str, text: str) -> None:
    if not log.isEnabledFor(level):
        return
    call_secrets.learn_passed_on(call)
    shown = call.session.memory.hide(text)[: limits.PRINTED_BYTES].rstrip()
    log.log(level, "%s %s %s:\n%s", skill.manifest.name, skill.manifest.version, what, shown)


def cancelled(skill: LoadedSkill, call: PendingCall) -> Result:
    message = f"The call of {skill.manifest.name} was cancelled."
    return failure(CANCELLED, message + _unknown_outcome(skill) * call.ran)


def _timed_out(skill: LoadedSkill) -> Result:
    manifest = skill.manifest
    message = f"{manifest.name} timed out after {manifest.timeout_s * 1000:.0f} ms and was stopped."
    advice = _unknown_outcome(skill) or " Try a smaller request, or try again later."
    return failure("TIMEOUT", message + advice)


def _unknown_outcome(skill: LoadedSkill) -> str:
    if skill.manifest.safe_to_repeat:
        return ""
    return " The outcome is unknown: check whether it took effect before you call it again."


def _request(call: PendingCall) -> dict[str, Any]:
    request: dict[str, Any] = {"params": call.params, "key": call.key, "session": call.session.id}
    if call.shared is not None:
        request["files"] = {n: base64.b64encode(raw).decode() for n, raw in call.shared.items()}
    if call.session.recorded:
        request["recorded"] = call.session.recorded
    return request


def _read_reply(reply: dict[str, Any], skill: LoadedSkill, call: PendingCall) -> Result:
    try:
        call.seconds += min(max(0.0, float(reply.get("seconds", 0))), skill.manifest.timeout_s)
        if "error" in reply:
            code, message = map(str, reply["error"])
            if skill.manifest.type == "service" and code == "DEPENDENCY_ERROR":
                message += _unknown_outcome(skill)
            return failure(code, message)
        data = reply["data"]
        files = {
            name: base64.b64decode(encoded)
            for name, encoded in reply.get("files", {}).items()
            if is_safe_path(name)
        }
    except (TypeError, ValueError, KeyError, AttributeError):
        raise SkillError("Its process gave an unreadable answer.", "INVALID_OUTPUT") from None
    if too_deep(data):
        return failure(
            "INVALID_OUTPUT", f"Its result nests over {limits.CALL_DATA_DEPTH} levels deep."
        )
    if call.shared is not None:
        call.shared.clear()
        call.shared.update(files)
    return _with_files(envelope(data, skill.returns), files)


def _with_files(result: Result, files: dict[str, bytes]) -> Result:
    """Attaches those of the files that the result's data names."""
    if not files:
        return result
    return replace(result, files={n: files[n] for n in texts(result.data) if n in files})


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
