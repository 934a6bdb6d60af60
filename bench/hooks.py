"""Times the hook of a coding agent as a whole process, against `python -c "import json"`.

python -m bench.hooks

The project follows 50 skills of a real `skillramp serve`. Each run of the hook is paired with a
run of the baseline, and a ratio is that of their medians. On a busy machine, trust that of the CPU
time, which leaves out the wait for the catalog.
"""

import json
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.support.engineer import write_instructions
from tests.support.market import Market
from tests.support.server import Server

NAMES, RUNS = [f"skill-{number}" for number in range(50)], 21
USE = {"tool_name": "Skill", "tool_input": {"skill": NAMES[0]}}
CHECKS = [{"contains": "## Breaking"}, {"not_contains": "TODO"}]
JUDGES = {
    NAMES[1]: {"checks": CHECKS},
    NAMES[2]: {"checks": [*CHECKS, {"matches": r"^- \w+"}]},
    NAMES[3]: {"checks": CHECKS, "expectations": ["It is polite"], "sample": 1},
}
ANSWER = "## Breaking\n" + "- One more change\n" * 200
# A judge that answers at once, since only the hook's own time is measured.
JUDGE = """#!/bin/sh
echo '{"type": "result", "result": "PASS", "usage": {}}'
"""


def main(folder):
    market = Market(folder / "market")
    for name in NAMES:
        write_instructions(market, name, body="Write clearly.\n" * 300)
    for name, judge in JUDGES.items():
        market.write(f"rollout/{name}.yaml", {"judge": judge})
    market.commit()
    server = Server(market).start()
    try:
        (folder / "claude").write_text(JUDGE)
        (folder / "claude").chmod(0o755)
        path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "HOME": str(folder), "SKILLRAMP_URL": server.url}
        measure(Market(folder / "project").root, env | {"SKILLRAMP_TOKEN": server.token()})
    finally:
        server.stop()


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(project, env):
    def seconds(*command, stdin=""):
        """Returns the time on the clock, and on the CPU."""
        started, cpu = time.perf_counter(), cpu_seconds()
        subprocess.run(
            command, input=stdin, text=True, cwd=project, env=env, check=True, capture_output=True
        )
        return time.perf_counter() - started, cpu_seconds() - cpu

    def hook(event, session="a", **fields):
        given = {"hook_event_name": event, "session_id": session, "cwd": str(project)} | fields
        return seconds(shutil.which("skillramp"), "hook", "claude", stdin=json.dumps(given))

    def start(number):
        took = hook("SessionStart", f"new-{number}")
        hook("SessionEnd", f"new-{number}")
        return took

    def end_of_turn_with_use(number):
        hook("PostToolUse", **USE)
        return hook("Stop")

    def end_of_judged_turn(name, number):
        session = f"{name}-{number}"
        hook("PostToolUse", session, tool_name="Skill", tool_input={"skill": name})
        took = hook("Stop", session, last_assistant_message=ANSWER)
        if "expectations" in JUDGES[name]:
            time.sleep(0.5)  # The model's judge goes on, and would slow the baseline.
        return took

    def prompt_through_proxy(_):
        # The catalog is its own proxy, since it takes a request with a whole URL.
        env["http_proxy"] = env["SKILLRAMP_URL"]
        took = hook("UserPromptSubmit", prompt="Go on")
        del env["http_proxy"]
        return took

    seconds("skillramp", "connect", "claude", "--judge", *NAMES)
    cases = {
        "A session's start, with nothing new": start,
        "A prompt": lambda _: hook("UserPromptSubmit", prompt="Go on"),
        "A prompt, through a proxy": prompt_through_proxy,
        "A use of a skill": lambda _: hook("PostToolUse", **USE),
        "A failed tool call": lambda _: hook("PostToolUseFailure"),
        "The end of a turn that used no skill": lambda _: hook("Stop"),
        "The end of a turn that used a skill": end_of_turn_with_use,
        "The same, with checks": partial(end_of_judged_turn, NAMES[1]),
        "The same, with a regular expression too": partial(end_of_judged_turn, NAMES[2]),
        "The same, with checks and expectations": partial(end_of_judged_turn, NAMES[3]),
    }
    for title, case in cases.items():
        runs = [(*case(n), *seconds(sys.executable, "-c", "import json")) for n in range(RUNS)]
        took, cpu, baseline, baseline_cpu = map(statistics.median, zip(*runs, strict=True))
        ratios = (
            f"{took / baseline:.1f} times the baseline, and {cpu / baseline_cpu:.1f} on the CPU"
        )
        print(f"{title}: {took * 1000:.0f} ms, {ratios}")
    assert not list(Path(env["HOME"]).rglob("hook-error.log"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env["SKILLRAMP_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        print(f"A session's start, if the catalog never answers: {hook('SessionStart')[0]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(made))
