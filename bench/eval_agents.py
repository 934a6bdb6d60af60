"""Runs `skillramp eval` with the real coding agents, against a scripted model on loopback.

python -m bench.eval_agents [--record] [AGENT...]

It needs the agents on PATH, and no key or account. The model loads the skill, saves its last line
to a file with the shell, and says whether the skill asked for a greeting. The change cuts that out,
so each agent must find it worse. `--record` rewrites the output that the tests replay.
"""

import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from bench.real_agents import load, shell
from skillramp.agent.coding_agents import AGENTS
from skillramp.review.evals import agents
from tests.review.evals.notes import Notes
from tests.support.market import Market
from tests.support.stand_in_model import StandInModel, agent_environment
from tests.support.wsgi import Listener

RECORDED = Path(__file__).parents[1] / "tests/review/evals/recorded"
EVALS = [
    {"id": 1, "prompt": "Write the notes", "checks": [{"file": "OUT", "contains": "Regards"}]},
    {"id": 2, "prompt": "Write short notes", "expectations": ["They end politely"]},
]


def model(agent, body):
    text = json.dumps(body)
    if "Grade the work" in text:
        return "PASS" if "Signed with Regards" in text else "FAIL: there is no greeting"
    if not body.get("tools"):
        return "Done."
    file = Path(AGENTS[agent].skills_dir, "write-notes/SKILL.md")
    steps = [load(agent, file), shell(agent, f"tail -n 1 {file} > OUT")]
    done = len(re.findall('"type": "(tool_result|function_call_output)"|"role": "tool"', text))
    if done < len(steps):
        return steps[done]
    return "Signed with Regards." if "Sign the notes with Regards" in text else "Not signed."


def run(agent, folder, record):
    notes = Notes(Market(folder / "market"))
    notes.write(evals=EVALS)
    notes.market.commit()
    notes.write("Do your best.\n", EVALS, version="1.1.0")
    listener, outputs, run_process = (
        Listener(StandInModel(partial(model, agent))),
        [],
        agents.run_process,
    )

    def keep_output(command, stdin, cwd, *rest):
        finished = run_process(command, stdin, cwd, *rest)
        lines = finished.stdout.replace(str(cwd.parent), "/run").splitlines(keepends=True)
        # These list the agent's features and the paths of this run, or repeat other events.
        left_out = r'"subtype":"init"|"ephemeral":true|"type":"(user|system).message"'
        outputs.append("".join(line for line in lines if not re.search(left_out, line)))
        return finished

    env = agent_environment(folder / "home", listener.url) | {
        "CODEX_HOME": None,
        "XDG_CONFIG_HOME": None,
    }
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
    for name in [word for word in sys.argv[1:] if word != "--record"] or AGENTS:
        with tempfile.TemporaryDirectory() as scratch:
            run(name, Path(scratch), "--record" in sys.argv)
