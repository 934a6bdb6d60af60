"""What GitHub and GitLab differ in: their CI files, their links, and their push webhook."""

import hashlib
import hmac
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources
from urllib.parse import quote, urlencode

TEMPLATES = resources.files("skillramp.repository") / "templates"
_ORIGIN = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://)?(?:[^@/]+@)?(?P<host>[\w-][\w.-]*)(?P<port>:\d+(?=/))?"
    r"(?(scheme)/|:/?)(?P<path>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?/?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Forge:
    name: str  # also the key of a team's code owner in catalog.yaml
    codeowners_file: str
    workflow_file: str
    protected_paths: tuple[str, ...]  # only operators may approve a change to these
    templates: Mapping[str, str]  # the file in templates/ for each path in a marketplace
    setup: str  # the settings without which review can be bypassed
    shadowing_files: tuple[str, ...] = ()  # the forge would read these in place of CODEOWNERS
    section: str | None = None  # a line of CODEOWNERS that ends any optional section above it


GITHUB = Forge(
    name="github",
    codeowners_file=".github/CODEOWNERS",
    workflow_file=".github/workflows/review.yml",
    protected_paths=(".github/",),
    templates={
        ".github/workflows/review.yml": "github/review.yml",
        ".github/pull_request_template.md": "pull_request_template.md",
    },
    setup="""\
On GitHub, switch on this branch protection for the main branch. Without it, review is only advice:
  - Require a pull request before merging, with review from Code Owners.
  - Dismiss stale approvals when new commits are pushed.
  - Require the status check "review", and either an up-to-date branch or a merge queue.
  - Block force pushes and deletions, and allow no one to bypass these settings.

If skillramp's repository is private, add a token that can read it as the secret ENGINE_TOKEN.
To run evals, create an environment "evals" with required reviewers, and give it the secret
EVALS_ANTHROPIC_API_KEY or EVALS_OPENAI_API_KEY. A private repository has required reviewers only on
GitHub Enterprise. Without them, store no key, and run `skillramp eval` on your own machine.""",
)

GITLAB = Forge(
    name="gitlab",
    codeowners_file=".gitlab/CODEOWNERS",
    workflow_file=".gitlab-ci.yml",
    protected_paths=(".gitlab-ci.yml", ".gitlab/"),
    shadowing_files=("CODEOWNERS", "docs/CODEOWNERS"),
    section="[skillramp]",
    templates={
        ".gitlab-ci.yml": "gitlab/pipeline.yml",
        ".gitlab/merge_request_templates/Default.md": "pull_request_template.md",
    },
    setup="""\
On GitLab, switch on these settings. Without them, review is only advice:
  - Protect the main branch: allow no one to push or force push, and require code owner approval.
  - Under merge checks, choose "Pipelines must succeed", and do not count skipped pipelines.
  - Remove all approvals when commits are added, and prevent approval by the author.
  - Choose the merge method "semi-linear history" or "fast-forward", so that a branch is up to date.
  - Under CI/CD, set the configuration file to .gitlab-ci.yml@GROUP/PROJECT:main, with this
    project's path, so that a merge request cannot change the pipeline that reviews it.

When you add a variable, untick "Protect variable", or a merge request's job does not get it.
If skillramp's repository is private, add this project to its job token allowlist, or add a token
that can read it as the masked variable ENGINE_TOKEN.
To run evals, protect the environment "evals", and add the masked variable EVALS_ANTHROPIC_API_KEY
or EVALS_OPENAI_API_KEY with that environment as its scope. Protected environments need GitLab
Premium. Without them, store no key, and run `skillramp eval` on your own machine.""",
)

FORGES = {forge.name: forge for forge in (GITHUB, GITLAB)}


def forge_of(configured: str | None, exists: Callable[[str], bool]) -> Forge:
    """Returns the forge that catalog.yaml names, or else the one whose CODEOWNERS exists."""
    if configured:
        return FORGES[configured]
    return next((forge for forge in FORGES.values() if exists(forge.codeowners_file)), GITHUB)


@dataclass(frozen=True)
class RepositoryLinks:
    url: str
    branch: str
    is_gitlab: bool

    @property
    def name(self) -> str:
        """Returns the repository's path on its host, such as acme/skills."""
        return self.url.split("/", 3)[3]

    def commit(self, sha: str) -> str:
        return self._page(f"commit/{sha}")

    def folder(self, path: str) -> str:
        return self._file_page("tree", path)

    def edit_file(self, path: str) -> str:
        return self._file_page("edit", path)

    def delete_file(self, path: str) -> str:
        # GitLab has no page for this. Its Delete button is on the file's own page.
        return self._file_page("blob" if self.is_gitlab else "delete", path)

    def new_file(self, path: str, text: str) -> str:
        keys = ("file_name", "content") if self.is_gitlab else ("filename", "value")
        query = urlencode(dict(zip(keys, (path, text), strict=True)))
        return self._page(f"new/{quote(self.branch)}?{query}")

    def pull_request(self, number: int) -> str:
        return self._page(f"merge_requests/{number}" if self.is_gitlab else f"pull/{number}")

    def new_pull_request(self) -> str:
        return self._page("merge_requests/new" if self.is_gitlab else "compare")

    def _file_page(self, action: str, path: str) -> str:
        return self._page(f"{action}/{quote(self.branch)}/{quote(path)}")

    def _page(self, path: str) -> str:
        return f"{self.url}/-/{path}" if self.is_gitlab else f"{self.url}/{path}"


def repository_links(
    origin: str | None, branch: str | None, forge: str | None
) -> RepositoryLinks | None:
    """Returns None unless the host's name, or else `forge` from catalog.yaml, tells its kind."""
    if (found := _ORIGIN.fullmatch(origin or "")) is None:
        return None
    host, scheme = found["host"].lower(), (found["scheme"] or "ssh").lower()
    if host in ("github.com", "ssh.github.com"):
        address, forge = "https://github.com", "github"
    elif host in ("gitlab.com", "altssh.gitlab.com"):
        address, forge = "https://gitlab.com", "gitlab"
    else:
        # The port of an SSH address says nothing about the web server's.
        is_web = scheme.startswith("http")
        address = f"{scheme}://{host}{found['port'] or ''}" if is_web else f"https://{host}"
        forge = forge or ("gitlab" if "gitlab" in host else None)
    url = f"{address}/{found['path']}"
    return RepositoryLinks(url, branch or "HEAD", forge == "gitlab") if forge else None


def is_authentic_webhook(secret: str, header: Callable[[str], str | None], body: bytes) -> bool:
    """GitHub signs the body with the secret, and GitLab sends the secret itself."""
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    expected = {"X-Hub-Signature-256": signature, "X-Gitlab-Token": secret}
    # WSGI decodes a header's bytes as Latin-1.
    return any(
        hmac.compare_digest((header(name) or "").encode("latin-1", "replace"), value.encode())
        for name, value in expected.items()
    )
