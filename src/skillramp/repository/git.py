"""Reads a Git repository as blobs, because a checkout or `git archive` may change the bytes."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, TimeoutExpired
from typing import NamedTuple, Self

import git
import psutil

from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill import layout
from skillramp.core.skill.package import Package, load_package

# A Git hook sets these, and they would point every command at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class GitError(SkillrampError):
    pass


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def link_kind(self) -> str | None:
        """Is "symlink" or "submodule", or None for an ordinary file."""
        return {"120000": "symlink", "160000": "submodule"}.get(self.mode)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def path_text(raw: bytes) -> str:
    """Decodes a path. One that is not UTF-8 gets a backslash, which `check_files` refuses."""
    return raw.decode(errors="backslashreplace")


class _Git(git.Git):
    def _parse_object_header(self, header_line: str) -> tuple[str, str, int]:
        """Also accepts a SHA-256 id, where GitPython insists on 40 digits."""
        match header_line.split():
            case object_id, kind, size if len(object_id) == 64:
                return object_id, kind, int(size)
        return super()._parse_object_header(header_line)


def _kill_with_helpers(process: psutil.Process) -> None:
    """Git leaves the network to helpers, such as ssh, which would outlive it."""
    with suppress(psutil.Error):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                each.kill()


class Repository:
    """Paths are relative to `root`, which may lie below the repository's top.

    It holds two child processes until it is closed, and only one thread may use it.
    """

    def __init__(self, root: Path, *, bare: bool = False) -> None:
        for name in _INHERITED:
            os.environ.pop(name, None)
        self.root = root
        self._git = _Git(root)
        self._git.update_environment(GIT_TERMINAL_PROMPT="0", GIT_OPTIONAL_LOCKS="0")
        if bare:  # with safe.bareRepository=explicit, Git does not find one by itself
            self._git.update_environment(GIT_DIR=str(root.absolute()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._git.clear_cache()

    def run(self, *args: str, timeout_s: float | None = None) -> bytes:
        """Returns a command's output, or raises `GitError` with Git's message."""
        environment = os.environ | {"LC_ALL": "C", "LANGUAGE": "C"} | self._git.environment()
        with psutil.Popen(
            ["git", *args], cwd=self.root, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        ) as process:
            try:
                output, said = process.communicate(timeout=timeout_s)
            except TimeoutExpired:
                _kill_with_helpers(process)
                output, said = b"", f"it did not finish within {timeout_s:g} seconds".encode()
            except BaseException:
                _kill_with_helpers(process)
                raise
            else:
                if not process.returncode:
                    return bytes(output)
        cause = said.decode(errors="replace").strip()
        raise GitError(without_credentials(f"Git failed in {self.root}: {cause}"))

    def records(self, *args: str) -> list[bytes]:
        """Returns the output of a command that has `-z`, split at each NUL."""
        return self.run(*args).split(b"\0")[:-1]

    def ask(self, *args: str) -> str | None:
        """Returns a command's output as text, or None if the command fails."""
        try:
            return self.run(*args).decode(errors="replace").strip()
        except GitError:
            return None

    def resolve(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def is_shallow(self) -> bool:
        """Raises `GitError` outside a repository."""
        return self.run("rev-parse", "--is-shallow-repository").strip() == b"true"

    def tree(self, commit: str, *paths: str) -> dict[str, TreeEntry]:
        """Returns every file at or below `paths`."""
        listing = self.records("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *paths)
        entries = {}
        for line in listing:
            about, _, path = line.partition(b"\t")
            mode, _, blob = about.decode().split()
            entries[path_text(path)] = TreeEntry(mode, blob)
        return entries

    def blob(self, entry: TreeEntry) -> bytes:
        return self._git.get_object_data(entry.id)[3]

    def size(self, entry: TreeEntry) -> int:
        return self._git.get_object_header(entry.id)[2]

    def document(self, entry: TreeEntry | None) -> bytes | None:
        """Reads a settings file. An oversized one becomes zeros that the parser will refuse."""
        if entry is None or entry.link_kind == "submodule":
            return None
        return (
            self.blob(entry)
            if self.size(entry) <= limits.DOCUMENT_BYTES
            else bytes(limits.DOCUMENT_BYTES + 1)
        )

    def read(self, commit: str, path: str) -> bytes | None:
        return self.document(self.tree(commit, path).get(path))

    def package(self, folder: str, tree: Mapping[str, TreeEntry]) -> Package:
        """Loads the skill in `folder` from a tree with its files. Raises `InvalidFile`."""
        return load_package(folder, *self.files(folder, tree))

    def files(
        self, folder: str, tree: Mapping[str, TreeEntry]
    ) -> tuple[dict[str, bytes], frozenset[str]]:
        """Returns a skill's files and the names of the executable ones. Checks the size limits."""
        inside = {
            path.removeprefix(f"{folder}/"): entry
            for path, entry in tree.items()
            if path.startswith(f"{folder}/") and not layout.is_ignored(path)
        }
        for path, entry in inside.items():
            if entry.link_kind:
                raise layout.link_refused(f"{folder}/{path}", entry.link_kind)
        layout.check_files(folder, {path: self.size(entry) for path, entry in inside.items()})
        files = {path: self.blob(entry) for path, entry in inside.items()}
        executable = frozenset(path for path, entry in inside.items() if entry.mode == "100755")
        return files, executable
