"""Shadow runs: the new version repeats stable's calls in the background, to compare the results."""

import logging
import os
import pickle
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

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
from skillramp.agent.spool import Finish
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.events import Event, ShadowEvent, new_event_id
from skillramp.core.result_paths import ResultPath, Shadow, outside, parse_path, write_path
from skillramp.core.skill.names import key
from skillramp.core.skill.result import Result, outcome

STATUS: ResultPath = ("(status)",)
FILES: ResultPath = ("(files)",)


def differences(old: Result, new: Result) -> set[ResultPath]:
    """Returns where `new` differs from `old`. A field that only `new` has is no difference."""
    if (old.status, old.error_code) != (new.status, new.error_code):
        return {STATUS}
    found = set(_walk(old.data, new.data, ()))
    if any(new.files.get(name) != content for name, content in old.files.items()):
        found.add(FILES)
    return found


def _walk(old: Any, new: Any, path: ResultPath) -> Iterator[ResultPath]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from _walk(value, new[name], (*path, name)) if name in new else [(*path, name)]
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):  # Items would then be compared with the wrong partners.
            yield (*path, None)
        else:
            for pair in zip(old, new, strict=True):
                yield from _walk(*pair, (*path, None))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path


MIN_SESSIONS = 3
MAX_TRACKED_PATHS = 5000
_NAME = re.compile(r"[^\W\d][\w-]{0,63}")


@dataclass
class _Sightings:
    results: int = 0
    sessions: set[str] = field(default_factory=set)


class FieldNames:
    """A key may leave the host if `returns` declares it, or if it recurs across sessions.

    To recur, it must look like a name, have been seen in three sessions, and have been in most
    of the results that had the object around it.
    """

    def __init__(self) -> None:
        self._declared: set[str] = set()
        self._seen: dict[ResultPath, _Sightings] = {}

    def declare(self, schema: Any) -> None:
        """Notes every name that a `returns` schema has under `properties` or `required`."""
        if isinstance(schema, dict):
            for keyword in ("properties", "required"):
                if isinstance(names := schema.get(keyword), dict | list):
                    self._declared.update(name for name in names if isinstance(name, str))
            schema = list(schema.values())
        for part in schema if isinstance(schema, list) else ():
            self.declare(part)

    def observe(self, data: Any, session: str) -> None:
        for path in sorted(set(_paths(data, ())), key=len):
            if path in self._seen or len(self._seen) < MAX_TRACKED_PATHS:
                seen = self._seen.setdefault(path, _Sightings())
                seen.results += 1
                if len(seen.sessions) < MIN_SESSIONS:
                    seen.sessions.add(session)

    def write(self, paths: Collection[ResultPath]) -> list[str]:
        """Returns the paths as text, with `*` in place of each key that may be data."""
        return sorted({write_path(self._masked(path)) for path in paths})

    def _masked(self, path: ResultPath) -> ResultPath:
        if path in (STATUS, FILES):
            return path
        return tuple(
            key if key is None or key in self._declared or self._recurs(path[:end]) else "*"
            for end, key in enumerate(path, 1)
        )

    def _recurs(self, path: ResultPath) -> bool:
        seen, parent = self._seen.get(path), self._seen.get(path[:-1])
        if not (seen and parent and _NAME.fullmatch(path[-1] or "")):
            return False
        return len(seen.sessions) >= MIN_SESSIONS and 2 * seen.results > parent.results


def _paths(data: Any, path: ResultPath) -> Iterator[ResultPath]:
    yield path
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _paths(value, (*path, name))
    elif isinstance(data, list):
        for item in data:
            yield from _paths(item, (*path, None))


log = logging.getLogger("skillramp")

# A job competes with callers for the CPU and for Python's global lock. So after each one, the
# thread rests for nine times as long as the job took. A job that took long was mostly waiting.
REST_FACTOR = 9
MAX_REST_S = 1
IDLE_S = 5


class BoundedQueue:
    """The thread exists only while there is work, so a client that runs no shadow has none."""

    def __init__(self) -> None:
        self.closed = False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._jobs: deque[tuple[Callable[[], None], int]] = deque()  # The first may be running.
        self._bytes = self._waiters = 0
        self._has_thread = False

    def has_room(self) -> bool:
        if self._pid != os.getpid():  # The parent runs what was waiting at a fork.
            self._reset()
        return len(self._jobs) < limits.SHADOW_QUEUE_CALLS and not self.closed

    def offer(self, job: Callable[[], None], size: int) -> None:
        """Queues a job that holds `size` bytes, if it fits. Call `has_room` first."""
        with self._lock:
            if (
                len(self._jobs) >= limits.SHADOW_QUEUE_CALLS
                or self._bytes + size > limits.SHADOW_QUEUE_BYTES
            ):
                return
            if not self._has_thread:
                try:
                    threading.Thread(
                        target=self._work, name="skillramp-shadow", daemon=True
                    ).start()
                except RuntimeError:  # The host has no thread to spare, or is shutting down.
                    return
                self._has_thread = True
            self._jobs.append((job, size))
            self._bytes += size
            if len(self._jobs) == 1:
                self._changed.notify_all()

    def drain(self, timeout_s: float) -> None:
        """Waits until the queue is empty or the time is up. Meanwhile the thread does not rest."""
        if self._pid == os.getpid():
            with self._changed:
                self._waiters += 1
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._jobs or self.closed, timeout_s)
                self._waiters -= 1

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._jobs, IDLE_S):
                    self._has_thread = False
                    return
            started = time.monotonic()
            try:
                if not self.closed:
                    self._jobs[0][0]()
            except Exception:
                log.exception("a shadow run failed")
            rest_s = min(REST_FACTOR * (time.monotonic() - started), MAX_REST_S)
            with self._changed:
                self._bytes -= self._jobs.popleft()[1]
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiters or self.closed, rest_s)


DRAIN_S = 3

_Report = Callable[[Event, Finish], None]


class _NoComparison(Exception):
    """A run did not take place, for a reason that says nothing about the new version."""


class ShadowRunner:
    def __init__(self, source: SkillSource, host: Host) -> None:
        self._source = source
        # With a runtime of their own, shadow runs use none of the callers' workers or rate limits.
        self._runtime = Runtime(host)
        self._queue = BoundedQueue()
        self._field_names = lru_cache(64)(lambda skill, version: FieldNames())

    def submit(self, record: CallRecord, scope: CallingSession, report: _Report) -> None:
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

    def _compare(self, shadow: Shadow, copy: bytes, scope: CallingSession, report: _Report) -> None:
        given, result, succeeded, values = pickle.loads(copy)
        stable = Result(**result)
        if self._shadow_of(stable) != shadow:  # It was stopped while this call waited.
            return
        memory = SessionMemory(succeeded, values=values, secrets=scope.memory.secrets)
        scope = CallingSession(scope.resolve, id=scope.id, grants=scope.grants, memory=memory)
        names = self._field_names(stable.skill, shadow.version)
        names.observe(stable.data, scope.id)
        run = partial(self._run, scope, names, str(stable.skill), given)
        stable_failed, paths = _failed(stable), set()
        try:
            new = run(shadow.version)
            if _failed(new):
                # If stable fails now too, the cause is an outage or this host's load.
                stable_failed = stable_failed or _failed(run(stable.version))
            elif not stable_failed:
                ignored = [parse_path(each) for each in shadow.ignore]
                if paths := outside(differences(stable, new), ignored):
                    paths = _without_noise(paths, stable, run(stable.version))
        except _NoComparison:
            return
        event = ShadowEvent(
            id=new_event_id(),
            session=scope.id,
            skill=str(stable.skill),
            version=shadow.version,
            failed=_failed(new),
            stable_failed=stable_failed,
            error_code=new.error_code if _failed(new) else None,
        )

        def write_paths() -> None:
            """Runs when the event is spooled, since more names may have recurred by then."""
            written = names.write(paths)[: limits.SHADOW_EVENT_PATHS]
            event.paths = tuple(memory.hide(path)[: limits.SHADOW_PATH_CHARS] for path in written)

        if not self._queue.closed:
            report(event, write_paths)

    def _run(
        self, scope: CallingSession, names: FieldNames, name: str, given: Any, version: str | None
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

        call = PendingCall(replace(scope, resolve=resolve), forced=True)
        result = self._runtime.call(call, name, given, version)
        if result.error_code == "RATE_LIMITED":
            raise _NoComparison
        return result


def _without_noise(paths: set[ResultPath], first: Result, second: Result) -> set[ResultPath]:
    """Leaves out what also differs between two runs of stable, such as a timestamp."""
    noise = differences(first, second)
    if STATUS in noise:
        raise _NoComparison
    return outside(paths, noise)


def _failed(result: Result) -> bool:
    is_error = outcome(result.status, result.error_code) == "error"
    return is_error or result.error_code == "UNAVAILABLE"
