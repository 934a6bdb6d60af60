"""A call's scratch folder. Its files go through the pipe, so the host never opens them."""

import base64
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillramp import limits
from skillramp.package.result import SkillError, map_text, texts


def fill(scratch: Path, files: Mapping[str, str]) -> None:
    for name, encoded in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(base64.b64decode(encoded))


def collect(scratch: Path, data: Any, everything: bool) -> tuple[Any, dict[str, str]]:
    """Returns the data, with paths into the folder made relative, and the files that it names."""
    present = {
        path.relative_to(scratch).as_posix(): path
        for path in scratch.rglob("*")
        if path.is_file() and not path.is_symlink()
    }
    spellings = {start + name: name for name in present for start in (f"{scratch}/", "./")}
    data = map_text(data, lambda text: spellings.get(text, text))
    names = present.keys() if everything else present.keys() & set(texts(data))
    if sum(present[name].stat().st_size for name in names) > limits.RESULT_FILES_BYTES:
        raise SkillError(
            f"Its files are over {limits.RESULT_FILES_BYTES >> 20} MiB.", "INVALID_OUTPUT"
        )
    return data, {name: base64.b64encode(present[name].read_bytes()).decode() for name in names}


def is_empty(scratch: Path) -> bool:
    return not os.listdir(scratch)  # noqa: PTH208 - every call pays for this, and Path is slower


def clear(scratch: Path) -> bool:
    """Empties the folder. Returns False if something in it cannot be removed."""
    try:
        for path in scratch.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    except OSError:
        return False
    return True
