"""Times a warm call with this checkout's client, against that of another revision.

python -m bench.warm_call REVISION

Both report to one real catalog, and take turns, so that noise reaches them alike.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.calls import PARAMS, catalog

ROUNDS, CALLS = 21, 1000
ROOT = Path(__file__).parents[1]

HOST = f"""
import sys, time, skillramp
with skillramp.Client(*sys.argv[1:]) as client:
    session = client.session("warm")
    for _ in sys.stdin:
        started = time.perf_counter()
        for _ in range({CALLS}):
            assert session.call("query_order", {PARAMS}).status == "success"
        seconds, started = time.perf_counter() - started, time.thread_time()
        assert client.flush()
        print((seconds + time.thread_time() - started) / {CALLS}, flush=True)
"""


def one_round(host):
    print(file=host.stdin, flush=True)
    return float(host.stdout.readline())


def main(revision, folder):
    archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    with catalog() as (server, token), ExitStack() as running:
        hosts = [
            running.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", HOST, server.url, token],
                    env=os.environ | {"PYTHONPATH": f"{root}/src"},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for root in (ROOT, folder)
        ]
        rounds = [list(map(one_round, hosts)) for _ in range(1 + ROUNDS)][1:]
    ours, theirs = (median(each) * 1e6 for each in zip(*rounds, strict=True))
    ratio = median(a / b for a, b in rounds)
    print(f"{ours:.0f} µs, against {theirs:.0f} µs at {revision}: {ratio:.2f} round by round")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], temporary)
