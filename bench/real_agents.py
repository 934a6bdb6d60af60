"""Runs a canary through real Claude Code and Codex, against a stand-in model on loopback.

python -m bench.real_agents [--sessions N] [--record] [claude] [codex]

Both agents must be on PATH. Each gets a temporary home and a made-up key. `--record` saves one
session's hook input and token counts in tests/agent/coding_agents/recorded/, for the tests.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.catalog import Catalog
from tests.support.engineer import write_instructions
from tests.support.market import Market
from tests.support.stand_in_model import StandInModel, ToolCall, agent_environment, in_turn
from tests.support.wsgi import Listener

SKILL, PERCENT = "write-notes", 25
RECORDED = Path(__file__).parents[1] / "tests/agent/coding_agents/recorded"
COMMANDS = {
    "claude": ["claude", "--allowedTools", "Skill,Bash", "-p"],
    "codex": ["codex", "exec", "--dangerously-bypass-hook-trust", "-s", "danger-full-access"],
}
USE_THEN_FAIL = {
    "claude": [ToolCall("Skill", {"skill": SKILL}), ToolCall("Bash", {"command": "false"})],
    "codex": [
        ToolCall("exec_command", {"cmd": f"cat .agents/skills/{SKILL}/SKILL.md"}),
        ToolCall("exec_command", {"cmd": "false"}),
    ],
}
BY_NAME = {"claude": f"/{SKILL} for today", "codex": f"Use ${SKILL} for today"}


class Laptop:
    """A home folder and a project. A wrapper around `skillramp` logs what each hook is given."""

    def __init__(self, folder, agent, model, model_url):
        self.agent, self.model, self.folder = agent, model, folder
        self.project, self.log = Market(folder / "project"), folder / "hooks.log"
        self.env = agent_environment(folder / "home", model_url)
        with (folder / "home/.codex/config.toml").open("a") as config:
            config.write(f'[projects."{self.project.root}"]\ntrust_level = "trusted"\n')
        self.corrected = 0  # sessions whose model also got the text from before the session
        self.skillramp = shutil.which("skillramp")
        wrapper = folder / "bin/skillramp"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\ninput=$(cat)\nprintf "%s\\n" "$input" >> {self.log}\n'
            f'printf %s "$input" | {self.skillramp} "$@"\n'
        )
        wrapper.chmod(0o755)
        self.env["PATH"] = f"{wrapper.parent}{os.pathsep}{self.env['PATH']}"

    def run(self, *command, stdin=""):
        options = {"env": self.env, "cwd": self.project.root, "text": True, "timeout": 120}
        done = subprocess.run(command, input=stdin, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def session(self, by_name=False):
        """Returns the hooks' input, and the version whose text the model received."""
        self.log.write_text("")
        self.model.script = in_turn(*([] if by_name else USE_THEN_FAIL[self.agent]))
        self.run(*COMMANDS[self.agent], BY_NAME[self.agent] if by_name else "Write the notes")
        return list(map(json.loads, self.log.read_text().splitlines())), self.received()

    def received(self):
        request = json.dumps(self.model.requests[-1])
        versions = re.findall(r"Text of (\d\.\d\.\d)", request)
        self.corrected += len(set(versions)) > 1
        told = re.search(r"changed from \S+ to (\d\.\d\.\d)", request)
        assert len(set(versions)) == 1 or (told and told[1] in versions)
        return told[1] if told else versions[0]

    def record(self, name, events):
        rows = map(json.loads, Path(events[-1]["transcript_path"]).read_text().splitlines())
        recording = {"events": events, "transcript": list(filter(None, map(token_fields, rows)))}
        text = json.dumps(recording, indent=1).replace(events[-1]["transcript_path"], "TRANSCRIPT")
        RECORDED.mkdir(exist_ok=True)
        text = text.replace(str(self.project.root), "PROJECT")
        (RECORDED / f"{self.agent}-{name}.json").write_text(text + "\n")


def token_fields(row):
    """Returns what the hook reads of a transcript's row, without the agent's prompts."""
    payload = row.get("payload", {})
    if row["type"] == "assistant":
        message = {name: row["message"][name] for name in ("id", "usage")}
        return {name: row[name] for name in ("type", "attributionSkill") if name in row} | {
            "message": message
        }
    if payload.get("type") in ("task_started", "token_count"):
        kept = {name: payload[name] for name in ("type", "turn_id", "info") if name in payload}
        return {"type": row["type"], "payload": kept}
    return None


def canary(agent, folder, sessions, record):
    catalog = Catalog(Market(folder / "market"), f"sqlite:///{folder}/catalog.db")
    catalog.market.write("rollout/defaults.yaml", {"steps": [{"percent": PERCENT}], "window": "0"})
    write_instructions(catalog.market, SKILL, "1.0.0")
    catalog.publish()
    model = StandInModel(None)
    servers = Listener(catalog.app), Listener(model)
    laptop = Laptop(folder, agent, model, servers[1].url)
    token = catalog.secrets[catalog.token("agent", "agent", ["commerce"])]
    laptop.run(laptop.skillramp, "login", servers[0].url, stdin=token)
    laptop.run(laptop.skillramp, "connect", agent, SKILL)
    laptop.project.commit()
    write_instructions(catalog.market, SKILL, "1.1.0")
    catalog.publish()

    received = []
    for number in range(sessions):
        events, version = laptop.session(by_name=number % 2)
        assert version == catalog.resolve(events[0]["session_id"], SKILL)["active_version"]
        assert laptop.project.git("status", "--porcelain") == ""
        received.append(version)
        if record and number < 2:
            laptop.record("by-name" if number else "by-model", events)
    catalog.tick(1)
    status = catalog.status(SKILL)
    arms = [status["arms"][arm]["sessions"] for arm in ("stable", "canary")]
    assert arms == [received.count("1.0.0"), received.count("1.1.0")], status
    print(f"{agent}: {arms[1]} of {sessions} sessions received the canary, at {PERCENT}%")
    print(f"  every use is in its arm; measures: {json.dumps(status['measures'])}")

    print(
        f"  {laptop.corrected} sessions were given an outdated text first, and then the right one"
    )

    while laptop.session()[1] != "1.1.0":
        pass
    catalog.steer("rollback", SKILL)
    assert laptop.session()[1] == "1.0.0"
    print("  after the rollback, the next session received stable")
    for server in servers:
        server.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("agents", nargs="*", default=list(COMMANDS))
    parser.add_argument("--sessions", type=int, default=40)
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    for name in options.agents:
        with tempfile.TemporaryDirectory() as made:
            canary(name, Path(made).resolve(), options.sessions, options.record)
