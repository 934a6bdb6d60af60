"""Takes a call from a name and raw parameters to a `Result`: checks, guards and fallbacks."""

import copy
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from skillramp.agent.runtime import call_secrets, execute, tracing
from skillramp.agent.runtime.async_caller import Cancelled
from skillramp.agent.runtime.call_limits import CircuitBreaker, RateLimiter
from skillramp.agent.runtime.calling_session import BrokenRelease, CallRecord, PendingCall, Resolved
from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.runtime.idempotency import IdempotencyKeys
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.agent.runtime.sandbox.isolation import Host
from skillramp.agent.runtime.sandbox.workers import Pool
from skillramp.core import limits
from skillramp.core.errors import NotFound, SkillrampError
from skillramp.core.skill import arguments
from skillramp.core.skill.names import key
from skillramp.core.skill.result import CANCELLED, CODES, Result, SkillError, failure, outcome

Confirm = Callable[[str, Mapping[str, Any]], bool | Awaitable[bool]]

_ERRORS_TO_FALL_BACK = 2
_RETRY_PAUSES_S = (0.05, 0.2)
_FAILED_ASSERTION = ("success", "needs_confirmation")  # the status before and after the check
_TRACEBACK = "Traceback (most recent call last)"
# A shorter variable is a setting such as a region, and hiding it would garble ordinary results.
_SHORTEST_SECRET_VARIABLE = 12


class Runtime:
    def __init__(
        self,
        host: Host,
        confirm: Confirm | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.pool = Pool(host, clock)
        self.breaker = CircuitBreaker(clock)
        self.host, self._confirm = host, confirm
        self._rates, self.keys = RateLimiter(clock), IdempotencyKeys()

    def call(self, call: PendingCall, name: str, given: Any, version: str | None = None) -> Result:
        if call.session.is_traced and (tracer := tracing.hosts_tracer()):
            return tracing.in_span(tracer, call, lambda: self._call(call, name, given, version))
        return self._call(call, name, given, version)

    def _call(self, call: PendingCall, name: str, given: Any, version: str | None) -> Result:
        try:
            found = call.found = call.session.resolve(name, version)
        except NotFound as error:
            return failure("NOT_FOUND", str(error))
        except (SkillrampError, OSError) as error:
            result = _unavailable(name, call, error)
            # A failed download is not reported: in an outage, only stable would be in the cache.
            if isinstance(error, BrokenRelease):
                result = replace(result, skill=error.skill, version=error.version)
                call.session.report(
                    CallRecord(result, {}, 0, call.forced, indirect=bool(call.callers))
                )
            return result
        try:
            self._prepare(found.skill, call, given)
        except SkillError as error:
            return self._finish(found.skill, call, failure(error.code, error.message))
        if call.key is None:
            return self._call_or_fall_back(found, call)
        try:
            run = partial(self._call_or_fall_back, found, call)
            return self.keys.run_once(found.skill, call, run)
        except SkillError as error:
            return failure(error.code, error.message)
        except HostError as error:
            return _unavailable(found.skill.manifest.name, call, error)
        except Cancelled:
            return execute.cancelled(found.skill, call)

    def _prepare(self, skill: LoadedSkill, call: PendingCall, given: Any) -> None:
        """Sets `call.params`. Raises `SkillError` if they are wrong or the call is not allowed."""
        manifest, memory = skill.manifest, call.session.memory
        # This comes first, so that sensitive values are hidden in the refusals below too.
        given = arguments.as_object(given)
        call.given = None if call.shared else given  # a step may also need earlier steps' files
        if skill.has_secrets:  # A conversion changes values, drops unknown keys, and may fail.
            call_secrets.learn(call, manifest.parameters, skill.with_real_names(given))
        call.params = skill.shape(given, memory.recall(skill))
        if skill.has_secrets:
            call_secrets.learn(call, manifest.parameters, call.params)
            if call.outer:
                call_secrets.learn_passed_on(call.outer)
        if manifest.access.env:
            values = (self.host.environ.get(name, "") for name in manifest.access.env)
            memory.learn_secrets({v for v in values if len(v) >= _SHORTEST_SECRET_VARIABLE})
        if len(call.callers) >= limits.CALL_NESTING:
            message = (
                f"Workflows and fallbacks may nest {limits.CALL_NESTING} deep, and {manifest.name}"
            )
            raise SkillError(f"{message} is deeper in {call.callers[0]}.", "INTERNAL_ERROR")
        if skill.key in call.callers:
            chain = " -> ".join((*call.callers, skill.key))
            raise SkillError(f"Skills call each other without end: {chain}.", "INTERNAL_ERROR")
        if manifest.permission and manifest.permission not in call.session.grants:
            message = f"{manifest.name} needs the permission {manifest.permission}"
            raise SkillError(f"{message}, which this session lacks.", "PERMISSION_DENIED")
        if todo := [name for name in manifest.requires if key(name) not in memory.succeeded]:
            message = f"Call {' and '.join(todo)} first, and then {manifest.name}."
            raise SkillError(message, "PREREQUISITE_MISSING")
        try:
            skill.check_parameters(call.params)
        except SkillError:
            call_secrets.learn_passed_on(call)
            if memory.secrets and not skill.has_secrets:  # The same fault is told without them.
                skill.check_parameters(call.params, memory.secrets)
            raise

    def _call_or_fall_back(self, found: Resolved, call: PendingCall) -> Result:
        skill = found.skill
        if self._should_fall_back(found, call):
            if self._is_open(found):  # it still counts against the release
                self._finish(
                    skill, call, failure("UNAVAILABLE", "Its fallback was called instead.")
                )
            return self._fall_back(skill, call)
        try:
            self._admit(found, call)
            unchecked = self._run(skill, call)
            result = skill.check_result(unchecked)
            call.assertion_failed = (unchecked.status, result.status) == _FAILED_ASSERTION
        except SkillError as error:
            result = failure(error.code, error.message)
        except (SkillrampError, OSError) as error:
            result = _unavailable(skill.manifest.name, call, error)
        except Cancelled:
            result = execute.cancelled(skill, call)
        if result.error_code == CANCELLED:
            # It says nothing to the breaker, and nothing at all unless the skill had begun.
            return self._finish(skill, call, result) if call.ran else result
        counts_as = outcome(result.status, result.error_code)
        if not (call.forced or call.cut_short) and (call.ran or counts_as == "error"):
            self.breaker.record(skill.key, found.digest, found.trial_session, counts_as)
            if counts_as == "error":
                call.session.memory.errors[skill.key, skill.manifest.version] += 1
        result = self._finish(skill, call, result)
        # A write that failed may still have happened, so its caller must be told.
        repeatable = counts_as == "error" and skill.manifest.safe_to_repeat
        if repeatable and self._should_fall_back(found, call):
            return self._fall_back(skill, call)
        return result

    def _is_open(self, found: Resolved) -> bool:
        return self.breaker.is_open(found.skill.key, found.digest, found.trial_session)

    def _should_fall_back(self, found: Resolved, call: PendingCall) -> bool:
        skill = found.skill
        if not skill.manifest.fallback or call.forced or call.cut_short:
            return False
        errors = call.session.memory.errors[skill.key, skill.manifest.version]
        if errors < _ERRORS_TO_FALL_BACK and not self._is_open(found):
            return False
        try:
            other = call.session.resolve(skill.manifest.fallback, None).skill
        except (SkillrampError, OSError):
            return False
        return other.key not in (skill.key, *call.callers)

    def _fall_back(self, skill: LoadedSkill, call: PendingCall) -> Result:
        inner = replace(call, callers=(*call.callers, skill.key), seconds=0, steps=[], found=None)
        result = self.call(inner, str(skill.manifest.fallback), call.params)
        call.seconds += inner.seconds
        call.ran, call.cut_short, call.host_problem = inner.ran, inner.cut_short, inner.host_problem
        return result

    def _admit(self, found: Resolved, call: PendingCall) -> None:
        skill, manifest = found.skill, found.skill.manifest
        call.stop_if_cancelled()
        if skill.incomplete:
            raise SkillError(f"The skill is broken: {skill.incomplete.message}.", "INTERNAL_ERROR")
        # Nobody is asked about a call that the breaker will refuse anyway.
        is_open = not call.forced and self._is_open(found)
        if self._confirm and not manifest.safe_to_repeat and not is_open:
            agreed = self._confirm(manifest.name, copy.deepcopy(call.params))
            if not (_awaited(agreed, call) if inspect.isawaitable(agreed) else agreed):
                raise SkillError(f"The user declined to run {manifest.name}.", "PERMISSION_DENIED")
        if manifest.rate_limit and not is_open:
            self._rates.admit(skill.key, manifest.rate_limit)
        if not call.forced:
            self.breaker.admit(skill.key, found.digest, found.trial_session, manifest.timeout_s)

    def _run(self, skill: LoadedSkill, call: PendingCall) -> Result:
        manifest = skill.manifest
        if manifest.type == "instructions":
            return execute.instructions(skill, call.params)
        if manifest.type == "workflow":
            return execute.run_workflow(skill, call, self.call)
        result = execute.in_worker(self.pool, skill, call)
        for pause in _RETRY_PAUSES_S if manifest.safe_to_repeat else ():
            # Only a dependency may do better a moment later, and all attempts share the timeout.
            if result.error_code != "DEPENDENCY_ERROR" or call.seconds > manifest.timeout_s / 2:
                break
            time.sleep(pause)
            result = execute.in_worker(self.pool, skill, call)
        return result

    def _finish(self, skill: LoadedSkill, call: PendingCall, result: Result) -> Result:
        manifest, memory = skill.manifest, call.session.memory
        code, message = result.error_code, result.error_message
        if result.status != "success":
            call_secrets.learn_passed_on(call)
        if message is not None:
            if _TRACEBACK in message:
                execute.log_output(logging.ERROR, skill, call, "failed", message)
                message = message.partition(_TRACEBACK)[0].strip() or "The skill failed."
            message = _storable_text(memory.hide(message), limits.ERROR_MESSAGE_CHARS)
        if code is None:
            memory.succeeded.add(skill.key)
        elif code not in CODES:
            code = _storable_text(memory.hide(code), limits.ERROR_CODE_CHARS)
        # After `needs_input`, the parameters that were given need not be asked for again.
        if result.status != "failed":
            memory.remember(skill, call.params)
        result = Result(
            result.status, result.data, code, message, manifest.version, manifest.name, result.files
        )
        if call.steps:
            execute.report_steps(call, result)
        call.session.report(
            CallRecord(
                result,
                call.params,
                call.seconds,
                call.forced,
                call.assertion_failed,
                given=call.given if call.ran and not call.host_problem else None,
                host_problem=call.host_problem,
                event_id=call.event_id,
                indirect=bool(call.callers),
            )
        )
        call.event_id = None  # A fallback is a call of its own.
        return result


def _awaited(answer: Awaitable[bool], call: PendingCall) -> object:
    """Returns what an async `confirm` answers. Its coroutine is truthy, but has asked nobody."""
    if call.awaited_by:
        return call.awaited_by.wait_for(answer)
    if inspect.iscoroutine(answer):
        answer.close()
    raise SkillrampError("`confirm` is async, so this host must use `acall` or `aanswer`")


def _unavailable(name: str, call: PendingCall, error: Exception) -> Result:
    """No circuit breaker counts this, so a host works again as soon as its problem is mended."""
    if isinstance(error, HostError):
        call.host_problem = error.cause
    return failure("UNAVAILABLE", f"{name} cannot run now: {error}")


def _storable_text(text: str, limit: int) -> str:
    """Cuts the text, and replaces the characters that UTF-8 or a database cannot hold."""
    return text[:limit].encode(errors="replace").decode().replace("\0", "?")
