"""Reads the people, messages and changed files of many commits, with one pass of `git log`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from skillramp.releases.git import Repository

_MAX_NAME = 200
_LOG = (
    *("-c", "log.follow=false", "log", "--topo-order", "--reverse", "--full-history", "--sparse"),
    *("--root", "--name-status", "--find-renames=100%", "--relative", "-z", "--ignore-missing"),
    *("--no-show-signature", "--no-color", "--encoding=UTF-8"),
    "--format=commit %H %P%x00%an%x00%ae%x00%cn%x00%ce%x00%B",
)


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
        line = rf"^{name}: *([^<>\n]{{1,{_MAX_NAME}}})<([^<>\n]{{0,{_MAX_NAME}}})>"
        found = re.findall(line, self.message, re.IGNORECASE | re.MULTILINE)
        return [Identity(who.strip(), email) for who, email in found]


def read_log(repo: Repository, revisions: Sequence[str], folder: str) -> dict[str, LoggedCommit]:
    """Returns commits by id, parents first, with their changes below `folder`."""
    output = repo.run(*_LOG, *revisions, "--", folder).decode(errors="replace")
    fields = iter(output.split("\0")[:-1])
    commits: dict[str, LoggedCommit] = {}
    for text in fields:
        if text.startswith("commit "):
            _, commit, *parents = text.split()
            author, committer = (
                Identity(next(fields)[:_MAX_NAME], next(fields)[:_MAX_NAME]) for _ in range(2)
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
