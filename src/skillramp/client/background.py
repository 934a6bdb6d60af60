"""A client's periodic work, and its end: by `close`, by being dropped, or with the program."""

import atexit
import logging
import os
import threading
from collections.abc import Callable, Sequence

from skillramp.errors import SkillrampError
from skillramp.runtime.fork_safe_lock import Lock

log = logging.getLogger("skillramp")

INTERVAL_S = 5

Jobs = Sequence[Callable[[], object]]


class Background:
    """Each lane has a thread. No job may hold the client, or it would never be dropped."""

    def __init__(self, lanes: Sequence[Jobs], last: Jobs) -> None:
        self._lanes, self._last = lanes, last
        self._lock = Lock()
        self._pid = 0
        self._stop = threading.Event()
        self.wake()
        atexit.register(self.close)

    def wake(self) -> None:
        """Starts the threads, and again in a forked process, which has none."""
        if self._pid == os.getpid():
            return
        with self._lock:
            if self._pid != os.getpid() and not self._stop.is_set():
                self._stop = threading.Event()
                for jobs in self._lanes:
                    threading.Thread(None, self._repeat, "skillramp", [jobs], daemon=True).start()
            self._pid = os.getpid()

    def close_soon(self) -> None:
        """For the garbage collector, which may interrupt a thread that holds any of our locks."""
        self._stop.set()

    def close(self) -> None:
        with self._lock:
            self._stop.set()
            last, self._last = self._last, ()
            for job in last:
                job()
        atexit.unregister(self.close)

    def _repeat(self, jobs: Jobs) -> None:
        said = None
        while not self._stop.wait(INTERVAL_S):
            for job in jobs:
                try:
                    job()
                except Exception as error:
                    if str(error) != said and not self._stop.is_set():
                        log.error("%s", error, exc_info=not isinstance(error, SkillrampError))
                    said = str(error)
        self.close()
