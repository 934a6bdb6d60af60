"""A skill's PyPI packages, installed once into a folder that only such skills see."""

import hashlib
import logging
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection
from pathlib import Path

from skillramp.errors import SkillrampError
from skillramp.package.cache import cache_root
from skillramp.package.result import SkillError

# The interpreter behind any virtual environment, which a sandbox need not see.
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
INSTALL_S = 600

log = logging.getLogger("skillramp")


def install(requirements: Collection[str]) -> list[Path]:
    """The folders to put on Python's path."""
    if not requirements:
        return []
    wanted = sorted(requirements)
    identity = repr((wanted, sys.implementation.cache_tag, sysconfig.get_platform()))
    target = cache_root().resolve() / "environments" / hashlib.sha256(identity.encode()).hexdigest()
    if not target.is_dir():
        from filelock import FileLock

        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as aside:
            if not target.is_dir():
                _run_uv(wanted, Path(aside, "built"))
                Path(aside, "built").rename(target)
    return [target]


def _run_uv(requirements: list[str], target: Path) -> None:
    from uv import find_uv_bin

    # Wheels only: building from source would run a package's code outside the sandbox.
    command = [find_uv_bin(), "pip", "install", "--quiet", "--only-binary", ":all:"]
    command += ["--compile-bytecode", "--python", PYTHON, "--target", str(target), "--"]
    listed = ", ".join(requirements)
    try:
        done = subprocess.run(
            [*command, *requirements],
            cwd=target.parent,
            capture_output=True,
            text=True,
            timeout=INSTALL_S,
        )
    except subprocess.TimeoutExpired:
        raise SkillrampError(f"installing {listed} took over {INSTALL_S} s") from None
    if done.returncode:
        log.error("installing %s failed:\n%s", listed, done.stderr)
        if "No solution found" in done.stderr:
            raise SkillError(f"No wheels satisfy its dependencies: {listed}.", "DEPENDENCY_ERROR")
        raise SkillrampError(f"its dependencies ({listed}) could not be downloaded")
