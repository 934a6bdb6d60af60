"""A seccomp filter for what Landlock leaves open: the network, other processes, and files' modes.

A filter sees only a system call's numbers. Where the answer depends on a path or on whose process
is meant, it asks the broker. Each rule below is a list of BPF instructions that ends in a verdict.
"""

import ctypes
import errno
import os
import socket
import struct

from skillramp.agent.runtime.sandbox.supervisor import landlock

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # a column, and its audit code
# Each system call's number on those two, where they have it.
# fmt: off
_NUMBERS = {
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "truncate": (76, 45),
    "link": (86, None), "linkat": (265, 37), "unlink": (87, None), "unlinkat": (263, 35),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "utimensat": (280, 88), "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "socket": (41, 198), "socketpair": (53, 199), "ioctl": (16, 29), "fcntl": (72, 25),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261), "setpriority": (141, 140), "ioprio_set": (251, 30),
    "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119),
    "sched_setparam": (142, 118), "sched_setattr": (314, 274),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "io_uring_setup": (425, 425), "syslog": (103, 116), "seccomp": (317, 277),
}
# fmt: on
# Later system calls, such as `setxattrat`, seem not to exist, and so programs use the older ones.
_NEWEST_KNOWN = 462

_ALLOW, _ASK, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY, _ABSENT = _ERRNO | errno.EPERM, _ERRNO | errno.ENOSYS
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8

_SET_FILE_FLAGS = (0x40086602, 0x401C5820)  # the requests of `ioctl` behind `chattr`
# These choose a process that gets a signal whenever a file is ready.
_SET_OWNER_BY_IOCTL, _SET_OWNER_BY_FCNTL = (0x8901, 0x8902), (8, 15)
_SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"

_Code = list[tuple[int, int, int, int]]


def names() -> dict[int, str]:
    """Returns the system calls of this machine that the filter knows, by number."""
    column, _ = _machine()
    return {number: name for name, row in _NUMBERS.items() if (number := row[column])}


def restrict(abi: int, network: bool) -> int:
    """Filters this process and its children, and returns the descriptor that the broker reads."""
    if os.path.realpath("/proc/self") != f"/proc/{os.getpid()}":
        raise OSError("/proc does not show this process, and the broker needs it")
    numbers = {name: number for number, name in names().items()}
    code = [(_LOAD, 0, 0, _MACHINE_AT), (_JUMP_IF_EQUAL, 1, 0, _machine()[1]), *_give(_ABSENT)]
    code += [(_LOAD, 0, 0, _NUMBER_AT), (_JUMP_IF_ABOVE, 0, 1, _NEWEST_KNOWN), *_give(_ABSENT)]
    for listed, rule in (_file_rules(abi) | _process_rules(abi) | _sockets(abi, network)).items():
        for name in listed.split():
            if name in numbers:
                code += [(_JUMP_IF_EQUAL, 0, len(rule), numbers[name]), *rule]
    code += _give(_ALLOW)
    packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    program = struct.pack("HP", len(code), ctypes.addressof(packed))
    return landlock.call("syscall", numbers["seccomp"], _SET_MODE_FILTER, _NEW_LISTENER, program)


def _machine() -> tuple[int, int]:
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(f"there is no seccomp filter for {machine}")
    return _MACHINES[machine]


def _file_rules(abi: int) -> dict[str, _Code]:
    def opening(flags: int) -> _Code:
        code = []
        if abi < landlock.ABI_TRUNCATE:  # O_TRUNC would empty a file that may only be read
            not_for_writing = (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
            code += _when(flags, not_for_writing, _DENY, os.O_TRUNC | os.O_ACCMODE)
        for flag in (os.O_EXCL, os.O_NOFOLLOW):  # as the C library opens shared memory
            code += _when(flags, (os.O_RDWR | flag,), _ASK, os.O_ACCMODE | flag)
        return code + _give(_ALLOW)

    return {
        "open": opening(1),
        "openat": opening(2),
        "chmod fchmod fchmodat chown fchown lchown fchownat utimensat": _give(_ASK),
        "link linkat unlink": _give(_ASK),
        "unlinkat": _when(0, (-100 & 0xFFFFFFFF,), _ASK) + _give(_ALLOW),  # AT_FDCWD
        "truncate": _give(_ASK if abi < landlock.ABI_TRUNCATE else _ALLOW),
        "openat2 fchmodat2 utime utimes futimesat": _give(_ABSENT),
        "setxattr lsetxattr fsetxattr": _give(_ERRNO | errno.ENOTSUP),
        "removexattr lremovexattr fremovexattr": _give(_ERRNO | errno.ENOTSUP),
        "ioctl": _when(1, _SET_FILE_FLAGS + _SET_OWNER_BY_IOCTL, _DENY) + _give(_ALLOW),
    }


def _process_rules(abi: int) -> dict[str, _Code]:
    unless_itself = _when(0, (0,), _ALLOW) + _give(_ASK)
    rules = {
        "prlimit64 sched_setaffinity sched_setattr": unless_itself,
        "sched_setscheduler sched_setparam": unless_itself,
        "setpriority": _when(0, (os.PRIO_PROCESS,), _ASK) + _give(_DENY),
        "ioprio_set syslog": _give(_DENY),
        # The user's other processes share these.
        "add_key request_key keyctl mq_open mq_unlink shmget shmat shmctl": _give(_ABSENT),
        "semget semop semtimedop semctl msgget msgsnd msgrcv msgctl": _give(_ABSENT),
        "io_uring_setup": _give(_ABSENT),  # what it does passes no filter
    }
    if abi < landlock.ABI_SIGNALS:
        rules[_SIGNALS] = _give(_ASK)
        rules["pidfd_send_signal"] = _give(_ABSENT)
        rules["fcntl"] = _when(1, _SET_OWNER_BY_FCNTL, _DENY) + _give(_ALLOW)
    return rules


def _sockets(abi: int, network: bool) -> dict[str, _Code]:
    families = (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK) if network else ()
    pairs = _when(0, (socket.AF_UNIX,), _ALLOW) + _give(_DENY)
    if abi >= landlock.ABI_UNIX_SOCKETS:
        return {"socket": _when(0, families, _ALLOW) + pairs, "socketpair": pairs}
    # Any other Unix socket, even one of a pair, could reach the host's, such as Docker's.
    return {
        "socket": _when(0, families, _ALLOW) + _give(_DENY),
        "socketpair": _when(1, (socket.SOCK_DGRAM, socket.SOCK_RAW), _DENY, 0xF) + pairs,
    }


def _when(argument: int, values: tuple[int, ...], verdict: int, mask: int = 0xFFFFFFFF) -> _Code:
    """Gives the verdict if the argument has one of the values, and otherwise goes on."""
    code = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument), (_AND, 0, 0, mask)]
    for value in values:
        code += [(_JUMP_IF_EQUAL, 0, 1, value), *_give(verdict)]
    return code


def _give(verdict: int) -> _Code:
    return [(_RETURN, 0, 0, verdict)]
