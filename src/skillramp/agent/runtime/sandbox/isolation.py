"""Builds the folder and the bubblewrap command that limit a process to what a skill may access."""

import fcntl
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.runtime.sandbox.dependencies import PYTHON, install
from skillramp.core import limits
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.package import Package

log = logging.getLogger("skillramp")

_PROBE_S = 15

# Not all of /usr or /etc: applications live in /usr/src, and their settings in /etc.
_SYSTEM = (
    *(
        f"{prefix}/{name}"
        for prefix in dict.fromkeys(("", "/usr", "/usr/local", os.path.realpath(sys.base_prefix)))
        for name in ("bin", "sbin", "lib", "lib64", "libexec", "share", "ssl")
    ),
    *("/nix/store", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts"),
)
_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs"),
    *("/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust"),
)
_ISOLATE = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_KERNEL = ("--proc", "/proc", "--dev", "/dev")
_FOLDER_PREFIX = "skillramp-"
_LOCK_MARKER = ".locked"


@dataclass(frozen=True)
class Host:
    """What the host offers to skills. Each skill gets only the part that its `access` names."""

    folders: tuple[Path, ...] = ()
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    network: bool = True
    require_sandbox: bool = False
    memory_mb: int = limits.DEFAULT_MEMORY_MB
    coverage: Path | None = None  # where workers leave coverage.py's data, if they are to measure


class Sandbox:
    """The temporary folder of one process: the skill's files, its libraries and scratch space."""

    def __init__(
        self, package: Package, files: Mapping[str, bytes], host: Host, modules: Iterable[str]
    ) -> None:
        self.bwrap = bubblewrap(host)
        self.libraries = install(package.manifest.dependencies)
        self._manifest, self._host = package.manifest, host
        self.folders = host.folders if package.manifest.access.files else ()
        self._folder = _TemporaryFolder()
        self.root = self._folder.path
        self.code, self.scratch = self.root / "skill", self.root / "scratch"
        self._host_modules = [_module_path(name) for name in ("skillramp", *modules)]
        try:
            for name in ("skill", "scratch", "home", "modules"):
                (self.root / name).mkdir()
            write_files(self.code, files, package.executable)
            for path in self._host_modules:
                (self.root / "modules" / path.name).symlink_to(path.resolve())
        except OSError:
            self.remove()
            raise

    def command(self, arguments: Sequence[str], cwd: Path) -> list[str]:
        # -S hides the host's own packages, so that a skill behaves the same beside every agent.
        python = [PYTHON, "-S", "-P", "-B", *arguments]
        if not self.bwrap:
            return python
        access = self._manifest.access
        online = self._host.network and (access.network or self._manifest.type == "service")
        readable = [self.root, *self.libraries, *map(Path.resolve, self._host_modules)]
        writable = [self.scratch, self.root / "home", *filter(None, [self._host.coverage])]
        return [
            *(self.bwrap, *_ISOLATE, "--tmpfs", "/tmp"),
            *_binds("--bind" if access.files == "write" else "--ro-bind", self.folders),
            *_binds("--ro-bind-try", _SYSTEM),
            *(["--share-net", *_binds("--ro-bind-try", _NETWORK)] if online else []),
            *_binds("--ro-bind", readable),
            *_binds("--bind", writable),
            *_KERNEL,
            # Otherwise a write to a place that was not granted would seem to work, and be lost.
            *([] if Path("/") in self.folders else ["--remount-ro", "/"]),
            *("--chdir", str(cwd), "--", *python),
        ]

    def environment(self) -> dict[str, str]:
        """Returns the process's variables. `bwrap --setenv` would show their secrets to `ps`."""
        granted = self._host.environ
        return {
            "PATH": f"{Path(PYTHON).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.root / "home"),
            "TMPDIR": str(self.scratch),
            "LANG": "C.UTF-8",
            "USER": "skill",  # there is no /etc/passwd for libraries to look it up in
            "OPENBLAS_NUM_THREADS": "1",  # its buffers for many cores would pass the memory limit
            **{name: granted[name] for name in self._manifest.access.env if name in granted},
            "PYTHONPATH": os.pathsep.join(map(str, [*self.libraries, self.root / "modules"])),
            "PYTHONUTF8": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        }

    def remove(self) -> None:
        self._folder.remove()


def bubblewrap(host: Host) -> str | None:
    """Returns bubblewrap's path, or None if it does not work here and is not required."""
    program = shutil.which("bwrap")
    reason = _probe(program) if program else "bubblewrap is not installed"
    if reason is None:
        return program
    if host.require_sandbox:
        raise HostError("no_sandbox", f"a sandbox is required, and {reason}")
    _warn_once(reason)
    return None


@cache
def _probe(program: str) -> str | None:
    """Returns why bubblewrap does not work here, or None if it does."""
    try:
        if sys.platform == "linux":  # bubblewrap needs such a socket, and may hang without it
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).close()
    except OSError:
        return "bubblewrap cannot start inside the sandbox that this process is in, such as Codex's"
    command = [program, *_ISOLATE, *_binds("--ro-bind-try", _SYSTEM), *_KERNEL, PYTHON, "-Sc", ""]
    try:
        done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=_PROBE_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not work here ({type(error).__name__})"
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else None


@cache
def _warn_once(reason: str) -> None:
    log.warning("skills run without a sandbox, with this user's files and network: %s", reason)


def _binds(flag: str, paths: Iterable[str | Path]) -> list[str]:
    return [word for path in paths for word in (flag, str(path), str(path))]


def _module_path(module: str) -> Path:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise HostError("no_worker", f"{module} is not installed")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


class _TemporaryFolder:
    """The folder is locked while it is in use. The kernel unlocks it however its owner ends."""

    def __init__(self) -> None:
        _remove_abandoned(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX)).resolve()
        self._descriptor = os.open(self.path, os.O_RDONLY)
        # On a file system without locks, the folder has no marker and is never taken for abandoned.
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            (self.path / _LOCK_MARKER).touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._descriptor)


@cache
def _remove_abandoned(parent: str) -> None:
    """Removes this user's folders that no process has locked. It runs once in a process."""
    for folder in Path(parent).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / _LOCK_MARKER).exists():
                descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
                finally:
                    os.close(descriptor)
