"""Chooses the Git URL and commit from which a marketplace's CI installs skillramp."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from skillramp import distribution
from skillramp.errors import SkillrampError
from skillramp.releases.git import GitError, Repository, without_credentials

# The address goes into a workflow, so it may hold nothing that YAML or GitHub would act on.
_ADDRESS = re.compile(
    r"(?P<url>(https?|ssh|git|file)://([\w.%:~+-]+@)?[\w.:-]*/[\w.%~+/-]+)(@(?P<ref>\w[\w./+-]*))?"
)
_SCP = re.compile(r"^([\w.-]+@[\w.-]+):/?")
_COMMIT = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")


@dataclass(frozen=True)
class Engine:
    url: str = ""
    ref: str = ""
    warning: str = ""

    @property
    def requirement(self) -> str:
        return f"git+{self.url}@{self.ref}" if self.url and self.ref else ""


def choose_engine(given: str | None, cwd: Path) -> Engine:
    """Pins `given`, a Git URL or folder with an optional `@REF`, or else this copy's source."""
    if given is None:
        own = _installed()
        if own.requirement and not own.url.startswith("file:"):
            return own
        example = f"git+https://HOST/YOUR-COPY/skillramp.git@{own.ref or 'COMMIT'}"
        return Engine(warning=f"is empty, and the workflow fails until you set it to {example}")
    engine = _parse((cwd / given).resolve().as_uri() if given and (cwd / given).is_dir() else given)
    if engine is None:
        raise SkillrampError(
            f"--engine {without_credentials(given)!r} is not a Git URL, such as "
            "https://HOST/ORG/skillramp.git, perhaps followed by @COMMIT or @TAG"
        )
    if _COMMIT.fullmatch(engine.ref):
        return engine
    if commit := _remote_commit(engine, cwd):
        return Engine(engine.url, commit)
    ref = engine.ref or _installed().ref or "HEAD"
    return Engine(engine.url, ref, f"ends in @{ref}, which {engine.url} did not confirm: check it")


def _parse(address: str) -> Engine | None:
    found = _ADDRESS.fullmatch(_SCP.sub(r"ssh://\1/", address.strip().removeprefix("git+")))
    if found is None:
        return None
    url = found["url"] if found["url"].startswith("ssh:") else without_credentials(found["url"])
    return Engine(url, found["ref"] or "")


def _remote_commit(engine: Engine, cwd: Path) -> str | None:
    ref = engine.ref or "HEAD"
    with suppress(GitError), Repository(cwd) as git:
        # An annotated tag is listed twice, and its commit comes last.
        words = git.run("ls-remote", "--", engine.url, ref, f"{ref}^{{}}", timeout_s=10).split()
        commits = dict(zip(words[1::2], words[::2], strict=True))
        for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
            if name.encode() in commits:
                return commits[name.encode()].decode()
    return None


def _installed() -> Engine:
    """Returns the source that pip or uv recorded for this copy, or a local clone's `origin`."""
    record = json.loads(distribution.installed().read_text("direct_url.json") or "{}")
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id", "")
    folder = Path(url2pathname(urlsplit(url).path))
    if url.startswith("file:") and (folder / ".git").exists():
        with Repository(folder) as git:
            url = git.ask("remote", "get-url", "origin") or ""
            # A commit that was never pushed is of no use to a workflow.
            commit = commit or git.ask("merge-base", "HEAD", "@{upstream}") or git.resolve("HEAD")
    return Engine((_parse(url) or Engine()).url, commit or "")
