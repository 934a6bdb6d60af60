"""The files that a marketplace needs on GitHub and on GitLab, and how to protect them there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources

TEMPLATES = resources.files("skillramp.forge") / "templates"


@dataclass(frozen=True)
class Forge:
    name: str  # also the key of a team's code owner in catalog.yaml
    codeowners_file: str
    workflow_file: str
    protected_paths: tuple[str, ...]  # only operators may approve a change to these
    templates: Mapping[str, str]  # the file in templates/ for each path in a marketplace
    setup: str  # the settings without which review can be bypassed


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
EVALS_ANTHROPIC_API_KEY or EVALS_OPENAI_API_KEY.""",
)

GITLAB = Forge(
    name="gitlab",
    codeowners_file=".gitlab/CODEOWNERS",
    workflow_file=".gitlab-ci.yml",
    protected_paths=(".gitlab-ci.yml", ".gitlab/"),
    templates={
        ".gitlab-ci.yml": "gitlab/pipeline.yml",
        ".gitlab/merge_request_templates/Default.md": "pull_request_template.md",
    },
    setup="""\
On GitLab, switch on these settings. Without them, review is only advice:
  - Protect the main branch: allow no one to push or force push, and require code owner approval.
  - Under merge checks, choose "Pipelines must succeed", and do not count skipped pipelines.
  - Remove all approvals when commits are added, and prevent approval by the author.

If skillramp's repository is private, add this project to its job token allowlist, or add a token
that can read it as the masked variable ENGINE_TOKEN.
To run evals, protect the environment "evals", and add the masked variable EVALS_ANTHROPIC_API_KEY
or EVALS_OPENAI_API_KEY with that environment as its scope.""",
)

FORGES = {forge.name: forge for forge in (GITHUB, GITLAB)}


def forge_of(configured: str | None, exists: Callable[[str], bool]) -> Forge:
    """Returns the forge that catalog.yaml names, or else the one whose CODEOWNERS exists."""
    if configured:
        return FORGES[configured]
    return next((forge for forge in FORGES.values() if exists(forge.codeowners_file)), GITHUB)
