"""An engineer whose coding agent follows a skill. The hooks are real, and the model is a script."""

import json
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from skillramp.agent.coding_agents import AGENTS
from skillramp.cli.demo import coding_agent
from skillramp.cli.demo.marketplace import Terminal
from skillramp.core.errors import SkillrampError


class Engineer:
    def __init__(self, folder: Path, url: str, token: str) -> None:
        home = folder / "engineer"
        # The hooks must find none of the user's own agents, or the skills that those follow.
        own = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase(), "XDG_CONFIG_HOME": ""}
        for agent in AGENTS.values():
            own |= dict.fromkeys(filter(None, (agent.config_variable, agent.project_variable)), "")
        login = {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": token}
        self.terminal = Terminal(home / "project", home / "cache", own | login)
        self.sessions = 0

    @contextmanager
    def working(self) -> Iterator[Callable[[], str]]:
        """Connects the agent. Yields a function that holds a session, and returns its answer."""
        self.terminal.git("init")
        self.terminal.skillramp("connect", "codex", coding_agent.SKILL)
        # Run as a file, it starts without loading the rest of the demo.
        with self.terminal.start(sys.executable, "-P", coding_agent.__file__) as agent:

            def ask() -> str:
                assert agent.stdin and agent.stdout
                self.sessions += 1
                print(f"notes-{self.sessions}", file=agent.stdin, flush=True)
                if not (answer := agent.stdout.readline()):
                    raise SkillrampError("a step of the demo failed: its coding agent has stopped")
                return str(json.loads(answer))

            yield ask
