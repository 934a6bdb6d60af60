"""The parts that a client and all of its sessions share, and the thread that keeps them current."""

import atexit
import logging
import os
import threading
import weakref
from collections.abc import Callable, Sequence

from skillramp.agent.client.session_revisions import OpenSessions
from skillramp.agent.client.shadow import ShadowRunner
from skillramp.agent.client.skill_cache import SkillCache
from skillramp.agent.client.sources import SkillSource, WorkingTreeSource
from skillramp.agent.runtime.calls import Runtime
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.sandbox.trial import warn_if_none_holds
from skillramp.core.errors import SkillrampError
from skillramp.core.snapshot import Caller

log = logging.getLogger("skillramp")

INTERVAL_S = 5

Jobs = Sequence[Callable[[], object]]


class Background:
    """Gives each list of jobs a thread. A job that referenced the client would keep it alive."""

    def __init__(self, threads: Sequence[Jobs], on_close: Jobs) -> None:
        self._threads, self._on_close = threads, on_close
        self._lock = ForkSafeLock()
        self._pid = 0
        self._stop = threading.Event()
        self.start()
        atexit.register(self.close)

    def start(self) -> None:
        """Starts the threads unless this process has them. A forked process inherits none."""
        if self._pid == os.getpid():
            return
        with self._lock:
            if self._pid != os.getpid() and not self._stop.is_set():
                self._stop = threading.Event()
                for jobs in self._threads:
                    threading.Thread(None, self._repeat, "skillramp", [jobs], daemon=True).start()
            self._pid = os.getpid()

    def close_soon(self) -> None:
        """Has a thread close it. The garbage collector may run while one of our locks is held."""
        self._stop.set()

    def close(self) -> None:
        with self._lock:
            self._stop.set()
            jobs, self._on_close = self._on_close, ()
            for job in jobs:
                job()
        atexit.unregister(self.close)

    def _repeat(self, jobs: Jobs) -> None:
        last_logged = None
        while not self._stop.wait(INTERVAL_S):
            for job in jobs:
                try:
                    job()
                except Exception as error:
                    if str(error) != last_logged and not self._stop.is_set():
                        log.error("%s", error, exc_info=not isinstance(error, SkillrampError))
                    last_logged = str(error)
        self.close()


class ClientCore:
    """Closes itself once neither its client nor any of its sessions is referenced."""

    def __init__(self, source: SkillSource, runtime: Runtime, embeddings: str | None) -> None:
        self.source, self.runtime = source, runtime
        if runtime.host.require_sandbox:
            warn_if_none_holds()
        runtime.keys.shared = source.keys
        self.sessions, self.skills = OpenSessions(source), SkillCache(source, embeddings)
        self.shadows = ShadowRunner(source, runtime.host)
        self._should_warn = not isinstance(source, WorkingTreeSource)
        self._dropped_batches = 0
        # Two threads, so that a backlog of events never delays the news of a rollback.
        threads = (
            (source.refresh, runtime.pool.end_idle, self.shadows.end_idle_workers),
            (source.flush, self.sessions.announce, self.skills.prefetch),
        )
        on_close = (self.shadows.close, runtime.pool.close, source.close)
        self.background = Background(threads, on_close)
        weakref.finalize(self, self.background.close_soon)

    def flush(self) -> bool:
        """Returns whether every event since the last call has been sent."""
        self.shadows.drain()
        sent = self.source.flush()
        self.sessions.announce()
        before, self._dropped_batches = self._dropped_batches, self.source.dropped_batches
        return sent and before == self._dropped_batches

    def warn_that_nothing_is_reported(self, caller: Caller) -> None:
        """Logs, once, that this caller's sessions get canaries but give no evidence."""
        if self._should_warn:
            self._should_warn = False
            who = f"this token has the role {caller.role}"
            log.warning(
                "%s, so calls, feedback and measures are not reported, although sessions still "
                "get canaries; use a token with the role agent",
                "this client has no token" if caller.role == "anonymous" else who,
            )

    def close(self) -> None:
        self.background.close()
