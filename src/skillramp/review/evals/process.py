"""Runs one agent process in a sandbox, within a time limit and a limit on its output."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import skillramp
from skillramp.agent.runtime.sandbox.isolation import Host, bubblewrap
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
    """Returns the words to put before the agent's command, or [] without bubblewrap.

    The system is read-only. The repository, which holds the expectations, is hidden, and so are
    the user's home, other runs' folders and the sockets in /run. The network stays, for the model.
    """
    if not (bwrap := bubblewrap(Host())):
        return []
    private = (Path.home(), tempfile.gettempdir(), "/tmp", "/run", repository)
    hidden = sorted({Path(each).resolve() for each in private if Path(each).is_dir()} - {Path("/")})
    words = [bwrap, "--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent"]
    words += ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    for path in hidden:
        words += ["--tmpfs", str(path)]
    for path in sorted(set(_needed(program, env))):
        inside = any(path.is_relative_to(each) for each in hidden)
        if inside and not any(each.is_relative_to(path) for each in hidden):
            words += ["--ro-bind-try", str(path), str(path)]
    return [*words, "--bind", str(scratch), str(scratch), "--"]


def _needed(program: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yields what must stay visible even in a hidden folder: programs, and network settings."""
    installed = (folder for folder in reversed(program.parents) if folder.name == "node_modules")
    yield next(installed, program)
    yield Path(skillramp.__file__).parent
    folders = (*env.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix)
    for each in (*folders, *filter(None, map(env.get, CERTIFICATES)), "/etc/resolv.conf"):
        if Path(each).is_absolute():
            yield Path(each).resolve()
