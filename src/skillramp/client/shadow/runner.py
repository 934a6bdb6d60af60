"""Repeats a call with the new version in the background, and reports how the two compare."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from skillramp import limits
from skillramp.client.shadow import compare
from skillramp.client.shadow.field_names import FieldNames
from skillramp.client.shadow.queue import BoundedQueue
from skillramp.client.sources.base import Source
from skillramp.errors import SkillrampError
from skillramp.package.names import key
from skillramp.package.result import Result, outcome
from skillramp.runtime.calls import Runtime
from skillramp.runtime.sandbox.isolation import Host
from skillramp.runtime.scope import BrokenRelease, Call, CallRecord, Resolved, Scope, SessionMemory
from skillramp.snapshot.shadow import ResultPath, Shadow, outside, parse_path

DRAIN_S = 3

Report = Callable[[dict[str, Any]], None]


class _NoComparison(Exception):
    """A run did not take place, for a reason that says nothing about the new version."""


class ShadowRunner:
    def __init__(self, source: Source, host: Host) -> None:
        self._source = source
        # With a runtime of their own, shadow runs use none of the callers' workers or rate limits.
        self._runtime = Runtime(host)
        self._queue = BoundedQueue()
        self._field_names = lru_cache(64)(lambda skill, version: FieldNames())

    def submit(self, record: CallRecord, scope: Scope, report: Report) -> None:
        """Queues a comparison, if the call's skill has a shadow. The caller waits for a copy."""
        shadow = self._shadow_of(record.result)
        if shadow and record.given is not None and self._queue.has_room():
            # The caller may change the data, and later calls change the session's memory.
            memory = scope.memory
            copy = pickle.dumps(
                (record.given, vars(record.result), memory.succeeded, memory.values)
            )
            self._queue.offer(partial(self._compare, shadow, copy, scope, report), len(copy))

    def drain(self) -> None:
        self._queue.drain(DRAIN_S)

    def end_idle_workers(self) -> None:
        self._runtime.pool.end_idle()

    def close(self) -> None:
        self.drain()
        self._queue.closed = True
        self._runtime.pool.close()

    def _shadow_of(self, result: Result) -> Shadow | None:
        snapshot = self._source.snapshot
        state = snapshot.skills.get(key(result.skill or ""))
        if state and state.shadow and result.version == state.now.stable:
            return state.shadow if snapshot.caller.role == "agent" else None
        return None

    def _compare(self, shadow: Shadow, copy: bytes, scope: Scope, report: Report) -> None:
        given, result, succeeded, values = pickle.loads(copy)
        stable = Result(**result)
        if self._shadow_of(stable) != shadow:  # It was stopped while this call waited.
            return
        memory = SessionMemory(succeeded, values=values, secrets=scope.memory.secrets)
        scope = Scope(scope.resolve, session=scope.session, grants=scope.grants, memory=memory)
        names = self._field_names(stable.skill, shadow.version)
        names.observe(stable.data, scope.session)
        run = partial(self._run, scope, names, str(stable.skill), given)
        stable_failed, paths = _failed(stable), set()
        try:
            new = run(shadow.version)
            if _failed(new):
                # If stable fails now too, the cause is an outage or this host's load.
                stable_failed = stable_failed or _failed(run(stable.version))
            elif not stable_failed:
                ignored = [parse_path(each) for each in shadow.ignore]
                if paths := outside(compare.differences(stable, new), ignored):
                    paths = _without_noise(paths, stable, run(stable.version))
        except _NoComparison:
            return
        if not self._queue.closed:
            event: dict[str, Any] = {
                "type": "shadow",
                "skill": stable.skill,
                "version": shadow.version,
            }
            event |= {"failed": _failed(new), "stable_failed": stable_failed}
            # Written when the event is spooled, since more names may have recurred by then.
            event["paths"] = partial(_write_paths, names, paths, memory)
            report(event)

    def _run(
        self, scope: Scope, names: FieldNames, name: str, given: Any, version: str | None
    ) -> Result:
        def resolve(wanted: str, chosen: str | None) -> Resolved:
            try:
                found = scope.resolve(wanted, chosen)
            except BrokenRelease:
                raise
            except (SkillrampError, OSError):
                raise _NoComparison from None
            # Review checks this too, but a session may have another version of a workflow's step.
            if not found.skill.manifest.only_reads:
                raise _NoComparison
            names.declare(found.skill.manifest.returns)
            return found

        call = Call(replace(scope, resolve=resolve), forced=True)
        result = self._runtime.call(call, name, given, version)
        if result.error_code == "RATE_LIMITED":
            raise _NoComparison
        return result


def _without_noise(paths: set[ResultPath], first: Result, second: Result) -> set[ResultPath]:
    """Leaves out what also differs between two runs of stable, such as a timestamp."""
    noise = compare.differences(first, second)
    if compare.STATUS in noise:
        raise _NoComparison
    return outside(paths, noise)


def _failed(result: Result) -> bool:
    is_error = outcome(result.status, result.error_code) == "error"
    return is_error or result.error_code == "UNAVAILABLE"


def _write_paths(names: FieldNames, paths: set[ResultPath], memory: SessionMemory) -> list[str]:
    written = names.write(paths)[: limits.SHADOW_EVENT_PATHS]
    return [memory.hide(path)[: limits.SHADOW_PATH_CHARS] for path in written]
