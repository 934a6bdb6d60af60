"""Sends what a skill prints to the host's log, up to a limit for each call."""

import io
import os
import sys
from contextlib import suppress
from typing import Any

from skillramp import limits


class _Capped(io.RawIOBase):
    left = limits.PRINTED_BYTES

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        if _Capped.left > 0:
            _Capped.left -= len(data)
            with suppress(OSError):
                os.write(2, data[: limits.PRINTED_BYTES])
        return len(data)


def redirect() -> None:
    os.dup2(2, 1)
    sys.stdout, sys.stderr = _stream(), _stream()


def end_call() -> None:
    for name in ("stdout", "stderr"):
        try:
            getattr(sys, name).flush()
        except Exception:  # the skill closed it, or put something else there
            setattr(sys, name, _stream())
    _Capped.left = limits.PRINTED_BYTES


def _stream() -> io.TextIOWrapper:
    # Line buffered, so that what was printed before a hang or a segfault is not lost.
    buffered = io.BufferedWriter(_Capped())
    stream = io.TextIOWrapper(buffered, "utf-8", "backslashreplace", line_buffering=True)
    _kept.append(stream)
    return stream


# Scripts wrap `sys.stdout.buffer` anew, and the old wrapper would close it when collected.
_kept: list[io.TextIOWrapper] = []
