"""Chooses the agent and the judge: from the command line, or else from the base's policy."""

import re
import shlex
from pathlib import Path

from skillramp.package.archive import write_files
from skillramp.package.layout import is_safe_path
from skillramp.releases.git import Repository
from skillramp.review.change import Change
from skillramp.review.evals.agents import Agent

# A word that may name a file, other than one of the skill's in the agent's own folder.
_PATH = re.compile(r"(?<!\S)(?!(?:\./)?\.agents/)[\w.-]*[./][\w./-]+(?!\S)")


def choose_agents(
    root: Path, change: Change, agent: str | None, judge: str | None, scratch: Path
) -> tuple[Agent, Agent]:
    """Returns the agent and the judge. `scratch` holds the base's copies of their scripts."""
    policy = change.policy.evals
    repository = root.resolve()
    for _ in range(change.prefix.count("/")):
        repository = repository.parent

    def from_base(command: str) -> str:
        def locate(word: re.Match[str]) -> str:
            copy = _copy_from_base(root, change.base_commit, word[0], scratch)
            return shlex.quote(str(copy)) if copy else word[0]

        return _absolute(_PATH.sub(locate, command), root)

    agent = from_base(policy.agent) if agent is None else _absolute(agent, root, Path.cwd())
    if judge is None:
        judge = from_base(policy.judge) if policy.judge else agent
    judge = _absolute(judge, root, Path.cwd())
    return Agent(agent, repository, policy.env), Agent(judge, repository, policy.env, True)


def _absolute(command: str, *folders: Path) -> str:
    """Makes the paths of existing files absolute, since the command runs in another folder."""

    def locate(word: re.Match[str]) -> str:
        files = (folder / word[0] for folder in folders if (folder / word[0]).is_file())
        return shlex.quote(str(next(files, word[0])))

    return _PATH.sub(locate, command)


def _copy_from_base(root: Path, commit: str | None, word: str, scratch: Path) -> Path | None:
    """Copies a script and its folder from the base, so that a change cannot rewrite its judge."""
    path = word.removeprefix("./")
    if commit is None or not is_safe_path(path):
        return None
    with Repository(root) as repo:
        tree = repo.tree(commit, path.rpartition("/")[0] or path)
        if path not in tree:
            return None
        files = {name: repo.blob(entry) for name, entry in tree.items() if entry.mode[:2] == "10"}
    write_files(scratch, files, [name for name in files if tree[name].mode == "100755"])
    return scratch / path
