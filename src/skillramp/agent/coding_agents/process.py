"""Runs an agent or a judge once, within a time limit and a limit on its output."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.runtime.sandbox.walls import Grants, Walls
from skillramp.core import limits
from skillramp.core.errors import SkillrampError


class AgentFailed(SkillrampError):
    """The agent or the judge did not do its job, which says nothing about the skill."""


class LimitExceeded(AgentFailed):
    """The run was stopped. Trying it again would cost as much, so it is not retried."""


class Limits(NamedTuple):
    timeout_s: float
    cancelled: threading.Event


class Confinement(NamedTuple):
    walls: Walls
    grants: Grants


UNCONFINED = Confinement(Walls(), Grants((), (), network=True))


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str

    def describe_failure(self) -> str:
        last_line = (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2]
        return f"it exited with code {self.code}: {last_line or 'no message'}"


@contextmanager
def fresh_folder() -> Iterator[Path]:
    """Yields an empty folder to run in. Its parent is the run's too, and both are removed."""
    with tempfile.TemporaryDirectory(prefix="skillramp-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve() / "work"
        folder.mkdir()
        yield folder


def run_process(
    command: Sequence[str],
    stdin: str,
    cwd: Path,
    env: Mapping[str, str],
    run_limits: Limits,
    sandbox: Confinement = UNCONFINED,
) -> Finished:
    """Runs a program, given by its path. Nothing that it starts outlives it."""
    # Files and not pipes: a child that outlives the agent would hold a pipe open.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        words = [*sandbox.walls.command(sandbox.grants), *command]
        process = subprocess.Popen(
            words, stdin=given, stdout=out, stderr=err, cwd=cwd, env=env, start_new_session=True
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
                    raise LimitExceeded(f"it timed out after {run_limits.timeout_s:g} s")
        finally:
            sandbox.walls.end(process)
            process.wait()
        out.seek(0)
        err.seek(0)
        texts = (file.read().decode(errors="replace") for file in (out, err))
        return Finished(process.returncode, *texts)
