"""Reads how skill folders changed along a branch, and who changed them, in one `git log` each."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skillramp.core.errors import InvalidFile
from skillramp.core.skill import layout
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.repository.git import Repository, TreeEntry, path_text

_FOLDERS_LOG = (
    *("-c", "log.follow=false", "log", "--first-parent", "--diff-merges=first-parent"),
    *("--reverse", "--root", "--raw", "-z", "--no-renames", "--no-abbrev", "--relative"),
    *("--ignore-submodules=none", "--no-show-signature", "--no-color", "--format=%H %ct"),
)
_MAX_PATHS = 200  # on one command line
_MAX_NAME_CHARS = 200
_PEOPLE_LOG = (
    *("-c", "log.follow=false", "log", "--topo-order", "--reverse", "--full-history", "--sparse"),
    *("--root", "--name-status", "--find-renames=100%", "--relative", "-z", "--ignore-missing"),
    *("--no-show-signature", "--no-color", "--encoding=UTF-8"),
    "--format=commit %H %P%x00%an%x00%ae%x00%cn%x00%ce%x00%B",
)


class FolderChange(NamedTuple):
    """A skill's folder after a commit. `files` is empty if the folder is no longer a skill."""

    commit: str
    at: int
    folder: str
    files: dict[str, TreeEntry]


def continues(repo: Repository, since: str, head: str) -> bool:
    """Returns whether `since` is on the first-parent chain that leads to `head`."""
    if since == head:
        return True
    chain = repo.ask("rev-list", "--first-parent", "--parents", f"{since}..{head}", "--")
    return bool(chain) and str(chain).splitlines()[-1].split()[1:2] == [since]


def committed_at(repo: Repository, commit: str) -> int:
    return int(repo.run("log", "-1", "--no-show-signature", "--format=%ct", commit, "--"))


def changes(
    repo: Repository, head: str, since: str | None = None, paths: Sequence[str] = (layout.SKILLS,)
) -> Iterator[FolderChange]:
    """Yields changes, oldest first. `since` must be on the first-parent chain of `head`."""
    revisions = f"{since}..{head}" if since else head
    commits = _commits(repo.records(*_FOLDERS_LOG, revisions, "--", *paths))
    tree = Tree()
    if since and commits:
        areas = {"/".join(path.split("/")[:2]) for commit in commits for path in commit.changes}
        tree.apply({**repo.tree(since, *(areas if len(areas) <= _MAX_PATHS else paths))})
    for commit in commits:
        for folder in sorted(tree.apply(commit.changes)):
            yield FolderChange(commit.id, commit.at, folder, tree.files_of(folder))


def tree_at(repo: Repository, commit: str) -> "Tree":
    tree = Tree()
    tree.apply({**repo.tree(commit, layout.SKILLS)})
    return tree


def versions(repo: Repository, commit: str, name: str) -> dict[str, Package]:
    """Returns the last content of each version that a skill has had up to `commit`."""
    spelled = re.sub(r"[\W_]", "?", name)
    found: dict[str, Package] = {}
    for change in changes(repo, commit, paths=[f":(glob,icase){layout.SKILLS}/**/{spelled}/**"]):
        with contextlib.suppress(InvalidFile):
            package = repo.package(change.folder, change.files)
            if key(package.manifest.name) == key(name):
                found[package.manifest.version] = package
    return found


class Tree:
    """The files of a branch, as commits are applied to it."""

    def __init__(self) -> None:
        self._below: defaultdict[str, dict[str, TreeEntry]] = defaultdict(dict)
        self._markers: defaultdict[str, set[str]] = defaultdict(set)

    def apply(self, changed: dict[str, TreeEntry | None]) -> set[str]:
        """Applies a commit, and returns the changed folders that were or now are skills."""
        changed = {path: entry for path, entry in changed.items() if not layout.is_ignored(path)}
        paths = set(changed)
        # Skills do not nest, so adding or removing a manifest affects the skills below its folder.
        for folder, _, name in (path.rpartition("/") for path in changed):
            if layout.marks_a_skill(name):
                paths.update(self._below.get(folder, ()))
        touched = set(map(self._skill_of, paths))
        for path, entry in changed.items():
            self._put(path, entry)
        return {folder for folder in touched | set(map(self._skill_of, paths)) if folder}

    def files_of(self, folder: str) -> dict[str, TreeEntry]:
        return dict(self._below[folder]) if self._skill_of(f"{folder}/") == folder else {}

    def has_only_loose_files(self, folder: str) -> bool:
        """Returns whether a folder has files, and none of them belongs to a skill."""
        return bool(self._below[folder]) and not any(map(self._skill_of, self._below[folder]))

    def _skill_of(self, path: str) -> str | None:
        return next((each for each in layout.parents(path)[1:] if self._markers.get(each)), None)

    def _put(self, path: str, entry: TreeEntry | None) -> None:
        for parent in layout.parents(path)[1:]:
            if entry:
                self._below[parent][path] = entry
            else:
                self._below[parent].pop(path, None)
        folder, _, name = path.rpartition("/")
        if layout.marks_a_skill(name):
            (self._markers[folder].add if entry else self._markers[folder].discard)(name)


@dataclass(frozen=True)
class Identity:
    name: str
    email: str


@dataclass(frozen=True)
class LoggedCommit:
    id: str
    parents: list[str]
    position: int  # higher than that of any ancestor
    author: Identity
    committer: Identity
    message: str
    paths: list[str] = field(default_factory=list)  # none for a merge, or for a file only moved

    def trailers(self, name: str) -> list[Identity]:
        """Returns the people in lines such as `Co-authored-by: Ada <ada@example.com>`."""
        line = rf"^{name}: *([^<>\n]{{1,{_MAX_NAME_CHARS}}})<([^<>\n]{{0,{_MAX_NAME_CHARS}}})>"
        found = re.findall(line, self.message, re.IGNORECASE | re.MULTILINE)
        return [Identity(who.strip(), email) for who, email in found]


def read_log(repo: Repository, revisions: Sequence[str], folder: str) -> dict[str, LoggedCommit]:
    """Returns commits by id, parents first, with their changes below `folder`."""
    output = repo.run(*_PEOPLE_LOG, *revisions, "--", folder).decode(errors="replace")
    fields = iter(output.split("\0")[:-1])
    commits: dict[str, LoggedCommit] = {}
    for text in fields:
        if text.startswith("commit "):
            _, commit, *parents = text.split()
            author, committer = (
                Identity(next(fields)[:_MAX_NAME_CHARS], next(fields)[:_MAX_NAME_CHARS])
                for _ in range(2)
            )
            message = next(fields).replace("\r\n", "\n")
            commits[commit] = LoggedCommit(
                commit, parents, len(commits), author, committer, message
            )
        elif text.strip().startswith("R"):
            next(fields), next(fields)
        else:
            commits[commit].paths.append(next(fields))
    return commits


class _Commit(NamedTuple):
    id: str
    at: int
    changes: dict[str, TreeEntry | None]  # None: deleted


def _commits(log: list[bytes]) -> list[_Commit]:
    commits: list[_Commit] = []
    fields = iter(log)
    for record in fields:
        words = record.decode().split()
        if words[0].startswith(":"):
            _, mode, _, blob, status = words
            path = path_text(next(fields))
            commits[-1].changes[path] = None if status == "D" else TreeEntry(mode, blob)
        else:
            commits.append(_Commit(words[0], int(words[1]), {}))
    return commits
