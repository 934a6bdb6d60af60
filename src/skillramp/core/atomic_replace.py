"""Replaces several files and folders together, and restores them all if one step fails."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self


class Staging:
    """Build in a folder from `beside`, then call `replace`. An exception undoes every replace."""

    def __init__(self) -> None:
        self._undo, self._scratch, self._parents = ExitStack(), ExitStack(), ExitStack()

    def beside(self, place: Path) -> Path:
        """Returns an empty folder next to `place`, so that renaming from it is atomic."""
        for parent in reversed(place.parents):
            if not parent.exists():
                parent.mkdir()
                self._parents.callback(_remove_if_empty, parent)
        made = tempfile.mkdtemp(prefix=".skillramp-", dir=place.parent)
        self._scratch.callback(shutil.rmtree, made, ignore_errors=True)
        return Path(made)

    def replace(self, place: Path, new: Path) -> None:
        """Moves `new` to `place`. If `new` does not exist, this only removes `place`."""
        for source, target in ((place, self.beside(place) / "old"), (new, place)):
            if source.exists() or source.is_symlink():
                source.rename(target)
                self._undo.callback(target.rename, source)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._undo.close()  # if even this fails, the old files stay in the scratch folders
        self._scratch.close()
        self._parents.close()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
