"""Runs a client's periodic jobs until it is closed, garbage-collected, or the program ends."""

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
    """Gives each list of jobs a thread. A job that referenced the client would keep it alive."""

    def __init__(self, threads: Sequence[Jobs], on_close: Jobs) -> None:
        self._threads, self._on_close = threads, on_close
        self._lock = Lock()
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
