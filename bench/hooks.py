"""Times the hook of a coding agent as a whole process, against `python -c "import json"`.

python -m bench.hooks

The project follows 50 skills of a real `skillramp serve`. Each run of the hook is paired with a
run of the baseline, and the ratio is that of their medians.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.engineer import write_instructions
from tests.support.market import Market
from tests.support.server import Server

NAMES, RUNS = [f"skill-{number}" for number in range(50)], 21
USE = {"tool_name": "Skill", "tool_input": {"skill": NAMES[0]}}


def main(folder):
    market = Market(folder / "market")
    for name in NAMES:
        write_instructions(market, name, body="Write clearly.\n" * 300)
    market.commit()
    server = Server(market).start()
    try:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "SKILLRAMP_URL": server.url}
        measure(Market(folder / "project").root, env | {"SKILLRAMP_TOKEN": server.token()})
    finally:
        server.stop()


def measure(project, env):
    def seconds(*command, stdin=""):
        started = time.perf_counter()
        subprocess.run(
            command, input=stdin, text=True, cwd=project, env=env, check=True, capture_output=True
        )
        return time.perf_counter() - started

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

    seconds("skillramp", "connect", "claude", *NAMES)
    cases = {
        "A session's start, with nothing new": start,
        "A prompt": lambda _: hook("UserPromptSubmit", prompt="Go on"),
        "A use of a skill": lambda _: hook("PostToolUse", **USE),
        "A failed tool call": lambda _: hook("PostToolUseFailure"),
        "The end of a turn that used no skill": lambda _: hook("Stop"),
        "The end of a turn that used a skill": end_of_turn_with_use,
    }
    for title, case in cases.items():
        pairs = [(case(n), seconds(sys.executable, "-c", "import json")) for n in range(RUNS)]
        took, baseline = map(statistics.median, zip(*pairs, strict=True))
        print(f"{title}: {took * 1000:.0f} ms, {took / baseline:.1f} times the baseline")
    assert not list(Path(env["HOME"]).rglob("hook-error.log"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env["SKILLRAMP_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        print(f"A session's start, if the catalog never answers: {hook('SessionStart'):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(made))
