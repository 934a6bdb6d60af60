"""Shadow runs: the new version repeats stable's calls in the background, to compare the results."""

import math
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, TypeVar

from msgspec import structs

from skillramp.agent.client.result_differences import (
    differences,
    has_same_status,
)
from skillramp.agent.client.shadow_field_names import FieldNames
from skillramp.agent.client.shadow_queue import BoundedQueue
from skillramp.agent.client.sources import SkillSource
from skillramp.agent.runtime.calling_session import (
    BrokenRelease,
    CallingSession,
    CallRecord,
    PendingCall,
    Resolved,
    SessionMemory,
)
from skillramp.agent.runtime.calls import Runtime
from skillramp.agent.runtime.sandbox.isolation import Host
from skillramp.agent.runtime.sandbox.worker_process.process_limits import cpu_seconds_of_children
from skillramp.agent.runtime.sandbox.workers import TERMINATED
from skillramp.agent.spool import Finish
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.events import Event, HostCause, ShadowCause, ShadowEvent, new_event_id
from skillramp.core.result_paths import ResultPath, Shadow, outside, parse_path
from skillramp.core.skill.names import key
from skillramp.core.skill.result import Result, outcome

DRAIN_S = 3
# A call is taken to be waiting if the host's workers use less than this share of a CPU for so long.
WAITING_SHARE = 0.05
WAITING_S = 0.5

T = TypeVar("T")
_Report = Callable[[Event, Finish | None], None]
_Cause = Literal[HostCause, ShadowCause]


class _NoComparison(Exception):
    """A run did not take place, for a reason that says nothing about the new version."""

    def __init__(self, cause: _Cause) -> None:
        self.cause = cause


@dataclass
class _Learned:
    """What a host has seen of one skill's results."""

    names: FieldNames = field(default_factory=FieldNames)
    unordered: set[ResultPath] = field(default_factory=set)


@dataclass
class _Comparison:
    """A job for the queue. `event` says why there is no comparison, until there is one."""

    work: "Callable[[_Comparison], None]"
    shadow: Shadow
    copy: bytes
    scope: CallingSession
    report: _Report
    event: ShadowEvent
    started: (
        "dict[str, Future[Result]]"  # by skill and version, the runs that began beside the call
    )

    def __call__(self) -> None:
        self.work(self)


class ShadowRunner:
    def __init__(self, source: SkillSource, host: Host) -> None:
        self._source = source
        # With a runtime of their own, shadow runs use none of the callers' workers or rate limits.
        self._runtime = Runtime(host)
        self._queue = BoundedQueue[_Comparison]()
        self._learned = lru_cache(64)(lambda skill, version: _Learned())
        self.called: set[str] = set()  # the names that have had their `first_call`
        self._started: dict[int, dict[str, Future[Result]]] = {}  # by the thread of a first call

    @contextmanager
    def first_call(self, call: PendingCall, name: str) -> Iterator[None]:
        """Starts the shadow runs beside this call, if it turns out to be slow and to need no CPU.

        A host that lives for one session would otherwise exit before they end.
        """
        ended = threading.Event()
        started = self._started[threading.get_ident()] = {}
        if state := self._source.snapshot.skills.get(key(name)):
            self.called.add(name)
            if state.shadow:
                _in_thread(partial(self._start_while_it_waits, call, name, ended, started))
        try:
            yield
        finally:
            ended.set()
            self._started.pop(threading.get_ident(), None)

    def submit(self, record: CallRecord, scope: CallingSession, report: _Report) -> None:
        """Queues a comparison, if the call's skill has a shadow. The caller waits for a copy."""
        result = record.result
        shadow = self._shadow_of(result.skill, result.version)
        if shadow and record.given is not None and self._queue.has_room():
            # The caller may change the data, and later calls change the session's memory.
            memory = scope.memory
            copy = pickle.dumps((record.given, vars(result), memory.succeeded, memory.values))
            event = ShadowEvent(
                id=new_event_id(),
                session=scope.id,
                skill=str(result.skill),
                version=shadow.version,
                failed=True,  # for both, so that no catalog takes it for a comparison
                stable_failed=True,
                not_compared="host_exited",
            )
            started = self._started.get(threading.get_ident(), {})
            job = _Comparison(self._compare, shadow, copy, scope, report, event, started)
            self._queue.offer(job, len(copy))

    def drain(self) -> None:
        self._queue.drain(DRAIN_S)

    def end_idle_workers(self) -> None:
        self._runtime.pool.end_idle()

    def close(self) -> None:
        self.drain()
        for job in self._queue.close():
            job.report(structs.replace(job.event), None)  # A running job may still change its own.
        self._runtime.pool.close()

    def _shadow_of(self, name: str | None, version: str | None) -> Shadow | None:
        snapshot = self._source.snapshot
        state = snapshot.skills.get(key(name or ""))
        if state and state.shadow and version == state.now.stable:
            return state.shadow if snapshot.caller.role == "agent" else None
        return None

    def _start_while_it_waits(
        self,
        call: PendingCall,
        name: str,
        ended: threading.Event,
        started: "dict[str, Future[Result]]",
    ) -> None:
        before = math.inf
        while not ended.wait(WAITING_S) and (used := cpu_seconds_of_children()) is not None:
            if call.ran and 0 <= used - before < WAITING_SHARE * WAITING_S:
                stable = call.session.resolve(name, None).skill.manifest
                if shadow := self._shadow_of(stable.name, stable.version):
                    names = self._learned(stable.name, shadow.version).names
                    for version in (shadow.version, stable.version):
                        given, memory = deepcopy((call.given, call.session.memory))
                        scope = replace(call.session, memory=memory)
                        run = partial(self._run, scope, names, stable.name, given, version)
                        started[f"{stable.name} {version}"] = _in_thread(run)
                return
            before = used

    def _compare(self, job: _Comparison) -> None:
        given, result, succeeded, values = pickle.loads(job.copy)
        stable = Result(**result)
        if self._shadow_of(stable.skill, stable.version) != job.shadow:  # It was stopped meanwhile.
            return
        memory = SessionMemory(succeeded, values=values, secrets=job.scope.memory.secrets)
        scope = replace(job.scope, memory=memory)
        learned = self._learned(stable.skill, job.shadow.version)
        learned.names.observe(stable.data, scope.id)

        def run(version: str | None) -> Result:
            if early := job.started.pop(f"{stable.skill} {version}", None):
                return early.result()
            return self._run(scope, learned.names, job.event.skill, given, version)

        try:
            found, paths = _judge(job, stable, run, learned.unordered)
        except _NoComparison as error:
            found, paths = structs.replace(job.event, not_compared=error.cause), set()

        def write_paths() -> None:
            """Runs again when the event is sent, since more names may have recurred by then."""
            written = learned.names.write(paths)[: limits.SHADOW_EVENT_PATHS]
            known = SessionMemory(secrets=(*memory.secrets, *job.scope.memory.secrets))
            found.paths = tuple(known.hide(path)[: limits.SHADOW_PATH_CHARS] for path in written)
            found.error_code = known.hide_in_code(found.error_code)
            found.redacted = job.scope.memory.is_sensitive

        if not self._queue.closed:
            write_paths()
            job.report(found, write_paths)

    def _run(
        self, scope: CallingSession, names: FieldNames, name: str, given: Any, version: str | None
    ) -> Result:
        def resolve(wanted: str, chosen: str | None) -> Resolved:
            try:
                found = scope.resolve(wanted, chosen)
            except (SkillrampError, OSError) as error:
                if chosen is None or isinstance(error, BrokenRelease):  # a step fails as usual
                    raise
                raise _NoComparison("catalog_unreachable") from None
            # Review checks this too, but a session may have another version of a workflow's step.
            if not found.skill.manifest.only_reads:
                raise _NoComparison("step_writes")
            names.declare(found.skill.manifest.returns)
            return found

        unreported = replace(scope, resolve=resolve, report=lambda record: None, is_traced=False)
        call = PendingCall(unreported, forced=True)
        result = self._runtime.call(call, name, given, version)
        if call.host_problem:
            raise _NoComparison(call.host_problem)
        if TERMINATED in (result.error_message or ""):
            raise _NoComparison("host_exited")
        if result.error_code == "RATE_LIMITED":
            raise _NoComparison("rate_limited")
        return result


def _judge(
    job: _Comparison,
    stable: Result,
    run: Callable[[str | None], Result],
    unordered: set[ResultPath],
) -> tuple[ShadowEvent, set[ResultPath]]:
    """Runs the new version, and stable again if that failed or differed."""
    new, stable_failed = run(job.shadow.version), _failed(stable)
    ignored, paths = [parse_path(each) for each in job.shadow.ignore], set[ResultPath]()
    if not stable_failed and (_failed(new) or outside(differences(stable, new), ignored)):
        job.event.not_compared = "unconfirmed"
        again = run(stable.version)
        if _failed(new):  # If stable fails now too, the cause is an outage or this host's load.
            stable_failed = _failed(again)
        elif has_same_status(stable, again):
            paths = outside(differences(stable, new, again, unordered), ignored)
        else:
            raise _NoComparison("unsteady")
    event = structs.replace(job.event, failed=False, stable_failed=stable_failed, not_compared=None)
    if _failed(new):
        event.failed, event.error_code = True, new.error_code
    return event, paths


def _in_thread(work: Callable[[], T]) -> "Future[T]":
    """Unlike an executor's thread, this one does not keep the host from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="skillramp-shadow", daemon=True).start()
    except RuntimeError:  # The host has no thread to spare, or is shutting down.
        future.set_exception(_NoComparison("host_exited"))
    return future


def _failed(result: Result) -> bool:
    is_error = outcome(result.status, result.error_code) == "error"
    return is_error or result.error_code == "UNAVAILABLE"
