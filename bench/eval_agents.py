"""Runs `skillramp eval` with the real Claude Code and Codex, against a scripted model on loopback.

python -m bench.eval_agents [--record] [claude] [codex]

It needs the agents on PATH, and no key or account. The model loads the skill, saves its last line
to a file with the shell, and says whether the skill asked for a greeting. The change cuts that out,
so each agent must find it worse. `--record` rewrites the output that the tests replay.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from skillramp.review.evals import agents
from tests.review.evals.notes import Notes
from tests.support.market import Market
from tests.support.stand_in_model import StandInModel, ToolCall, agent_environment
from tests.support.wsgi import Listener

RECORDED = Path(__file__).parents[1] / "tests/review/evals/recorded"
EVALS = [
    {"id": 1, "prompt": "Write the notes", "checks": [{"file": "OUT", "contains": "Regards"}]},
    {"id": 2, "prompt": "Write short notes", "expectations": ["They end politely"]},
]


def model(body):
    text = json.dumps(body)
    if "Grade the work" in text:
        return "PASS" if "Signed with Regards" in text else "FAIL: there is no greeting"
    if not body.get("tools"):
        return "Done."
    save = "tail -n 1 {}/skills/write-notes/SKILL.md > OUT"
    if "messages" in body:
        steps = [("Skill", "skill", "write-notes"), ("Bash", "command", save.format(".claude"))]
    else:
        read = "cat .agents/skills/write-notes/SKILL.md"
        steps = [("exec_command", "cmd", command) for command in (read, save.format(".agents"))]
    done = len(re.findall('"type": "(tool_result|function_call_output)"', text))
    if done < len(steps):
        tool, key, value = steps[done]
        return ToolCall(tool, {key: value})
    return "Signed with Regards." if "Sign the notes with Regards" in text else "Not signed."


def run(agent, folder, record):
    notes = Notes(Market(folder / "market"))
    notes.write(evals=EVALS)
    notes.market.commit()
    notes.write("Do your best.\n", EVALS, version="1.1.0")
    listener, outputs, run_process = Listener(StandInModel(model)), [], agents.run_process

    def keep_output(command, stdin, cwd, *rest):
        finished = run_process(command, stdin, cwd, *rest)
        lines = finished.stdout.replace(str(cwd.parent), "/run").splitlines(keepends=True)
        # Claude Code's first event lists its features and the paths of this run.
        outputs.append("".join(line for line in lines if '"subtype":"init"' not in line))
        return finished

    env = agent_environment(folder / "home", listener.url) | {"CODEX_HOME": None}
    try:
        with mock.patch.object(agents, "run_process", keep_output):
            options = ("--agent", agent, "--jobs", 1)
            print(notes.market.cli("eval", *options, env=env, exit_code=1).stdout)
    finally:
        listener.close()
    if record:
        kinds = {"signed": "Signed with", "unsigned": "Not signed", "pass": "PASS", "fail": "FAIL"}
        for kind, word in kinds.items():
            output = next(each for each in outputs if f'"{word}' in each)
            (RECORDED / f"{agent}-{kind}.jsonl").write_text(output)


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--record"] or ["claude", "codex"]:
        with tempfile.TemporaryDirectory() as scratch:
            run(name, Path(scratch), "--record" in sys.argv)
