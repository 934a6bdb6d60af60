"""Installs a skill's PyPI packages with uv, once, into a cached folder for those requirements."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from skillramp.agent.cache import evict_if_due, keep_while_running
from skillramp.agent.runtime.host_error import HostError
from skillramp.core import limits
from skillramp.core.skill.result import SkillError
from skillramp.core.skill.worktree import walk
from skillramp.core.user_folders import cache_root, copies, is_read_only, writable

# The base interpreter, so that a sandbox need not see the host's virtual environment.
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_CHECKSUM_FILE = ".sha256"
_UV_DOWNLOAD_S = 300

# uv has no exit codes for these, and wraps its lines wherever it likes.
_REFUSED = re.compile(r"(?:\(|returned a )(40[137])[ )]")
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|HTTP status|network timeout|Request failed"
    r"|response body|not found in the cache|Network connectivity is disabled"
)
_BROKEN_HOST = re.compile(
    r"No space left|quota exceeded|Read-only file system|Permission denied|Too many open files"
    r"|Failed to initialize cache|failed to create directory|Bytecode timed out"
    r"|environment variable|uv\.toml"
)

log = logging.getLogger("skillramp")


def install(requirements: Collection[str]) -> list[Path]:
    """Returns the folders to put on Python's path."""
    if not requirements:
        return []
    wanted = sorted(requirements)
    identity = repr((wanted, sys.implementation.cache_tag, sysconfig.get_platform()))
    entry = cache_root() / "environments" / hashlib.sha256(identity.encode()).hexdigest()
    if not (target := next(filter(_is_intact, map(Path.resolve, copies(entry))), None)):
        from filelock import FileLock

        target = writable(entry).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as aside:
            if not _is_intact(target):
                built = Path(aside, "built")
                built.mkdir()
                _run_uv(wanted, built)
                (built / _CHECKSUM_FILE).write_bytes(_digest(built, _file_stats(built)))
                with suppress(FileNotFoundError):
                    target.rename(Path(aside, "damaged"))
                built.rename(target)
        evict_if_due()
    keep_while_running(target)
    return [target]


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM_FILE).read_bytes() == _digest(folder, _file_stats(folder))
    except OSError:
        return False


def _file_stats(folder: Path) -> tuple[tuple[str, int, int], ...]:
    found = ((path, (folder / path).stat()) for path in walk(folder) if path != _CHECKSUM_FILE)
    return tuple((path, status.st_size, status.st_ctime_ns) for path, status in found)


@lru_cache(32)
def _digest(folder: Path, stats: tuple[tuple[str, int, int], ...]) -> bytes:
    """Hashes the files. `stats` is the cache key, so they are read again only after a change."""
    whole = hashlib.sha256()
    for path, *_ in stats:
        with (folder / path).open("rb") as file:
            whole.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    return whole.digest()


def _run_uv(requirements: list[str], target: Path) -> None:
    # Wheels only: building from source would run a package's code outside the sandbox.
    command = [find_uv(), "pip", "install", "--quiet", "--only-binary", ":all:"]
    # With hard links, damage to the folder would also damage uv's own cache.
    command += ["--link-mode", "copy", "--compile-bytecode", "--python", PYTHON]
    if is_read_only(_uv_cache()):
        command.append("--no-cache")  # it then works in the temporary folder
    command += ["--color", "never", "--target", str(target), "--", *requirements]
    listed = ", ".join(requirements)
    try:
        done = subprocess.run(
            command,
            cwd=target.parent,
            capture_output=True,
            text=True,
            timeout=limits.DEPENDENCY_INSTALL_S,
        )
    except subprocess.TimeoutExpired:
        message = f"installing {listed} took over {limits.DEPENDENCY_INSTALL_S} s"
        raise HostError("installer_failed", message) from None
    except OSError as error:
        raise HostError("installer_failed", f"uv does not start: {error.strerror}") from None
    if done.returncode:
        log.error("installing %s failed:\n%s", listed, done.stderr)
        raise _whose_fault(" ".join(done.stderr.replace("│", " ").split()), listed)


def _uv_cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("UV_CACHE_DIR") or f"{caches}/uv").absolute()


def _whose_fault(said: str, listed: str) -> Exception:
    """Reads uv's error. Whatever is not known to be the host's counts against the release.

    The host's causes come first, since uv finds "no solution" for some of them too.
    """
    if refused := _REFUSED.search(said):
        return HostError(
            "index_refused",
            f"the package index answered {refused[1]} for its dependencies ({listed}): "
            "check this host's credentials for the index",
        )
    if _UNREACHABLE.search(said):
        return HostError(
            "index_unreachable",
            f"its dependencies ({listed}) could not be downloaded from the package index",
        )
    if _BROKEN_HOST.search(said):
        return HostError("installer_failed", f"uv cannot install {listed} on this host")
    if "No solution found" in said:
        return SkillError(f"No wheels satisfy its dependencies: {listed}.", "DEPENDENCY_ERROR")
    return SkillError(f"Its dependencies cannot be installed: {listed}.", "DEPENDENCY_ERROR")


def find_uv() -> str:
    """Returns the path of uv.

    The slim client does not depend on uv, which is large, and which most skills never need. It uses
    the one on the PATH, or has pip download it into the cache.
    """
    try:
        from uv import find_uv_bin
    except ImportError:
        return shutil.which("uv") or str(_download_uv(cache_root() / "uv"))
    return find_uv_bin()


def _download_uv(entry: Path) -> Path:
    for program in copies(entry):
        if os.access(program, os.X_OK):
            return program
    program = writable(entry)
    command = [sys.executable, "-I", "-m", "pip", "install", "--only-binary", ":all:", "uv>=0.5"]
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        try:
            subprocess.run(
                [*command, "--target", scratch],
                check=True,
                capture_output=True,
                timeout=_UV_DOWNLOAD_S,
            )
        except subprocess.SubprocessError:
            message = "its dependencies need uv, which pip could not download: install uv"
            raise HostError("installer_failed", message) from None
        Path(scratch, "bin/uv").replace(program)
    return program
