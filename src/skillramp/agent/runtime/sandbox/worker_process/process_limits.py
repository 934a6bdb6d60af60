"""Sets a worker's resource limits, and finds the processes that it started."""

import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from skillramp.core import limits

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def limit(memory_mb: int) -> None:
    maxima = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: limits.WRITTEN_FILE_BYTES}
    if sys.platform == "linux":
        maxima[resource.RLIMIT_DATA] = memory_mb << 20
    else:
        threading.Thread(target=_watch_memory, args=(memory_mb << 20,), daemon=True).start()
    for kind, maximum in maxima.items():
        with suppress(ValueError):  # the host's own limit is lower still
            resource.setrlimit(kind, (maximum, maximum))
    adopt_orphans()


def _watch_memory(maximum: int) -> None:
    """Kills this process past the limit, since macOS accepts one but does not enforce it."""
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < maximum:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)


def adopt_orphans() -> None:
    """Keeps a child that detaches itself as a descendant, so that it can be found and killed."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def is_descendant(pid: int) -> bool:
    """Returns whether this process started that process or thread, however indirectly."""
    with suppress(OSError, IndexError):
        while pid > 1:
            if (pid := _status(pid)[0]) == os.getpid():
                return True
    return False


def children() -> list[int]:
    return [pid for pid, (parent, _) in _processes().items() if parent == os.getpid()]


def cpu_seconds_of_children() -> float | None:
    """Returns the CPU time of this process's descendants, or None on a system with no /proc."""
    processes, ticks, generation = _processes(), 0, {os.getpid()}
    while generation := {pid for pid, (parent, _) in processes.items() if parent in generation}:
        ticks += sum(processes[pid][1] for pid in generation)
    return ticks / os.sysconf("SC_CLK_TCK") if processes else None


def _processes() -> dict[int, tuple[int, int]]:
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            found[int(folder.name)] = _status(int(folder.name))
    return found


def _status(pid: int) -> tuple[int, int]:
    """Returns a process's parent, and its CPU ticks with those of its ended children."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields[1]), sum(map(int, fields[11:15]))
