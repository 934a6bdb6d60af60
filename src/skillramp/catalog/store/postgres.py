"""A PostgreSQL connection that gives up on a server which has stopped answering.

A frozen server keeps its TCP connections open and cannot enforce `statement_timeout`, so the limit
has to be on this side.
"""

import time
from collections.abc import Generator
from typing import Any

import psycopg


class TimedConnection(psycopg.Connection[Any]):
    timeout_s = float("inf")  # for each statement

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._with_deadline(gen), *args, **kwargs)

    def _with_deadline(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = time.monotonic() + self.timeout_s
        try:
            waits_for = next(steps)
            # psycopg resumes this several times a second, with 0 if nothing has arrived.
            while (ready := (yield waits_for)) or time.monotonic() < deadline:
                waits_for = steps.send(ready)
        except StopIteration as end:
            return end.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"it did not answer within {self.timeout_s:g} seconds")
