"""The kinds of sandbox. Each turns what a process is granted into the words that start it."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from mimetypes import knownfiles
from pathlib import Path
from typing import Any

import skillramp
from skillramp.agent.runtime.sandbox.dependencies import PYTHON

# Not all of /usr or /etc: applications live in /usr/src, and their settings in /etc.
_SYSTEM = (
    *(
        f"{prefix}/{name}"
        for prefix in dict.fromkeys(("", "/usr", "/usr/local", os.path.realpath(sys.base_prefix)))
        for name in ("bin", "sbin", "lib", "lib64", "libexec", "share", "ssl")
    ),
    *("/nix/store", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts"),
    # Their readers do without a file that is missing, but fail on one that is forbidden.
    *(*knownfiles, "/etc/ssl/openssl.cnf", f"/etc/python3.{sys.version_info.minor}"),
)
_MACOS = (
    *("/System/Library", "/System/Volumes/Preboot", "/Library/Apple", "/Library/Fonts"),
    *("/var/db/timezone", "/var/db/dyld", "/var/select", sys.base_prefix),
    *(f"{brew}/{name}" for brew in ("/opt/homebrew", "/usr/local") for name in ("Cellar", "opt")),
)
_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs"),
    *("/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust"),
)

# With -I and -S, nothing of a skill's or of its dependencies can run before the walls stand.
_SUPERVISE = (
    f"import sys; sys.path.append({str(Path(skillramp.__file__).parents[1])!r}); "
    "from skillramp.agent.runtime.sandbox.supervisor.main import main; main()"
)
_SUPERVISOR_END_S = 5

_SEATBELT = """
(version 1)
(deny default)
(deny process-info*)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc")
  (sysctl-name "kern.usrstack64" "kern.secure_kernel" "kern.sysv.semmns" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_SEATBELT_NETWORK = """
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow sysctl-read (sysctl-name-prefix "net."))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.trustd.agent"))
"""


@dataclass(frozen=True)
class Grants:
    """What a process may use besides the system's programs. The paths must exist."""

    readable: Collection[Path]
    writable: Collection[Path]
    network: bool

    def all_readable(self) -> list[Path]:
        system = [*_SYSTEM, *(_NETWORK if self.network else ())]
        system += _MACOS if sys.platform == "darwin" else ()
        present = map(Path, filter(os.path.exists, system))
        return [*(path for path in present if not self._has_link(path)), *self.readable]

    def _has_link(self, path: Path) -> bool:
        """Returns whether it is a link in a granted folder, on which bubblewrap cannot mount."""
        return path.is_symlink() and any(map(path.is_relative_to, (*self.readable, *self.writable)))


@dataclass(frozen=True)
class Walls:
    """No walls at all. The process still has a supervisor, which ends whatever it started."""

    confines = False

    def command(self, grants: Grants) -> list[str]:
        """Returns the words to put before a command, whose program must be named by its path."""
        return _supervisor()

    def end(self, process: "subprocess.Popen[Any]") -> None:
        """Ends a process that `command` began, with all of its descendants."""
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SUPERVISOR_END_S)
        process.kill()


@dataclass(frozen=True)
class Bubblewrap(Walls):
    """Namespaces, in which the rest of the machine does not exist."""

    confines = True
    program: str

    def command(self, grants: Grants) -> list[str]:
        binds = dict.fromkeys(grants.writable, "--bind")
        binds |= dict.fromkeys(grants.all_readable(), "--ro-bind")
        words = [self.program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
        words += ["--new-session", "--tmpfs", "/tmp", *(["--share-net"] if grants.network else [])]
        for path in sorted(binds):  # a folder comes before what is inside it
            words += [binds[path], str(path), str(path)]
        words += ["--proc", "/proc", "--dev", "/dev"]
        # Otherwise a write to a place that was not granted would seem to work, and be lost.
        return [*words, *([] if Path("/") in binds else ["--remount-ro", "/"]), "--"]

    def end(self, process: "subprocess.Popen[Any]") -> None:
        process.kill()


@dataclass(frozen=True)
class Landlock(Walls):
    """Landlock and seccomp, which need no namespaces and so work in an ordinary container."""

    confines = True
    abi: int

    def command(self, grants: Grants) -> list[str]:
        paths = {"readable": grants.all_readable(), "writable": list(grants.writable)}
        return _supervisor({"abi": self.abi, "network": grants.network, **paths})


@dataclass(frozen=True)
class Seatbelt(Walls):
    """The sandbox of macOS."""

    confines = True

    def command(self, grants: Grants) -> list[str]:
        profile = _SEATBELT + (_SEATBELT_NETWORK if grants.network else "")
        rules = [(path, "file-read*") for path in grants.all_readable()]
        rules += [(path, "file-read* file-write*") for path in grants.writable]
        words = [*_supervisor(), "/usr/bin/sandbox-exec"]
        for number, (path, rights) in enumerate(rules):
            # As a parameter, a path needs no quoting, and cannot add to the profile.
            words += ["-D", f"PATH{number}={path.resolve()}"]
            profile += f'(allow {rights} (subpath (param "PATH{number}")))\n'
        return [*words, "-p", profile]


def candidates() -> Iterator[tuple[str, Callable[[], Walls]]]:
    """Yields this system's kinds, best first. A function raises `OSError` for an absent one."""
    if sys.platform == "darwin":
        yield "Seatbelt", Seatbelt
    else:
        yield "bubblewrap", _bubblewrap
        yield "Landlock", _landlock


def _bubblewrap() -> Walls:
    if not (program := shutil.which("bwrap")):
        raise OSError("it is not installed")
    try:  # bubblewrap needs such a socket, and may hang without it
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).close()
    except PermissionError:
        raise OSError("it cannot start inside the sandbox that this process is in") from None
    return Bubblewrap(program)


def _landlock() -> Walls:
    try:
        from skillramp.agent.runtime.sandbox.supervisor.landlock import abi_version

        return Landlock(abi_version())
    except ImportError:
        raise OSError("this Python has no ctypes") from None
    except OSError as error:
        raise OSError(f"the kernel or the container does not offer it: {error.strerror}") from None


def _supervisor(landlock: dict[str, Any] | None = None) -> list[str]:
    settings = json.dumps({"host": os.getpid(), "landlock": landlock}, default=str)
    return [PYTHON, "-I", "-S", "-B", "-c", _SUPERVISE, settings]
