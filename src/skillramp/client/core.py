"""The parts that a client and all of its sessions share."""

import logging
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

from skillramp import limits
from skillramp.client.background import Background
from skillramp.client.session_revisions import SessionRevisions
from skillramp.client.shadow.runner import ShadowRunner
from skillramp.client.skill_cache import SkillCache
from skillramp.client.sources.base import Source
from skillramp.client.sources.working_tree import WorkingTreeSource
from skillramp.runtime.calls import Runtime
from skillramp.snapshot.model import Caller

log = logging.getLogger("skillramp")


class ClientCore:
    """Closes itself once neither its client nor any of its sessions is referenced."""

    def __init__(self, source: Source, runtime: Runtime, embeddings: str | None) -> None:
        self.source, self.runtime = source, runtime
        self.sessions, self.skills = SessionRevisions(source), SkillCache(source, embeddings)
        self.shadows = ShadowRunner(source, runtime.host)
        self._should_warn = not isinstance(source, WorkingTreeSource)
        self._executors: dict[int, ThreadPoolExecutor] = {}
        self._dropped_batches = 0
        # Two threads, so that a backlog of events never delays the news of a rollback.
        threads = (
            (source.refresh, runtime.pool.end_idle, self.shadows.end_idle_workers),
            (source.flush, self.sessions.announce, self.skills.prefetch),
        )
        on_close = (self.shadows.close, runtime.pool.close, source.close)
        self.background = Background(threads, on_close)
        weakref.finalize(self, self.background.close_soon)

    def executor(self) -> ThreadPoolExecutor:
        """Returns this process's threads for `acall`. An event loop's own pool is too small."""
        if (pid := os.getpid()) not in self._executors:
            self._executors[pid] = ThreadPoolExecutor(limits.ASYNC_CALLS, "skillramp-call")
        return self._executors[pid]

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
        self._executors = {}  # An executor's threads end when it is garbage-collected.
        self.background.close()
