"""The bubblewrap command under which Claude Code or Codex can write only to its own folder."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import skillramp
from skillramp.runtime.sandbox.isolation import Host, bubblewrap

# Variables that name a file which the agent needs in order to reach its model.
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")


def sandbox(program: Path, scratch: Path, repository: Path, env: Mapping[str, str]) -> list[str]:
    """Returns the words to put before the agent's command, or [] without bubblewrap.

    The system is read-only. The repository, which holds the expectations, is hidden, and so are
    the user's home, other runs' folders and the sockets in /run. The network stays, for the model.
    """
    if not (bwrap := bubblewrap(Host())):
        return []
    private = (Path.home(), tempfile.gettempdir(), "/tmp", "/run", repository)
    hidden = sorted({Path(each).resolve() for each in private if Path(each).is_dir()} - {Path("/")})
    words = [bwrap, "--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent"]
    words += ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    for path in hidden:
        words += ["--tmpfs", str(path)]
    for path in sorted(set(_needed(program, env))):
        inside = any(path.is_relative_to(each) for each in hidden)
        if inside and not any(each.is_relative_to(path) for each in hidden):
            words += ["--ro-bind-try", str(path), str(path)]
    return [*words, "--bind", str(scratch), str(scratch), "--"]


def _needed(program: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yields what must stay visible even in a hidden folder: programs, and network settings."""
    installed = (folder for folder in reversed(program.parents) if folder.name == "node_modules")
    yield next(installed, program)
    yield Path(skillramp.__file__).parent
    folders = (*env.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix)
    for each in (*folders, *filter(None, map(env.get, CERTIFICATES)), "/etc/resolv.conf"):
        if Path(each).is_absolute():
            yield Path(each).resolve()
