"""Reads the working tree as Git would commit it: with its line endings, modes and ignore rules."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from skillramp.core import limits
from skillramp.core.skill import layout
from skillramp.repository.git import Repository, TreeEntry, path_text

_UNREAD = "size:"
_SMALL_BYTES = 64 << 10
_QUIET = ("core.safecrlf=false", "core.splitIndex=false", f"core.hooksPath={os.devnull}")


class GitStaging(Repository):
    """Stages into a temporary index and object store, so the repository is never written to."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._small: dict[str, bytes] = {}

    def stage(self, scratch: Path, *areas: str) -> dict[str, TreeEntry]:
        index, objects = self._git_path("index"), self._git_path("objects")
        if index.is_file():
            # Git uses the index's modification time to skip files that have not changed.
            shutil.copy2(index, scratch / "index")
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_bytes(os.fsencode(objects))
        self._git.update_environment(
            GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(scratch / "objects")
        )
        listing = self.records("ls-files", "-z", "-m", "-o", "--exclude-standard", "--", *areas)
        dirty = [os.fsdecode(path) for path in listing]
        unread = {path.rstrip("/"): entry for path in dirty if (entry := self._stand_in(path))}
        caches = (next(filter(layout.is_ignored, layout.parents(path)), "") for path in dirty)
        ignored = set(filter(None, caches))
        if dirty:
            wanted = [area for area in areas if any(path.startswith(area) for path in dirty)]
            specs = [*wanted, *(f":(exclude,literal){path}" for path in (*unread, *ignored))]
            (scratch / "paths").write_bytes(b"\0".join(map(os.fsencode, specs)))
            settings = (word for setting in _QUIET for word in ("-c", setting))
            source = f"--pathspec-from-file={scratch / 'paths'}"
            self.run(*settings, "add", "--all", source, "--pathspec-file-nul")
        staged = {}
        for line in self.records("ls-files", "-z", "--stage", "--", *areas):
            about, _, path = line.partition(b"\t")
            staged[path_text(path)] = TreeEntry(*about.decode().split()[:2])
        return staged | {path_text(os.fsencode(path)): entry for path, entry in unread.items()}

    def read_ahead(self, entries: Iterable[TreeEntry]) -> None:
        """Reads all small files in one batch. One at a time, they take half of a large review."""
        ids = {entry.id for entry in entries if not entry.id.startswith(_UNREAD)}
        headers = (line.split() for line in self._cat("--batch-check", ids))
        small = [h[0].decode() for h in headers if h[1] == b"blob" and int(h[2]) <= _SMALL_BYTES]
        blobs = self._cat("--batch", small)
        for id in small:
            size = int(blobs.readline().split()[2])
            self._small[id] = blobs.read(size + 1)[:-1]

    def _cat(self, how: str, ids: Iterable[str]) -> BytesIO:
        with tempfile.TemporaryFile() as asked:
            asked.writelines(f"{id}\n".encode() for id in ids)
            asked.seek(0)
            options = {"stdout_as_string": False, "strip_newline_in_stdout": False}
            return BytesIO(self._git.cat_file(how, "--buffer", istream=asked, **options))

    def blob(self, entry: TreeEntry) -> bytes:
        return self._small[entry.id] if entry.id in self._small else super().blob(entry)

    def size(self, entry: TreeEntry) -> int:
        if entry.id in self._small:
            return len(self._small[entry.id])
        if entry.id.startswith(_UNREAD):
            return int(entry.id.removeprefix(_UNREAD))
        return super().size(entry)

    def _stand_in(self, path: str) -> TreeEntry | None:
        """Returns an entry for a nested repository or a huge file, which are refused unread."""
        if path.endswith("/"):
            return TreeEntry("160000", f"{_UNREAD}0")
        size = (self.root / path).lstat().st_size if os.path.lexists(self.root / path) else 0
        return TreeEntry("100644", f"{_UNREAD}{size}") if size > limits.SKILL_FILE_BYTES else None

    def _git_path(self, name: str) -> Path:
        answer = self.run("rev-parse", "--git-path", name).removesuffix(b"\n")
        return (self.root / os.fsdecode(answer)).resolve()
