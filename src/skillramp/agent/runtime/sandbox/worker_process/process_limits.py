"""Sets a worker's resource limits, and makes sure that it leaves no process behind."""

import os
import resource
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from skillramp.core import limits

_PR_SET_CHILD_SUBREAPER = 36


def limit(memory_mb: int) -> None:
    maxima = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: limits.WRITTEN_FILE_BYTES}
    if sys.platform == "linux":
        maxima[resource.RLIMIT_DATA] = memory_mb << 20
    else:
        threading.Thread(target=_watch_memory, args=(memory_mb << 20,), daemon=True).start()
    for kind, maximum in maxima.items():
        with suppress(ValueError):  # the host's own limit is lower still
            resource.setrlimit(kind, (maximum, maximum))
    _adopt_orphans()


def _watch_memory(maximum: int) -> None:
    """Kills this process past the limit, since macOS accepts one but does not enforce it."""
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < maximum:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)


def _adopt_orphans() -> None:
    """Keeps a child that detaches itself as a descendant, so that it can be found and killed."""
    if sys.platform == "linux":
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def fork_supervisor(stop_pipe: int) -> None:
    """Forks a parent that cleans up where there is no sandbox. Only the worker returns.

    The parent waits until the worker ends or the host's end of `stop_pipe` closes, as it also does
    when the host is killed. Then it ends whatever the worker started.
    """
    _adopt_orphans()
    if (worker := os.fork()) == 0:
        os.setpgid(0, 0)
        os.close(stop_pipe)
        return

    def end_with_host() -> None:
        select.select([0], [], [])
        os.kill(worker, signal.SIGKILL)

    os.dup2(stop_pipe, 0)
    threading.Thread(target=end_with_host, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    while has_children():
        for child in _children():
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
        time.sleep(0.001)
    os._exit(code if code >= 0 else 128 - code)


def _children() -> list[int]:
    return [pid for pid, (parent, _) in _processes().items() if parent == os.getpid()]


def cpu_seconds_of_children() -> float | None:
    """Returns the CPU time of this process's descendants, or None on a system with no /proc."""
    processes, ticks, generation = _processes(), 0, {os.getpid()}
    while generation := {pid for pid, (parent, _) in processes.items() if parent in generation}:
        ticks += sum(processes[pid][1] for pid in generation)
    return ticks / os.sysconf("SC_CLK_TCK") if processes else None


def _processes() -> dict[int, tuple[int, int]]:
    """Returns each process's parent, and its CPU ticks with those of its ended children."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            fields = status.read_bytes().rpartition(b")")[2].split()
            found[int(status.parent.name)] = int(fields[1]), sum(map(int, fields[11:15]))
    return found
