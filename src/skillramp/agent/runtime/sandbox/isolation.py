"""Builds the folder and the command that limit a process to what a skill may access."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.runtime.sandbox.dependencies import PYTHON, install
from skillramp.agent.runtime.sandbox.trial import find_walls
from skillramp.agent.runtime.sandbox.walls import Grants
from skillramp.core import limits
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.package import Package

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
        self.walls = find_walls(required=host.require_sandbox)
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

    def command(self, arguments: Sequence[str]) -> list[str]:
        """Returns the command for Python with these arguments. End it with `walls.end`."""
        access = self._manifest.access
        online = self._host.network and (access.network or self._manifest.type == "service")
        readable = [self.root, *self.libraries, *map(Path.resolve, self._host_modules)]
        writable = [self.scratch, self.root / "home", *filter(None, [self._host.coverage])]
        (writable if access.files == "write" else readable).extend(self.folders)
        walls = self.walls.command(Grants(readable, writable, online))
        # -S hides the host's own packages, so that a skill behaves the same beside every agent.
        return [*walls, PYTHON, "-S", "-P", "-B", *arguments]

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
