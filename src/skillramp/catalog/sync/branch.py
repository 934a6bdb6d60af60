"""Opens the published branch, from this checkout or from a mirror of a remote repository."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from skillramp.catalog.store.database import state_folder
from skillramp.core import limits
from skillramp.repository.git import GitError, Repository, without_credentials

_FETCHED = "refs/skillramp/head"
_FETCH = (
    # Git's housekeeping must end with the fetch, since the next fetch deletes all lock files.
    *("-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"),
    *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--end-of-options"),
)


@dataclass(frozen=True)
class Branch:
    root: Path
    branch: str | None = None  # None: whatever HEAD is
    url: str | None = field(default=None, repr=False)

    @contextlib.contextmanager
    def open(self) -> Iterator[tuple[Repository, str]]:
        """Yields the repository and the commit at the branch's tip."""
        folder = self._fetch(self.url) if self.url else self.root
        with Repository(folder, bare=bool(self.url)) as repo:
            if repo.is_shallow():
                raise GitError(
                    "this is a shallow clone, which hides earlier releases: "
                    "run `git fetch --unshallow`"
                )
            head = repo.resolve(_FETCHED if self.url else self.branch or "HEAD")
            if head is None and repo.resolve("HEAD"):
                raise GitError(f"there is no branch named {self.branch}")
            if head is None:
                raise GitError("the repository has no commits yet, and only commits are published")
            yield repo, head

    def origin(self, repo: Repository) -> tuple[str | None, str | None]:
        """Returns the remote's address and the branch's name, for links to the repository."""
        url = self.url or repo.ask("config", "remote.origin.url")
        branch = self.branch or (None if self.url else checked_out(repo))
        return url and without_credentials(url), branch

    def _fetch(self, url: str) -> Path:
        """Updates the mirror. The address is not saved in it, as it may hold a credential."""
        name = hashlib.sha256(without_credentials(url).encode()).hexdigest()[:12]
        mirror = state_folder(self.root) / f"mirror-{name}.git"
        mirror.mkdir(exist_ok=True)
        with FileLock(f"{mirror}.lock"), Repository(mirror, bare=True) as repo:
            # No other Git command runs here now, so any lock was left by one that was killed.
            for stale in list(mirror.rglob("*.lock")):
                stale.unlink(missing_ok=True)
            try:
                if not repo.resolve(_FETCHED):
                    _create_mirror(repo, url)
                _fetch_branch(repo, url, self.branch or "HEAD")
            except GitError as error:
                cause = str(error).partition(": ")[2].partition("\n")[0]
                raise GitError(f"cannot fetch {without_credentials(url)}: {cause}") from None
        return mirror


def _create_mirror(repo: Repository, url: str) -> None:
    """Starts an empty mirror with the remote's hash function, since Git cannot mix two."""
    shutil.rmtree(repo.root)
    repo.root.mkdir()
    refs = repo.run(
        "ls-remote", "--heads", "--end-of-options", url, timeout_s=limits.REPOSITORY_FETCH_S
    )
    is_sha256 = len(refs.partition(b"\t")[0]) == 64
    repo.run("init", "--bare", "--quiet", f"--object-format={'sha256' if is_sha256 else 'sha1'}")


def _fetch_branch(repo: Repository, url: str, branch: str) -> None:
    try:
        repo.run(*_FETCH, url, f"+{branch}:{_FETCHED}", timeout_s=limits.REPOSITORY_FETCH_S)
    except GitError as error:
        # `git init --bare` leaves HEAD on master, also where only main is ever pushed.
        if "remote ref HEAD" not in str(error):
            raise
        _fetch_branch(repo, url, "main")


def checked_out(repo: Repository) -> str | None:
    return repo.ask("symbolic-ref", "--quiet", "--short", "HEAD")
