"""Reads a collection of skills to import, from a folder or from a Git URL."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skillramp.errors import SkillrampError
from skillramp.package import layout
from skillramp.package.worktree import read_files, walk
from skillramp.releases.git import GitError, Repository, without_credentials

CLONE_TIMEOUT_S = 600

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_LICENCE = re.compile(r"(licen[cs]e|copying|notice|unlicense)([._-].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Collection:
    """A collection's files. Paths start with `name`, so that the root can be a skill's folder."""

    name: str
    paths: list[str]
    links: Mapping[str, str]  # the target of each symlink or submodule
    files: Callable[[str], tuple[dict[str, bytes], frozenset[str]]]  # contents, executables
    licences: Callable[[str], dict[str, bytes]]  # the nearest licence files above a folder
    origin: str = ""


def is_licence(name: str) -> bool:
    return bool(_LICENCE.fullmatch(name))


@contextmanager
def open_collection(where: str, cwd: Path) -> Iterator[Collection]:
    if not _URL.match(url := where.removeprefix("git+")):
        top = (cwd / Path(where).expanduser()).resolve()
        is_bare = (top / "HEAD").is_file() and (top / "objects").is_dir()
        if not is_bare:
            yield _on_disk(top)
            return
        url = top.as_uri()
    with tempfile.TemporaryDirectory() as clone, Repository(Path(clone)) as git:
        try:
            git.run("clone", "-q", "--bare", "--depth=1", "--", url, ".", timeout_s=CLONE_TIMEOUT_S)
        except GitError as error:
            cause = str(error).removeprefix(f"Git failed in {clone}: ")
            raise GitError(f"cannot clone {without_credentials(url)}: {cause}") from None
        yield _in_git(git, without_credentials(url))


def _on_disk(top: Path) -> Collection:
    if top.is_file() and layout.marks_a_skill(top.name):
        top = top.parent
    if not top.is_dir():
        raise SkillrampError(f"{top} is neither a folder nor a Git URL")
    base = top.parent
    paths = [f"{top.name}/{path}" for path in walk(top)]
    # A licence covers its whole repository, also when only one folder of that is imported.
    repo = next((each for each in (top, *top.parents) if (each / ".git").exists()), top)

    def licences(folder: str) -> dict[str, bytes]:
        for parent in (each for each in (base / folder).parents if each.is_relative_to(repo)):
            files = (
                file for file in parent.iterdir() if is_licence(file.name) and _is_small_file(file)
            )
            if found := {file.name: file.read_bytes() for file in files}:
                return found
        return {}

    links = {path: str((base / path).readlink()) for path in paths if (base / path).is_symlink()}
    return Collection(top.name, paths, links, partial(read_files, base), licences)


def _is_small_file(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and file.stat().st_size <= layout.MAX_FILE_BYTES


def _in_git(git: Repository, url: str) -> Collection:
    """Reads the files as Git blobs, because a checkout could change their line endings."""
    if (commit := git.resolve("HEAD")) is None:
        raise SkillrampError(f"{url} has no commits on its default branch")
    name = re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git") or "source"
    tree = {f"{name}/{path}": entry for path, entry in git.tree(commit).items()}
    tree = {path: entry for path, entry in tree.items() if not layout.is_ignored(path)}
    by_folder: dict[str, dict[str, bytes]] = {}
    links = {}
    for path, entry in tree.items():
        folder, _, file = path.rpartition("/")
        if entry.mode == "160000":
            links[path] = "another repository"
        elif entry.mode == "120000":
            links[path] = (git.document(entry) or b"")[:200].decode(errors="replace")
        elif is_licence(file) and git.size(entry) <= layout.MAX_FILE_BYTES:
            by_folder.setdefault(folder, {})[file] = git.blob(entry)

    def licences(folder: str) -> dict[str, bytes]:
        above = reversed(layout.parents(folder))
        return next((by_folder[parent] for parent in above if parent in by_folder), {})

    origin = f"{url} at {commit}"
    return Collection(name, [*tree], links, partial(git.files, tree=tree), licences, origin)
