"""Limits this process and its children to some files, with Landlock. It needs no privilege.

https://docs.kernel.org/userspace-api/landlock.html has the structures and the numbers.
"""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable

# The version of Landlock that first governs each of these. Below it, seccomp takes its place.
ABI_TRUNCATE, ABI_SIGNALS, ABI_UNIX_SOCKETS = 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITIES_VERSION = 0x20080522

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _REFER, _TRUNCATE, _RESOLVE_UNIX = (1 << n for n in (6, 11, 13, 14, 16))
_RIGHTS_SINCE = {1: _REFER - 1, 2: _REFER, ABI_TRUNCATE: _TRUNCATE, ABI_UNIX_SOCKETS: _RESOLVE_UNIX}
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE = ~(_MAKE_CHAR | _MAKE_BLOCK | _RESOLVE_UNIX)
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_OWN_SIGNALS_AND_ABSTRACT_SOCKETS = 3

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The rest of /proc would show the command lines of other processes.
_KERNEL = ("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """Calls a function of the C library that returns -1 when it fails."""
    # A variadic function reads a whole word, of which a plain int would fill only half.
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := int(getattr(libc, function)(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def abi_version() -> int:
    """Raises `OSError` if the kernel lacks Landlock, or a container forbids it."""
    return call("syscall", _CREATE_RULESET, None, 0, 1)


def drop_privileges() -> None:
    """Gives up every capability for good, even across the `exec` of a process of root's."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))


def restrict(abi: int, readable: Iterable[str], writable: Iterable[str]) -> None:
    handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if abi >= since)
    scope = _OWN_SIGNALS_AND_ABSTRACT_SOCKETS if abi >= ABI_SIGNALS else 0
    attributes = struct.pack("QQQ", handled, 0, scope)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in (
        ((*readable, *filter(os.path.exists, _KERNEL)), _READ),
        ((*writable, *filter(os.path.exists, _DEVICES)), _WRITE),
    ):
        for path in paths:
            _allow(ruleset, path, rights & handled)
    # A rule belongs to an inode, and /proc makes new ones for a folder that nobody holds open.
    os.set_inheritable(os.open("/proc/self", os.O_PATH), True)
    call("syscall", _RESTRICT_SELF, ruleset, 0)


def _allow(ruleset: int, path: str, rights: int) -> None:
    opened = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(opened).st_mode):
        rights &= _OF_A_FILE
    call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, opened), 0)
    os.close(opened)
