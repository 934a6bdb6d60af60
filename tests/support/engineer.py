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


def yank(catalog, version, name="write-notes", **more):
    catalog.post(f"/api/v1/skills/{name}/{version}/yank", "operator", reason="It leaks", **more)


def calls(catalog):
    """Returns the number of reported uses of each version."""
    rows = catalog.get("/api/v1/report", "operator").json["rows"]
    return {row["version"]: row["calls"] for row in rows if row["calls"]}


def write_set(market, *entries):
    """Makes these the members of the set `team`."""
    market.write(
        "catalog/catalog.yaml", {"teams": {"commerce": {}}, "sets": {"team": list(entries)}}
    )


class Engineer:
    def __init__(self, folder, env, agent="claude"):
        self.home, self.cache, self.agent = folder / "home", folder / "cache", agent
        self.repository = Market(self.home / "project")
        self.root = self.repository.root
        unset = {"XDG_CONFIG_HOME": None} | {
            variable: None
            for each in AGENTS.values()
            for variable in (each.config_variable, each.project_variable)
            if variable
        }
        own = {"HOME": str(self.home), "SKILLRAMP_CACHE": str(self.cache)}
        self.env = unset | own | env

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
        return self.pass_on(self.agent, given, **(env or {}))

    def pass_on(self, agent, given, **env):
        output = self.cli("hook", agent, stdin=json.dumps(given), **env).stdout
        assert not (self.cache / ERROR_LOG).exists(), (self.cache / ERROR_LOG).read_text()
        return json.loads(output or "{}")

    def start(self, session="s1", **env):
        """Returns what the engineer is told."""
        return self.hook("SessionStart", session, env, source="startup").get("systemMessage", "")

    def prompt(self, session="s1", **env):
        return self.hook("UserPromptSubmit", session, env, prompt="Go on").get("systemMessage", "")

    def told(self, event="UserPromptSubmit", session="s1", **fields):
        """Returns what the engineer is told, and what the model is."""
        output = self.hook(event, session, **fields)
        for_model = output.get("hookSpecificOutput", {}).get("additionalContext", "")
        return output.get("systemMessage", ""), for_model

    def skills(self):
        """Returns the names of the skills that the agent would find."""
        return sorted(each.parent.name for each in self.folder().parent.rglob("SKILL.md"))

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
