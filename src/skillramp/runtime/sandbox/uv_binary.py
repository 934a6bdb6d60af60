"""Finds uv, which installs a skill's PyPI packages."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from skillramp.cache_folder import cache_root
from skillramp.errors import SkillrampError

DOWNLOAD_S = 300


def find_uv() -> str:
    """Returns the program's path.

    The slim client does not depend on uv, which is large, and which most skills never need. It uses
    the one on the PATH, or has pip download it into the cache.
    """
    try:
        from uv import find_uv_bin
    except ImportError:
        return shutil.which("uv") or str(_download(cache_root().resolve() / "uv"))
    return find_uv_bin()


def _download(program: Path) -> Path:
    if program.exists():
        return program
    command = [sys.executable, "-I", "-m", "pip", "install", "--only-binary", ":all:", "uv>=0.5"]
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        try:
            subprocess.run(
                [*command, "--target", scratch], check=True, capture_output=True, timeout=DOWNLOAD_S
            )
        except subprocess.SubprocessError:
            message = "its dependencies need uv, which pip could not download: install uv"
            raise SkillrampError(message) from None
        Path(scratch, "bin/uv").replace(program)
    return program
