"""Chooses the agent and the judge, and starts either on one prompt."""

import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent, Transcript
from skillramp.agent.coding_agents.process import AgentFailed, Limits, run_process
from skillramp.agent.folders.project import DEFAULT_DIR
from skillramp.core.errors import InvalidRequest
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.layout import is_safe_path
from skillramp.repository.git import Repository
from skillramp.review.change import Change
from skillramp.review.evals.sandbox import CERTIFICATES, sandbox

_BASICS = ("PATH", "LANG", "LC_*", "TZ", "DO_NOT_TRACK", "*_PROXY", "*_proxy", *CERTIFICATES)
# A command's own key has a name that only its user knows, so it loses only these.
_NOT_FOR_COMMANDS = re.compile(
    r"^(SKILLRAMP_(?!CACHE)|GITHUB_|ACTIONS_|CI_|AWS_|SSH_)"
    r"|(^|_)(TOKEN|SECRET|PASSWORD|CREDENTIALS?)(_|$)"
)
_HOLDS_A_KEY = re.compile("KEY|TOKEN|SECRET|PASSWORD")


@dataclass(frozen=True)
class Agent:
    command: str  # a coding agent's name with any options of the user's, or a shell command
    repository: Path
    variables: tuple[str, ...] = ()  # more that it may see, from the policy
    is_judge: bool = False

    def __post_init__(self) -> None:
        try:
            shlex.split(self.command)[0]
        except (ValueError, IndexError):
            message = f"{self.command!r:.80} is not {', '.join(AGENTS)} or a command"
            raise InvalidRequest(message) from None

    @property
    def _coding_agent(self) -> CodingAgent | None:
        return AGENTS.get(shlex.split(self.command)[0])

    @property
    def skills_folder(self) -> str:
        return self._coding_agent.skills_dir if self._coding_agent else DEFAULT_DIR

    def run(self, prompt: str, folder: Path, limits: Limits) -> Transcript:
        """Runs the agent in `folder`, whose parent it may use too. Raises `AgentFailed`."""
        try:
            if agent := self._coding_agent:
                return self._run_coding_agent(agent, prompt, folder, limits)
            return self._run_command(prompt, folder, limits)
        except (AgentFailed, OSError) as error:
            kind = type(error) if isinstance(error, AgentFailed) else AgentFailed
            role = "judge" if self.is_judge else "agent"
            why = self.without_keys(str(error))
            hint = "; see --timeout" * why.startswith("it timed out")
            raise kind(f"the {role} failed: {why:.500}{hint}") from None

    def without_keys(self, text: str) -> str:
        """Removes the agent's keys from text that goes into a report."""
        for name, value in self._environment().items():
            if len(value) >= 8 and (name in self.variables or _HOLDS_A_KEY.search(name)):
                text = text.replace(value, f"[{name}]")
        settings = self._coding_agent.model_settings() if self._coding_agent else {}
        for value in _keys_in(settings):
            text = text.replace(value, "[a key]")
        return text

    def _environment(self) -> dict[str, str]:
        def allowed(name: str) -> bool:
            if agent := self._coding_agent:
                return any(fnmatchcase(name, each) for each in (*_BASICS, *agent.run_variables))
            return not _NOT_FOR_COMMANDS.search(name)

        env = {
            name: text
            for name, text in os.environ.items()
            if allowed(name) or name in self.variables
        }
        # An installed script tells the agent to run it with the `skillramp` command.
        folders = (env.get("PATH", os.defpath), sysconfig.get_path("scripts"))
        return env | {"PATH": os.pathsep.join(folders)}

    def _run_command(self, prompt: str, folder: Path, limits: Limits) -> Transcript:
        env = self._environment() | {"PWD": str(folder)}
        finished = run_process(["/bin/sh", "-c", self.command], prompt, folder, env, limits)
        if finished.code:
            raise AgentFailed(finished.describe_failure())
        # A command tells that it used a skill by naming one of the skill's files on stderr.
        lines = tuple(line for line in finished.stderr.splitlines() if "skills/" in line)
        return Transcript(finished.stdout, lines or None)

    def _run_coding_agent(
        self, agent: CodingAgent, prompt: str, folder: Path, limits: Limits
    ) -> Transcript:
        if not (found := shutil.which(agent.name)):
            raise AgentFailed(f"{agent.name} is not installed; install it, or give another --agent")
        program, scratch = Path(found).resolve(), folder.parent
        # A home of its own keeps the user's skills, hooks and memory out of the result.
        for name in ("home", "tmp"):
            (scratch / name).mkdir()
        env = self._environment() | {"HOME": f"{scratch}/home", "TMPDIR": f"{scratch}/tmp"}
        confined = sandbox(program, scratch, self.repository, env)
        agent.fill_home(env)
        if self.is_judge:
            options = agent.judge_options(env, scratch)
        else:
            options = agent.run_options(env, confined.walls.confines)
        # The user may have named the subcommand too.
        own = [word for word in shlex.split(self.command)[1:] if word != options[0]]
        finished = run_process(
            [str(program), *options, *own], prompt, folder, env, limits, confined
        )
        transcript = agent.read_run(finished.stdout.encode().splitlines())
        if transcript and not transcript.failed:
            return transcript
        why = transcript.answer if transcript else finished.describe_failure()
        if not any(text and _HOLDS_A_KEY.search(name) for name, text in env.items()):
            why = f"{why:.300}; evals do not use a saved login, so set {agent.key_variables}"
        raise AgentFailed(why)


def _keys_in(settings: object, is_secret: bool = False) -> Iterator[str]:
    """Yields the values in a provider's settings that may let someone use the model."""
    if isinstance(settings, dict):
        for name, value in settings.items():
            names_variable = name.startswith("env_")
            holds_key = _HOLDS_A_KEY.search(name.upper()) or "headers" in name.lower()
            yield from _keys_in(value, not names_variable and bool(is_secret or holds_key))
    elif isinstance(settings, str):
        yield from re.findall(r"://[^/@\s]*:([^/@\s]+)@", settings)
        yield from (word for word in settings.split() if is_secret and len(word) >= 8)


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
