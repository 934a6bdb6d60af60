"""Times `skillramp --help`, against starting Python and importing json.

python -m bench.startup
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 40
COMMANDS = (
    [Path(sys.executable).with_name("skillramp"), "--help"],
    [sys.executable, "-c", "import json"],
)


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


if __name__ == "__main__":
    # Taking turns spreads the machine's noise over both.
    rounds = [[seconds(command) for command in COMMANDS] for _ in range(ROUNDS)]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    print(f"skillramp --help: {ours * 1000:.0f} ms; import json: {bare * 1000:.0f} ms")
    print(f"Ratio of the medians of {ROUNDS} runs: {ours / bare:.1f}")
