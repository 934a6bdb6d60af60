"""Answers the system calls that the seccomp filter cannot judge by their numbers.

Landlock does not govern a file's mode, owner and times, so the broker changes those itself, and
only in the writable folders. It lets a process signal or limit only those of the same sandbox. And
it stands in for /dev/shm, which `multiprocessing` needs and the host shares. seccomp_unotify(2)
describes the protocol.
"""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from skillramp.agent.runtime.sandbox.supervisor import landlock, seccomp
from skillramp.agent.runtime.sandbox.worker_process.process_limits import is_descendant

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("QIIiIQ6Q")  # id, thread, flags, number, machine, address, arguments
_CONTINUE = 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_PATH_MAX = 4096
_SHARED_MEMORY = "/dev/shm/"


class Broker:
    def __init__(self, listener: int, writable: Sequence[str]) -> None:
        self.listener, self._writable = listener, writable
        self._names = seccomp.names()
        self._shared: dict[str, int] = {}  # the files of the private /dev/shm, by path
        self._request = self._thread = 0

    def answer(self) -> None:
        with suppress(OSError):  # the caller was interrupted, or has ended
            received = fcntl.ioctl(self.listener, _RECEIVE, bytes(_REQUEST.size))
            self._request, self._thread, _, number, _, _, *arguments = _REQUEST.unpack(received)
            try:
                result = self._perform(self._names[number], arguments)
                reply = (0, 0, _CONTINUE) if result is None else (result, 0, 0)
            except OSError as error:
                reply = 0, -(error.errno or errno.EPERM), 0
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self._request, *reply))

    def close(self) -> None:
        for descriptor in (self.listener, *self._shared.values()):
            os.close(descriptor)

    def _perform(self, name: str, arguments: list[int]) -> int | None:
        """Returns the call's result, or None to leave it to the kernel, and so to Landlock."""
        call: list[Any] = [name, *arguments]
        match call:
            case ("chmod" | "chown" | "truncate", path, *values):
                return self._change(name, _AT_FDCWD, path, values[:2])
            case ("fchmod" | "fchown", file, *values):
                return self._change(name[1:], file, 0, values[:2])
            case ("fchmodat", folder, path, mode, *_):
                return self._change("chmod", folder, path, [mode])
            case ("lchown", path, *owners):
                return self._change("chown", _AT_FDCWD, path, owners[:2], _AT_SYMLINK_NOFOLLOW)
            case ("fchownat", folder, path, user, group, flags, _):
                return self._change("chown", folder, path, [user, group], flags)
            case ("utimensat", folder, path, times, flags, *_):
                with self._writable_file(folder, path, flags) as file:
                    given = self._read(times, 32).ljust(32, b"\0") if times else None
                    return landlock.call("utimensat", _AT_FDCWD, file, given, 0)
            case ("open", path, flags, *_) | ("openat", _, path, flags, *_):
                return self._open_shared(path, flags)
            case ("link", old, new, *_) | ("linkat", _, old, _, new, *_):
                return self._link_shared(old, new)
            case ("unlink", path, *_) | ("unlinkat", _, path, *_):
                return self._unlink_shared(path)
        # The rest name a process, or with a negative number the group that it leads.
        process = _as_int(arguments[1 if name == "setpriority" else 0])
        if process and not is_descendant(abs(process)):
            raise _error(errno.ESRCH)
        return None

    def _change(
        self, function: str, folder: int, path: int, values: list[int], flags: int = 0
    ) -> int:
        with self._writable_file(folder, path, flags) as file:
            return landlock.call(function, file, *values)

    @contextmanager
    def _writable_file(self, folder: int, address: int, flags: int) -> Iterator[bytes]:
        """Yields a name for the file that stays true even if the caller now swaps a link."""
        caller = f"/proc/{self._thread}"
        path = f"{caller}/cwd" if _as_int(folder) == _AT_FDCWD else f"{caller}/fd/{_as_int(folder)}"
        if address and ((given := self._path(address)) or not flags & _AT_EMPTY_PATH):
            if given.startswith("/proc/self/"):
                given = caller + given.removeprefix("/proc/self")
            path = os.path.join(path, given) if given else ""  # noqa: PTH118 - it keeps a last "/"
        opened = os.open(path, os.O_PATH | (os.O_NOFOLLOW if flags & _AT_SYMLINK_NOFOLLOW else 0))
        try:
            held = Path(f"/proc/self/fd/{opened}")
            if not any(map(held.readlink().is_relative_to, self._writable)):
                raise _error(errno.EPERM)
            yield bytes(held)
        finally:
            os.close(opened)

    def _open_shared(self, address: int, flags: int) -> int | None:
        if not (name := self._shared_name(address)):
            return None
        if flags & os.O_CREAT and (flags & os.O_EXCL or name not in self._shared):
            self._add_shared(name, os.memfd_create("shared"))
        request = struct.pack("QIIII", self._request, 0, self._find(name), 0, flags & os.O_CLOEXEC)
        return landlock.call("ioctl", self.listener, _ADD_DESCRIPTOR, request)

    def _link_shared(self, old: int, new: int) -> int | None:
        if not ((source := self._shared_name(old)) and (name := self._shared_name(new))):
            return None
        self._add_shared(name, os.dup(self._find(source)))
        return 0

    def _unlink_shared(self, address: int) -> int | None:
        if not (name := self._shared_name(address)):
            return None
        os.close(self._find(name))
        del self._shared[name]
        return 0

    def _add_shared(self, name: str, descriptor: int) -> None:
        if self._shared.setdefault(name, descriptor) != descriptor:
            os.close(descriptor)
            raise _error(errno.EEXIST)

    def _find(self, name: str) -> int:
        if name not in self._shared:
            raise _error(errno.ENOENT)
        return self._shared[name]

    def _shared_name(self, address: int) -> str | None:
        with suppress(OSError):
            folder, slash, name = self._path(address).rpartition("/")
            if folder + slash == _SHARED_MEMORY:
                return name
        return None

    def _path(self, address: int) -> str:
        return os.fsdecode(self._read(address, _PATH_MAX).partition(b"\0")[0])

    def _read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self._thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except OverflowError:
            raise _error(errno.EFAULT) from None
        finally:
            os.close(memory)


def _as_int(word: int) -> int:
    return ctypes.c_int(word).value


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
