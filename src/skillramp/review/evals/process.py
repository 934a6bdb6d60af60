"""Runs one agent process within a time limit and a limit on its output."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillramp import limits
from skillramp.review.evals.transcript import AgentFailed


class LimitExceeded(AgentFailed):
    """The run was stopped. Trying it again would cost as much, so it is not retried."""


class Limits(NamedTuple):
    timeout_s: float
    cancelled: threading.Event


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_process(
    command: Sequence[str], stdin: str, cwd: Path, env: Mapping[str, str], run_limits: Limits
) -> Finished:
    # Files and not pipes: a child that outlives the agent would hold a pipe open.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin.encode())
        given.seek(0)
        process = subprocess.Popen(
            command, stdin=given, stdout=out, stderr=err, cwd=cwd, env=env, start_new_session=True
        )
        deadline = time.monotonic() + run_limits.timeout_s
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                if max(out.tell(), err.tell()) > limits.EVAL_OUTPUT_BYTES:
                    raise LimitExceeded(
                        f"it printed more than {limits.EVAL_OUTPUT_BYTES >> 20} MiB"
                    )
                if run_limits.cancelled.is_set():
                    raise LimitExceeded("it was cancelled")
                if process.returncode is None and time.monotonic() > deadline:
                    raise LimitExceeded(
                        f"it timed out after {run_limits.timeout_s:g} s; see --timeout"
                    )
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        out.seek(0)
        err.seek(0)
        texts = (file.read().decode(errors="replace") for file in (out, err))
        return Finished(process.returncode, *texts)
