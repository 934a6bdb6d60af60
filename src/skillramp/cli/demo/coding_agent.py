"""Stands in for Codex: for each session id on stdin, it holds one turn and prints the answer.

It calls the hook in its own process, since starting one for each event would slow the demo
down. Its model answers with the headings that the skill's text asks for.
"""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout, suppress

from skillramp.agent.coding_agents.hook import run_hook

SKILL = "write-notes"
MODEL = f"grep '^## ' .agents/skills/{SKILL}/SKILL.md"
JUDGE = "grep -q '## Breaking' && echo PASS || echo FAIL: no breaking change is named"
_PROMPT = f"${SKILL} for 3.0, which drops /v1/orders and adds a dark theme"


def _hook(name: str, session: str, **fields: str) -> None:
    event = json.dumps({"hook_event_name": name, "session_id": session} | fields)
    sys.stdin = io.TextIOWrapper(io.BytesIO(event.encode()))
    with redirect_stdout(io.StringIO()):
        run_hook("codex", ".")


def main() -> None:
    for session in map(str.strip, sys.stdin):
        _hook("UserPromptSubmit", session, prompt=_PROMPT)
        answer = subprocess.getoutput(MODEL)
        _hook("Stop", session, last_assistant_message=answer)
        _hook("SessionEnd", session)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # the demo was stopped
        main()
