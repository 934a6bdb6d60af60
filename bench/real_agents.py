"""Takes real coding agents through a set, a canary and a yank, against a stand-in model.

python -m bench.real_agents [--sessions N] [--record] [AGENT...]

The agents must be on PATH, and OpenCode needs `rg`. Each gets a temporary home and a made-up key.
`copilot-as-claude` is Copilot in a project that is connected to Claude Code alone, and
`copilot-and-claude` in one that is connected to both. `--record` saves the hooks' input and the
token counts in tests/agent/coding_agents/recorded/, for the tests.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from skillramp.agent.coding_agents import AGENTS
from tests.support.catalog import Catalog
from tests.support.engineer import write_instructions, write_set
from tests.support.market import Market
from tests.support.stand_in_model import StandInModel, ToolCall, agent_environment, in_turn
from tests.support.wsgi import Listener

SKILL, PERCENT = "write-notes", 50
RECORDED = Path(__file__).parents[1] / "tests/agent/coding_agents/recorded"
CONNECTED = {name: [name] for name in AGENTS} | {
    "copilot-as-claude": ["claude"],
    "copilot-and-claude": ["claude", "copilot"],
}
# The command, the words that resume the last session, and those before the prompt.
COMMANDS = {
    "claude": ("claude --allowedTools Skill,Bash,Read", "-c", "-p"),
    "codex": (
        "codex exec --dangerously-bypass-hook-trust -s danger-full-access",
        "resume --last",
        "",
    ),
    "copilot": ("copilot --no-auto-update --disable-builtin-mcps --allow-all", "--continue", "-p"),
    "opencode": ("opencode run", "-c", ""),
}
BY_NAME = {
    "claude": [f"/{SKILL} for today"],
    "codex": [f"Use ${SKILL} for today"],
    "opencode": ["--command", SKILL, "today"],
}


def shell(agent, command):
    if agent == "codex":
        return ToolCall("exec_command", {"cmd": command})
    arguments = {"command": command, "description": "A step"}
    return ToolCall("Bash" if agent == "claude" else "bash", arguments)


def read(agent, file):
    tools = {
        "claude": ("Read", "file_path"),
        "copilot": ("view", "path"),
        "opencode": ("read", "filePath"),
    }
    if agent not in tools:
        return shell(agent, f"cd {file.parents[1]} && cat {file.parent.name}/SKILL.md")
    return ToolCall(tools[agent][0], {tools[agent][1]: str(file)})


def load(agent, file):
    tools = {
        "claude": ("Skill", "skill"),
        "copilot": ("skill", "skill"),
        "opencode": ("skill", "name"),
    }
    if agent not in tools:
        return shell(agent, f"cat {file}")
    return ToolCall(tools[agent][0], {tools[agent][1]: file.parent.name})


class Laptop:
    """A home folder and a project. A wrapper around `skillramp` logs what each hook is given."""

    def __init__(self, folder, case, model, model_url):
        self.case, self.agent, self.model = case, case.partition("-")[0], model
        self.project, self.log = Market(folder / "project"), folder / "hooks.log"
        self.project.write("src/app.py", "")
        self.home = folder / "home"
        self.env = agent_environment(self.home, model_url)
        with (self.home / ".codex/config.toml").open("a") as config:
            config.write(f'[projects."{self.project.root}"]\ntrust_level = "trusted"\n')
        (self.home / ".copilot").mkdir()
        trusted = {"trustedFolders": [str(self.project.root)]}
        (self.home / ".copilot/config.json").write_text(json.dumps(trusted))
        self.skillramp = shutil.which("skillramp")
        wrapper = folder / "bin/skillramp"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\ninput=$(cat)\nprintf "%s %s\\n" "$2" "$input" >> {self.log}\n'
            f'printf %s "$input" | {self.skillramp} "$@"\n'
        )
        wrapper.chmod(0o755)
        self.env["PATH"] = f"{wrapper.parent}{os.pathsep}{self.env['PATH']}"

    def file(self, name=SKILL):
        return self.project.root / AGENTS[CONNECTED[self.case][-1]].skills_dir / name / "SKILL.md"

    def run(self, *command, stdin="", folder=""):
        cwd = self.project.root / folder
        options = {"env": self.env | {"PWD": str(cwd)}, "cwd": cwd, "text": True, "timeout": 180}
        done = subprocess.run(command, input=stdin, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def session(self, *calls, prompt=("Write the notes",), resume=False, folder="", script=None):
        """Returns the session's id, and what the model was sent last."""
        self.log.write_text("")
        self.model.script = script or in_turn(*calls)
        command, again, before = COMMANDS[self.agent]
        self.run(*f"{command} {again * resume} {before}".split(), *prompt, folder=folder)
        lines = (line.split(" ", 1) for line in self.log.read_text().splitlines())
        self.events = [{"hook": name, "input": json.loads(given)} for name, given in lines]
        assert self.events, "no hook ran"
        assert not list(self.home.rglob("hook-error.log"))
        assert self.project.git("status", "--porcelain") == ""
        first = self.events[0]["input"]
        request = next(each for each in reversed(self.model.requests) if each.get("tools"))
        return first.get("session_id") or first["sessionId"], json.dumps(request)

    def record(self, name):
        text = json.dumps(self.events)
        found = re.search(r'"transcript_?[pP]ath": "([^"]+)"', text)
        rows = map(json.loads, Path(found[1]).read_text().splitlines()) if found else ()
        recording = {"events": self.events, "transcript": [*filter(None, map(token_fields, rows))]}
        lines = [
            f' "{key}": [\n' + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n ]"
            for key, rows in recording.items()
        ]
        text = "{\n" + ",\n".join(lines) + "\n}\n"
        text = text.replace(found[1], "TRANSCRIPT") if found else text
        text = text.replace(str(self.project.root), "PROJECT").replace(str(self.home), "HOME")
        (RECORDED / f"{self.case}-{name}.json").write_text(text)


def token_fields(row):
    """Returns what the hook reads of a transcript's row, without the agent's prompts."""
    payload = row.get("payload", {})
    if row["type"] == "assistant":
        message = {name: row["message"][name] for name in ("id", "content")}
        message["usage"] = {n: v for n, v in row["message"]["usage"].items() if "tokens" in n}
        kept = {name: row[name] for name in ("type", "attributionSkill") if name in row}
        return kept | {"message": message}
    if payload.get("type") in ("task_started", "token_count"):
        kept = {name: payload[name] for name in ("type", "turn_id", "info") if name in payload}
        return {"type": row["type"], "payload": kept}
    if row["type"] == "session.usage_record":
        usage = {name: count for name, count in row["data"]["usage"].items() if "Tokens" in name}
        return {"type": row["type"], "timestamp": row["timestamp"], "data": {"usage": usage}}
    return None


def version_in(request):
    """Returns the version that the model was given, or was told to follow if it got two."""
    versions = set(re.findall(r"Text of (\d\.\d\.\d)", request))
    if len(versions) > 1:
        return re.search(r"is now at (\d\.\d\.\d)", request)[1]
    [version] = versions
    return version


def try_agent(case, folder, sessions, record):
    catalog = Catalog(Market(folder / "market"), f"sqlite:///{folder}/catalog.db")
    catalog.market.write("rollout/defaults.yaml", {"steps": [{"percent": PERCENT}], "window": "0"})
    write_instructions(catalog.market, SKILL, "1.0.0")
    write_set(catalog.market)
    catalog.publish()
    before_prompt = []  # what happens in the catalog between a session's start and its prompt

    def app(environ, start):
        is_prompt = before_prompt and re.search(r'"prompt"', laptop.log.read_text())
        while before_prompt and is_prompt:
            before_prompt.pop()()
        return catalog.app(environ, start)

    model = StandInModel(None)
    servers = Listener(app), Listener(model)
    laptop = Laptop(folder, case, model, servers[1].url)
    agent, file, received = laptop.agent, laptop.file(), []

    def use(name, *calls, **options):
        session, request = laptop.session(*calls, **options)
        received.append(version_in(request))
        assert received[-1] == catalog.resolve(session, SKILL)["active_version"], name
        if record and name:
            laptop.record(name)
        return request

    token = catalog.secrets[catalog.token("agent", "agent", ["commerce"])]
    laptop.run(laptop.skillramp, "login", servers[0].url, stdin=token)
    for each in CONNECTED[case]:
        laptop.run(laptop.skillramp, "connect", each, "@team")
    laptop.project.commit()
    write_instructions(catalog.market, SKILL, "1.1.0")
    write_set(catalog.market, SKILL)
    catalog.publish()

    # A first session, in a subfolder: the model must learn of the skill, and can then read it.
    first = load if agent == "claude" else read
    request = use("first", first(agent, file), folder="src")
    assert "Use when the user asks to write-notes" in request
    use("by-model", load(agent, file), shell(agent, "false"), read(agent, file))
    use("by-reading", read(agent, file))
    if agent in BY_NAME:
        use("by-name", prompt=BY_NAME[agent])
    if agent == "codex":  # as in a new worktree
        shutil.rmtree(file.parents[1])
        use("", prompt=BY_NAME[agent])
    for _ in range(sessions):
        use("", load(agent, file))
    catalog.tick(1)
    status = catalog.status(SKILL)
    arms = [status["arms"][arm]["sessions"] for arm in ("stable", "canary")]
    assert arms == [received.count("1.0.0"), received.count("1.1.0")], status
    rows = catalog.get("/api/v1/report", "operator").json["rows"]
    assert sum(row["calls"] for row in rows) == len(received), rows
    print(f"{case}: a skill joined the set, and arrived in a first session in a subfolder")
    print(f"  {len(received)} uses counted once each, {arms[1]} of them on the canary")
    print(f"  measures: {', '.join(status['measures'])}")

    version = received[-1]
    other = {"1.0.0": "1.1.0", "1.1.0": "1.0.0"}[version]
    catalog.steer("promote", SKILL)
    _, request = laptop.session(resume=True)
    assert f"Text of {version}" in file.read_text() and f"to {other}" not in request
    print("  a resumed session kept its version after a promotion")

    def yank():
        for each in (version, other):
            catalog.post(f"/api/v1/skills/{SKILL}/{each}/yank", "operator", reason="It leaks")

    # OpenCode's first prompt is its start.
    yank() if agent == "opencode" else before_prompt.append(yank)
    _, request = laptop.session(resume=True)
    assert f"The skill {SKILL} was withdrawn" in request and not file.exists()
    if record:
        laptop.record("resumed")
    print("  a yank reached the model at its next prompt")
    for server in servers:
        server.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", nargs="*", default=list(CONNECTED))
    parser.add_argument("--sessions", type=int, default=8, help="besides those of each kind")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    for name in options.agents:
        with tempfile.TemporaryDirectory() as made:
            try_agent(name, Path(made).resolve(), options.sessions, options.record)
