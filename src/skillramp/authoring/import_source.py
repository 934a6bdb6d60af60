"""Reads a collection of skills to import, from a folder or from a commit of a Git repository."""

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillramp.authoring.tree_address import read_address
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill import layout
from skillramp.core.skill.names import VERSION_FILE
from skillramp.core.skill.upstream import UPSTREAM_FILE, Upstream
from skillramp.core.skill.worktree import read_files, walk
from skillramp.repository.git import GitError, Repository, without_credentials

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_LICENCE = re.compile(r"(licen[cs]e|copying|notice|unlicense)([._-].*)?", re.IGNORECASE)

SkillFiles = tuple[dict[str, bytes], frozenset[str]]  # the contents, and which are executable


@dataclass(frozen=True)
class Collection:
    """A collection's files. Paths start with `name`, so that the root can be a skill's folder."""

    name: str
    origin: Upstream  # its `path` is the collection's own folder in the repository
    paths: list[str]
    links: Mapping[str, str]  # the target of each symlink or submodule
    read: Callable[[str], SkillFiles]
    licences: Callable[[str], dict[str, bytes]]  # the nearest licence files above a folder
    has: Callable[[str], bool]  # whether a path exists, which may lead out of the collection
    ignored: list[str] = field(default_factory=list)  # files on disk that Git ignores
    uncommitted: list[str] = field(default_factory=list)  # files that differ from the commit

    @cached_property
    def skills(self) -> list[str]:
        """Returns every folder with a SKILL.md or a manifest, also one inside another skill."""
        split = (path.rpartition("/") for path in self.paths)
        return sorted({folder for folder, _, name in split if layout.marks_a_skill(name)})

    def files(self, folder: str) -> SkillFiles:
        """Returns a skill's files, with the nearest licence if it has none of its own."""
        files, executable = self.read(folder)
        for ours in (UPSTREAM_FILE, VERSION_FILE):  # skillramp may have put the skill there too
            files.pop(ours, None)
        if not any(map(is_licence, files)):
            files |= self.licences(folder)
        return files, executable

    def record(self, folder: str, name: str) -> Upstream:
        """Returns the upstream record for the skill called `name` in `folder`."""
        path = PurePosixPath(self.origin.path, relative(folder))
        return replace(self.origin, path=str(path), name=name)


def relative(path: str) -> str:
    """Returns a collection's path as users know it, without the collection's name."""
    return path.partition("/")[2] or "."


def is_licence(name: str) -> bool:
    return bool(_LICENCE.fullmatch(name))


@contextmanager
def open_collection(where: str, cwd: Path, ref: str | None = None) -> Iterator[Collection]:
    """Opens a URL or a folder. Without `ref`, a folder is read as it is on disk."""
    path = "."
    if _URL.match(url := where.removeprefix("git+")):
        url, named, path = read_address(url)
        ref = ref or named
    else:
        top = (cwd / Path(where).expanduser()).resolve()
        if not ((top / "HEAD").is_file() and (top / "objects").is_dir()):
            with _open_folder(top, ref) as collection:
                yield collection
            return
        url = top.as_uri()
    with open_repository(url, shallow=ref is None) as git:
        origin = Upstream(_public_url(url), path, branch=_branch(git, ref))
        collection = at_commit(git, origin, ref or "HEAD")
        if path != "." and not collection.paths:
            advice = "give the address of a folder, or of a SKILL.md"
            raise SkillrampError(f"{origin.source} has no folder {path} at {ref}: {advice}")
        yield collection


@contextmanager
def open_repository(where: str, *, shallow: bool = False) -> Iterator[Repository]:
    """Opens a local clone in place, or clones a URL into a temporary folder."""
    if not _URL.match(where):
        if not Path(where).is_absolute() or not Path(where, ".git").exists():
            raise SkillrampError(f"{where} is neither a Git URL nor a clone on this machine")
        with Repository(Path(where)) as git:
            yield git
        return
    with tempfile.TemporaryDirectory() as clone, Repository(Path(clone)) as git:
        options = ["--quiet", "--no-checkout", "--origin=origin", *["--depth=1"] * shallow]
        try:
            git.run("clone", *options, "--", where, ".", timeout_s=limits.IMPORT_CLONE_S)
        except GitError as error:
            cause = str(error).removeprefix(f"Git failed in {clone}: ")
            raise GitError(f"cannot clone {without_credentials(where)}: {cause}") from None
        yield git


def at_commit(git: Repository, origin: Upstream, ref: str) -> Collection:
    """Reads the folder `origin.path` as Git blobs, because a checkout could change line endings."""
    if (commit := git.resolve(ref) or git.resolve(f"refs/remotes/origin/{ref}")) is None:
        lacks = "commits on its default branch" if ref == "HEAD" else f"branch, tag or commit {ref}"
        raise SkillrampError(f"{origin.source} has no {lacks}")
    top = PurePosixPath(origin.path)
    name = top.name or re.split("[/:]", origin.source.rstrip("/"))[-1].removesuffix(".git")
    name = name or "source"
    whole = {path: entry for path, entry in git.tree(commit).items() if not layout.is_ignored(path)}
    prefix = f"{top}/" if top.name else ""
    tree = {f"{name}/{p.removeprefix(prefix)}": e for p, e in whole.items() if p.startswith(prefix)}
    links = {}
    for path, entry in tree.items():
        if entry.link_kind == "submodule":
            links[path] = "another repository"
        elif entry.link_kind:
            links[path] = (git.document(entry) or b"")[:200].decode(errors="replace")
    by_folder: dict[PurePosixPath, dict[str, bytes]] = {}
    for path, entry in whole.items():
        is_file = not entry.link_kind and is_licence(path.rpartition("/")[2])
        if is_file and git.size(entry) <= limits.SKILL_FILE_BYTES:
            file = PurePosixPath(path)
            by_folder.setdefault(file.parent, {})[file.name] = git.blob(entry)

    def licences(folder: str) -> dict[str, bytes]:
        above = (top / relative(folder)).parents
        return next((by_folder[parent] for parent in above if parent in by_folder), {})

    places = {place for path in whole for place in (*layout.parents(path), path)}

    def has(path: str) -> bool:
        return posixpath.normpath(top / relative(path)) in places

    origin = replace(origin, commit=commit)
    return Collection(name, origin, [*tree], links, lambda at: git.files(at, tree), licences, has)


@contextmanager
def _open_folder(top: Path, ref: str | None) -> Iterator[Collection]:
    if top.is_file() and layout.marks_a_skill(top.name):
        top = top.parent
    if not top.is_dir():
        raise SkillrampError(f"{top} is neither a folder nor a Git URL")
    root = _clone_around(top)
    if root is None:
        if ref:
            raise SkillrampError(f"--ref needs a Git repository, and {top} is not part of one")
        yield _on_disk(top, top, Upstream(str(top), "."), [])
        return
    with Repository(root) as git:
        url = _public_url(git.ask("remote", "get-url", "origin") or "")
        origin = Upstream(url, clone=str(root)) if _URL.match(url) else Upstream(str(root))
        origin = replace(origin, path=top.relative_to(root).as_posix(), branch=_branch(git, ref))
        if ref:
            yield at_commit(git, origin, ref)
            return
        origin = replace(origin, commit=git.resolve("HEAD") or "")
    yield _on_disk(top, root, origin, _uncommitted(top) if origin.commit else [])


def _clone_around(top: Path) -> Path | None:
    """Returns the root of the clone that `top` is part of. A folder that it ignores is no part."""
    with Repository(top) as git:
        root = git.ask("rev-parse", "--show-toplevel")
        is_ignored = root and Path(root) != top and git.ask("check-ignore", ".") is not None
    return Path(root) if root and not is_ignored else None


def _on_disk(top: Path, root: Path, origin: Upstream, uncommitted: list[str]) -> Collection:
    base = top.parent
    found = [f"{top.name}/{path}" for path in walk(top)]
    ignored = _ignored(top, found)
    paths = [path for path in found if path not in ignored]

    def read(folder: str) -> SkillFiles:
        inside = (p.removeprefix(f"{folder}/") for p in paths if p.startswith(f"{folder}/"))
        return read_files(base, folder, inside)

    def licences(folder: str) -> dict[str, bytes]:
        # A licence covers its whole repository, also when only one folder of that is imported.
        for parent in (each for each in (base / folder).parents if each.is_relative_to(root)):
            files = (file for file in parent.iterdir() if is_licence(file.name) and _is_small(file))
            if contents := {file.name: file.read_bytes() for file in files}:
                return contents
        return {}

    def has(path: str) -> bool:
        return os.path.lexists(base / path)

    links = {path: str((base / path).readlink()) for path in paths if (base / path).is_symlink()}
    return Collection(
        top.name, origin, paths, links, read, licences, has, sorted(ignored), uncommitted
    )


def _ignored(top: Path, paths: list[str]) -> set[str]:
    """Returns the paths that Git ignores, by the rules of `top` and of each clone inside it."""
    folders = {parent for path in paths for parent in layout.parents(path)}
    clones = {top.name, *(folder for folder in folders if (top.parent / folder / ".git").exists())}
    ignored: set[str] = set()
    for folder in clones:
        place = top.parent / folder
        with tempfile.TemporaryDirectory() as empty, Repository(place) as git:
            options = []
            if _clone_around(place) is None:
                # A download has no repository, and its .gitignore files still mean the same.
                git.run("init", "-q", "--bare", empty)
                options = [f"--git-dir={empty}", "--work-tree=."]
            listed = _list_paths(git, *options, "ls-files", "-o", "-i", "--exclude-standard", "-z")
        ignored.update(f"{folder}/{path.rstrip('/')}" for path in listed)
    return {path for path in paths if not ignored.isdisjoint([*layout.parents(path), path])}


def _uncommitted(top: Path) -> list[str]:
    with Repository(top) as git:
        changed = _list_paths(git, "diff", "--name-only", "--relative", "-z", "HEAD", "--", ".")
        changed += _list_paths(git, "ls-files", "-o", "--exclude-standard", "-z")
    return [f"{top.name}/{path}" for path in changed if not layout.is_ignored(path)]


def _list_paths(git: Repository, *command: str) -> list[str]:
    # A folder from someone else could name any program as its file system monitor.
    return [os.fsdecode(path) for path in git.records("-c", "core.fsmonitor=false", *command)]


def _is_small(file: Path) -> bool:
    return (
        file.is_file() and not file.is_symlink() and file.stat().st_size <= limits.SKILL_FILE_BYTES
    )


def _public_url(url: str) -> str:
    """Removes credentials. An SSH URL keeps its user name, without which it would not work."""
    if url.startswith("ssh://"):
        return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", url)
    return without_credentials(url)


def _branch(git: Repository, ref: str | None) -> str:
    """Returns `ref` if it names a branch, because updates can follow only a branch."""
    places = ("refs/heads", "refs/remotes/origin", "refs/remotes")
    is_name = ref and ref != "HEAD" and git.ask("check-ref-format", f"refs/heads/{ref}") is not None
    return ref if ref and is_name and any(git.resolve(f"{at}/{ref}") for at in places) else ""
