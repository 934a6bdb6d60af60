"""`skillramp serve` as a real process, on a free loopback port."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx


def eventually(probe, timeout_s=30):
    """Waits for another process: the first true answer of `probe`."""
    deadline = time.monotonic() + timeout_s
    while not (answer := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return answer


def free_port():
    """Below those that the system hands out, so that it stays free while its server is down."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Server:
    """Commit to the market first, then `start()`. `stop()` and `start()` keep the port."""

    def __init__(self, market, *args, env=None, clock=None):
        self.market, self.args, self.env, self.clock = market, args, env or {}, clock
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = market.root.parent / f"serve-{self.port}.log"
        self.process = None
        self.http = httpx.Client(base_url=self.url, timeout=30, verify=False)  # it has no TLS

    def start(self, *, wait=True):
        command = ["-C", self.market.root, "serve", "--port", self.port, "--interval", "0.2"]
        program = ["skillramp", *command, *self.args]
        if self.clock:
            program = ["tests.support.shared_clock", self.clock.file, self.market.root, self.port]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *map(str, program)],
                cwd=Path(__file__).parents[2],
                env=os.environ | self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            eventually(self.is_ready, 90)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.process.send_signal(how)
            self.process.wait(30)
            eventually(self._port_is_closed)

    def signal(self, how):
        """To the server and its worker at once."""
        os.killpg(self.process.pid, how)

    def _port_is_closed(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) != 0

    def token(self, name="agent", role="agent", teams=("commerce",)):
        options = [f"--team={team}" for team in teams]
        done = self.market.cli("token", "create", name, "--role", role, *options, env=self.env)
        secret = done.stdout.strip()
        if self.process and self.process.poll() is None:
            eventually(lambda: self.get("/api/v1/index", secret).status_code != 401)
        return secret

    def publish(self, message="Change"):
        """Commits, and waits until the server answers from that commit."""
        self.market.commit(message)
        self.market.cli("sync", env=self.env)
        time.sleep(0.06)  # a node trusts its copy of the state for 50 ms

    def status(self, name="query_order"):
        return json.loads(self.market.cli("rollout", "status", name, "--json", env=self.env).stdout)

    def get(self, path, token=None, **options):
        return self.http.get(path, headers=_bearer(token), **options)

    def post(self, path, token=None, **body):
        return self.http.post(path, headers=_bearer(token), json=body)


def _bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}
