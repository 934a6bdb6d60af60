"""Reads the address of a repository's web page, such as https://HOST/ORG/REPO/tree/main/skills."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.layout import marks_a_skill
from skillramp.repository.git import GitError, Repository, without_credentials

# What stands between the repository and the branch on GitHub, GitLab, Gitea and Bitbucket.
_SEPARATOR = re.compile(r"(?:/-)?/(?:tree|blob|raw|src/(?:branch|tag|commit)|src)(?=/[^/])")
_COMMIT = re.compile(r"HEAD|[0-9a-f]{7,64}")


class TreeAddress(NamedTuple):
    repository: str
    ref: str | None = None
    path: str = "."  # a folder in the repository


def read_address(url: str) -> TreeAddress:
    """Splits an address. Only its server can tell where the repository and the branch end.

    An address that is no such page is returned whole.
    """
    if url.startswith(("http://", "https://")):
        url = re.split("[?#]", url)[0]
    elif not url.startswith("file://"):
        return TreeAddress(url)
    failure = None
    with tempfile.TemporaryDirectory() as empty, Repository(Path(empty)) as git:
        for repository, rest in _readings(url):
            try:
                refs = _branches_and_tags(git, repository)
            except GitError as error:
                cause = str(error).removeprefix(f"Git failed in {empty}: ")
                failure = failure or f"cannot read {without_credentials(repository)}: {cause}"
                continue
            if address := _split(repository, rest, refs):
                return address
            shown = without_credentials(repository)
            failure = f"{shown} has no branch, tag or commit with which {rest} begins"
            break
        # A repository's own address may have a part such as `src` too.
        if failure:
            try:
                _branches_and_tags(git, url)
            except GitError:
                raise SkillrampError(failure) from None
    return TreeAddress(url)


def _readings(url: str) -> Iterator[tuple[str, str]]:
    """Yields each way to read it as a repository, and a branch with a path."""
    after_host = url.find("/", url.index("://") + 3) + 1
    separators = [*_SEPARATOR.finditer(url, after_host)] if after_host else []
    for found in sorted(separators, key=lambda each: not each[0].startswith("/-/"))[:5]:
        repository, rest = url[: found.start()], unquote(url[found.end() :]).strip("/")
        for spelling in dict.fromkeys([repository, repository.removesuffix(".git") + ".git"]):
            yield spelling, rest


def _branches_and_tags(git: Repository, url: str) -> set[str]:
    listing = git.run("ls-remote", "--heads", "--tags", "--", url, timeout_s=limits.IMPORT_CLONE_S)
    return {line.split("/", 2)[-1] for line in listing.decode(errors="replace").splitlines()}


def _split(repository: str, rest: str, refs: set[str]) -> TreeAddress | None:
    parts = re.sub("^refs/(heads|tags)/", "", rest).split("/")
    lengths = (n for n in range(len(parts), 0, -1) if "/".join(parts[:n]) in refs)
    if not (length := next(lengths, 1 if _COMMIT.fullmatch(parts[0]) else 0)):
        return None
    path = parts[length:]
    if path and marks_a_skill(path[-1]):
        path.pop()
    return TreeAddress(repository, "/".join(parts[:length]), "/".join(path) or ".")
