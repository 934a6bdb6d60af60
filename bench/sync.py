"""Times `skillramp sync` as a process, with 10,000 skills against 1,000.

python -m bench.sync
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import world

SIZES = (1000, 10_000)
COMMITS = 5


def sync(market):
    """Returns the seconds, and the peak memory in MB of the process or of its largest child."""
    command = [sys.executable, "-m", "skillramp", "-C", market.root, "sync"]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def one_commit(market, number):
    world.write_skill(market, number, "1.1.0")
    market.commit()
    return sync(market)


def show(work, small, large):
    cells = (f"{seconds:.2f} s, {memory:.0f} MB" for seconds, memory in (small, large))
    print(f"| {work} | {' | '.join(cells)} | {large[0] / small[0]:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        markets = [world.marketplace(Path(folder, str(size)), size) for size in SIZES]
        print("| Work | 1,000 skills | 10,000 skills | Ratio |\n| --- | --- | --- | --- |")
        show("first sync", *map(sync, markets))
        rounds = [[one_commit(market, n) for market in markets] for n in range(COMMITS)]
        medians = (statistics.median_low(runs) for runs in zip(*rounds, strict=True))
        show(f"one commit, median of {COMMITS}", *medians)
