"""The sandbox in which a coding agent runs an eval."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import skillramp
from skillramp.agent.coding_agents.process import UNCONFINED, Confinement
from skillramp.agent.runtime.sandbox.trial import find_walls, is_required
from skillramp.agent.runtime.sandbox.walls import Grants

# Variables that name a file which the agent needs in order to reach its model.
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")


def sandbox(program: Path, scratch: Path, repository: Path, env: Mapping[str, str]) -> Confinement:
    """Returns the agent's sandbox, which confines nothing on a host that has none.

    The system is read-only. The repository, which holds the expectations, is hidden, and so are
    the user's home, other runs' folders and the sockets in /run. The network stays, for the model.
    """
    walls = find_walls(required=is_required(default=False))
    if not walls.confines:
        return UNCONFINED
    private = (Path.home(), tempfile.gettempdir(), "/tmp", "/run", "/dev", repository)
    hidden = {Path(each).resolve() for each in private} - {Path("/")}
    needed = (p for p in _needed(program, env) if _is_in(p, hidden) and os.access(p, os.R_OK))
    readable = [*_all_except(hidden, Path("/")), *(p for p in needed if not _holds(p, hidden))]
    return Confinement(walls, Grants(readable, [scratch.resolve()], network=True))


def _all_except(hidden: Collection[Path], folder: Path) -> Iterator[Path]:
    """Yields the fewest paths that cover the rest of the folder, since a sandbox can only allow."""
    with suppress(OSError):
        for path in folder.iterdir():
            if not os.access(path, os.R_OK) or _is_in(target := path.resolve(), hidden):
                continue
            if not _holds(target, hidden):
                yield path
            elif not path.is_symlink():
                yield from _all_except(hidden, path)


def _is_in(path: Path, folders: Collection[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _holds(folder: Path, paths: Collection[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _needed(program: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yields what must stay visible even in a hidden folder: programs, and network settings."""
    installed = (folder for folder in reversed(program.parents) if folder.name == "node_modules")
    yield next(installed, program)
    yield Path(skillramp.__file__).parent
    folders = (*env.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix)
    for each in (*folders, *filter(None, map(env.get, CERTIFICATES)), "/etc/resolv.conf"):
        if Path(each).is_absolute():
            yield Path(each).resolve()
