"""Runs one agent process in a sandbox, within a time limit and a limit on its output."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import skillramp
from skillramp.agent.runtime.sandbox.trial import find_walls, is_required
from skillramp.agent.runtime.sandbox.walls import Grants
from skillramp.core import limits
from skillramp.core.errors import SkillrampError


class AgentFailed(SkillrampError):
    """The agent or the judge did not do its job, which says nothing about the skill."""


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
            process.terminate()  # a sandbox's supervisor first ends all that the agent started
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        out.seek(0)
        err.seek(0)
        texts = (file.read().decode(errors="replace") for file in (out, err))
        return Finished(process.returncode, *texts)


# Variables that name a file which the agent needs in order to reach its model.
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")


def sandbox(program: Path, scratch: Path, repository: Path, env: Mapping[str, str]) -> list[str]:
    """Returns the words to put before the agent's command, or [] without a sandbox.

    The system is read-only. The repository, which holds the expectations, is hidden, and so are
    the user's home, other runs' folders and the sockets in /run. The network stays, for the model.
    """
    walls = find_walls(required=is_required(default=False))
    if not walls.confines:
        return []
    private = (Path.home(), tempfile.gettempdir(), "/tmp", "/run", "/dev", repository)
    hidden = {Path(each).resolve() for each in private} - {Path("/")}
    needed = (p for p in _needed(program, env) if _is_in(p, hidden) and os.access(p, os.R_OK))
    readable = [*_all_except(hidden, Path("/")), *(p for p in needed if not _holds(p, hidden))]
    return walls.command(Grants(readable, [scratch.resolve()], network=True))


def _all_except(hidden: Collection[Path], folder: Path) -> Iterator[Path]:
    """Yields the fewest paths that cover the rest of the folder, since a sandbox can only allow."""
    with suppress(OSError):
        for path in folder.iterdir():
            if not os.access(path, os.R_OK) or _is_in(target := path.resolve(), hidden):
                continue
            if not _holds(target, hidden):
                yield path
            elif not path.is_symlink():
                yield from _all_except(hidden, path)


def _is_in(path: Path, folders: Collection[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _holds(folder: Path, paths: Collection[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _needed(program: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yields what must stay visible even in a hidden folder: programs, and network settings."""
    installed = (folder for folder in reversed(program.parents) if folder.name == "node_modules")
    yield next(installed, program)
    yield Path(skillramp.__file__).parent
    folders = (*env.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix)
    for each in (*folders, *filter(None, map(env.get, CERTIFICATES)), "/etc/resolv.conf"):
        if Path(each).is_absolute():
            yield Path(each).resolve()
