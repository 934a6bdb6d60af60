"""Measures the requests a second of `skillramp serve`, against an empty Flask route.

python -m bench.serve

wrk, on the same machine, keeps 16 connections busy. The catalog has 1,000 skills and a live canary.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil
from flask import Flask

from bench import world
from skillramp.catalog.server import THREADS
from tests.support.postgres import Postgres
from tests.support.server import Server, eventually, free_port

SECONDS, ROUNDS = 1, 9  # many short rounds, so that a drift in speed hits every kind of work alike

empty = Flask("empty")
empty.get("/")(lambda: "")


def rate(url, script):
    command = ["wrk", "-t1", "-c16", f"-d{SECONDS}s", "-s", script, url]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in said, said
    return float(re.search(r"Requests/sec:\s+(\S+)", said)[1])


def script(file, headers, body=None, new_sessions=False):
    lines = [f"wrk.headers[{json.dumps(k)}] = {json.dumps(v)}" for k, v in headers.items()]
    if body:
        lines += ['wrk.method = "POST"', f"wrk.body = {json.dumps(json.dumps(body))}"]
    if new_sessions:
        fresh = 'wrk.body:gsub("known", os.time() .. math.random(1e9))'
        lines.append(f"request = function() return wrk.format(nil, nil, nil, ({fresh})) end")
    file.write_text("\n".join(lines))
    return file


def measure(kind, server, bare_url, folder):
    bearer = {"Authorization": f"Bearer {server.token()}", "Accept-Encoding": "gzip"}
    etag = server.http.get("/api/v1/index", headers=bearer).headers["ETag"]
    body = {"session": "known", "skill": world.name_of(0)}
    index, resolve = f"{server.url}/api/v1/index", f"{server.url}/api/v1/resolve"
    works = {
        "empty Flask route": (bare_url, script(folder / "0", {})),
        "unchanged index, 304": (index, script(folder / "1", bearer | {"If-None-Match": etag})),
        "whole index, compressed": (index, script(folder / "2", bearer)),
        "`resolve`, known session": (resolve, script(folder / "3", bearer, body)),
        "`resolve`, new session": (resolve, script(folder / "4", bearer, body, True)),
    }
    rounds = [[rate(*work) for work in works.values()] for _ in range(ROUNDS)]
    rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
    parent = psutil.Process(server.process.pid)
    memory = sum(each.memory_full_info().pss for each in (parent, *parent.children())) / 2**20
    for name, found in zip(works, rates, strict=True):
        print(f"| {kind}, {memory:.0f} MB | {name} | {found:,.0f} | {found / rates[0]:.2f} |")


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def main(folder, postgres, bare_url):
    market = world.marketplace(folder / "market", 1000)
    print("| Server | Work | A second | Ratio |\n| --- | --- | --- | --- |")
    databases = {"SQLite": f"sqlite:///{folder}/db", "PostgreSQL": postgres.new_database()}
    for minor, (kind, database) in enumerate(databases.items(), 1):
        server = Server(market, "--interval", "5", env={"SKILLRAMP_DB": database})
        try:
            server.start()
            world.write_skill(market, 0, f"1.{minor}.0")
            server.publish()
            measure(kind, server, bare_url, folder)
        finally:
            server.stop()


if __name__ == "__main__":
    port = free_port()
    options = f"--interface wsgi --port {port} --blocking-threads {THREADS} --log-level error"
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(durable=True) as postgres,
        subprocess.Popen(
            [sys.executable, "-m", "granian", *options.split(), "bench.serve:empty"]
        ) as bare,
    ):
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}"))
            main(Path(folder), postgres, f"http://127.0.0.1:{port}")
        finally:
            bare.terminate()
