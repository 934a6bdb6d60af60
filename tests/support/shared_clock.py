"""A clock that a test moves for several processes, and a server that runs on it."""

import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from skillramp.catalog.controller import tick
from skillramp.catalog.server import Options, serve
from skillramp.catalog.sync.branch import Branch


@dataclass
class SharedClock:
    """The real time, plus one second for each byte of `file`, which no reader sees half-written."""

    file: Path

    def __post_init__(self):
        self.file.touch()

    def __call__(self):
        return time.time() + self.file.stat().st_size

    def skip(self, seconds):
        with self.file.open("ab") as file:
            file.write(bytes(seconds))


if __name__ == "__main__":
    file, root, port = sys.argv[1:]
    tick.MIN_OUTAGE_S = math.inf  # or the controller would take each skip for its own outage
    options = Options(
        Branch(Path(root)),
        "127.0.0.1",
        int(port),
        interval_s=0.2,
        rate_limit=1_000_000,
        keep_events_s=86400,
        behind_proxy=False,
        clock=SharedClock(Path(file)),
    )
    serve(options)
