"""An engineer's machine: a home folder, a project, and the events of a coding agent."""

import itertools
import json

from click.testing import CliRunner

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.hook import ERROR_LOG
from skillramp.cli.main import main
from tests.support.market import Market

_ids = itertools.count()


def write_instructions(market, name="write-notes", version="1.0.0", front="", body="", **keys):
    """Writes a SKILL.md skill whose text names its version, and returns its folder."""
    folder = market.skill(name, version, code=None, type="instructions", **keys)
    text = f"---\nname: {name}\n{front}---\nText of {version}.\n{body}"
    market.write(f"{folder}/SKILL.md", text)
    return folder


class Engineer:
    def __init__(self, folder, env, agent="claude"):
        self.home, self.cache, self.agent = folder / "home", folder / "cache", agent
        self.repository = Market(self.home / "project")
        self.root = self.repository.root
        unset = dict.fromkeys(("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"))
        own = {"HOME": str(self.home), "SKILLRAMP_CACHE": str(self.cache)}
        self.env = unset | {"CLAUDE_PROJECT_DIR": None} | own | env

    def cli(self, *args, exit_code=0, stdin=None, **env):
        command = list(map(str, ["-C", self.root, *args]))
        result = CliRunner().invoke(main, command, stdin, self.env | env)
        assert result.exit_code == exit_code, result.output
        assert "has a bug" not in result.output, result.output
        return result

    def connect(self, *args, **options):
        return self.cli("connect", self.agent, *args, **options)

    def hook(self, event, session="s1", env=None, **fields):
        """Returns the JSON that the agent gets back."""
        given = {"hook_event_name": event, "session_id": session, "cwd": str(self.root)} | fields
        output = self.cli("hook", self.agent, stdin=json.dumps(given), **(env or {})).stdout
        assert not (self.cache / ERROR_LOG).exists(), (self.cache / ERROR_LOG).read_text()
        return json.loads(output or "{}")

    def start(self, session="s1", **env):
        """Returns what the engineer is told."""
        return self.hook("SessionStart", session, env, source="startup").get("systemMessage", "")

    def prompt(self, session="s1", **env):
        return self.hook("UserPromptSubmit", session, env, prompt="Go on").get("systemMessage", "")

    def use(self, session="s1", name="write-notes", **env):
        call = {"tool_name": "Skill", "tool_input": {"skill": name}}
        if self.agent == "codex":
            command = f"sed -n 1,200p {self.folder(name)}/SKILL.md"
            call = {"tool_name": "Bash", "tool_input": {"command": command}}
        self.hook("PostToolUse", session, env, tool_use_id=f"call-{next(_ids)}", **call)

    def end(self, session="s1", **env):
        self.hook("SessionEnd", session, env)

    def folder(self, name="write-notes"):
        return self.root / AGENTS[self.agent].skills_dir / name

    def version(self, name="write-notes"):
        """Returns the version whose text the agent would read."""
        text = (self.folder(name) / "SKILL.md").read_text()
        return text.partition("Text of ")[2].partition(".\n")[0]
