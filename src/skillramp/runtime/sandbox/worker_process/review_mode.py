"""During review, a process measures its coverage, has no network, and may not fork."""

import sys
from typing import Any

import coverage

from skillramp.runtime.sandbox.worker_process.offline import go_offline, replies


class ReviewMode:
    """Starts measuring the coverage of the Python files below the working directory."""

    def __init__(self, data_file: str) -> None:
        go_offline()
        sys.addaudithook(_refuse_forks)
        self.coverage = coverage.Coverage(
            data_file, data_suffix=True, branch=True, config_file=False, source=["."]
        )
        self.coverage.set_option("run:relative_files", True)
        self.coverage.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
        self.coverage.start()

    def before_call(self, request: dict[str, Any]) -> None:
        replies[:] = request.get("recorded", ())


def _refuse_forks(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that refuses a bare fork, after which both processes would run the tests."""
    if event in ("os.fork", "os.forkpty"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not caller.startswith("multiprocessing."):
            raise RuntimeError("it forks, which review refuses; use subprocess or multiprocessing")
