"""Makes one attempt at a skill that is not a workflow, and turns any failure into a `Result`."""

import base64
import logging
from dataclasses import replace
from typing import Any

from skillramp import limits
from skillramp.package.contract.arguments import too_deep
from skillramp.package.layout import is_safe_path
from skillramp.package.result import Result, SkillError, envelope, failure, texts
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.sandbox.pool import Pool
from skillramp.runtime.scope import Call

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


def in_worker(pool: Pool, skill: LoadedSkill, call: Call) -> Result:
    manifest = skill.manifest
    timeout_s = min(manifest.timeout_s, call.budget_s) - call.seconds
    reply: dict[str, Any] = {}
    discard = True
    worker = pool.take(skill.package)
    try:
        if not worker.loaded:
            reply = worker.load()
        if worker.loaded:
            call.ran = True
            reply = worker.request(_request(call), timeout_s)
        result = _read_reply(reply, skill, call)
        discard = not worker.loaded or bool(reply.get("retire"))
        return result
    except TimeoutError:
        call.seconds += timeout_s
        call.cut_short = call.budget_s < manifest.timeout_s
        return timed_out(skill)
    except SkillError as error:
        return failure(error.code, error.message + unknown_outcome(skill) * call.ran)
    finally:
        printed, worker.printed = worker.printed, bytearray()
        pool.give_back(skill.package, worker, discard=discard)
        if printed:
            log_output(logging.INFO, skill, call, "printed", printed.decode(errors="replace"))
        if "trace" in reply:
            log_output(logging.ERROR, skill, call, "crashed", str(reply["trace"]))


def timed_out(skill: LoadedSkill) -> Result:
    manifest = skill.manifest
    message = f"{manifest.name} timed out after {manifest.timeout_s * 1000:.0f} ms and was stopped."
    advice = unknown_outcome(skill) or " Try a smaller request, or try again later."
    return failure("TIMEOUT", message + advice)


def unknown_outcome(skill: LoadedSkill) -> str:
    if skill.manifest.safe_to_repeat:
        return ""
    return " The outcome is unknown: check whether it took effect before you call it again."


def _request(call: Call) -> dict[str, Any]:
    request: dict[str, Any] = {"params": call.params, "key": call.key}
    request["session"] = call.scope.session
    if call.shared is not None:
        request["files"] = {n: base64.b64encode(raw).decode() for n, raw in call.shared.items()}
    if call.scope.recorded:
        request["recorded"] = call.scope.recorded
    return request


def _read_reply(reply: dict[str, Any], skill: LoadedSkill, call: Call) -> Result:
    try:
        call.seconds += min(max(0.0, float(reply.get("seconds", 0))), skill.manifest.timeout_s)
        if "error" in reply:
            code, message = map(str, reply["error"])
            if skill.manifest.type == "service" and code == "DEPENDENCY_ERROR":
                message += unknown_outcome(skill)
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
    return with_files(envelope(data, skill.manifest.returns), files)


def with_files(result: Result, files: dict[str, bytes]) -> Result:
    """Attaches those of the files that the result's data names."""
    if not files:
        return result
    return replace(result, files={n: files[n] for n in texts(result.data) if n in files})


def log_output(level: int, skill: LoadedSkill, call: Call, what: str, text: str) -> None:
    shown = call.scope.memory.hide(text)[: limits.PRINTED_BYTES].rstrip()
    log.log(level, "%s %s %s:\n%s", skill.manifest.name, skill.manifest.version, what, shown)
