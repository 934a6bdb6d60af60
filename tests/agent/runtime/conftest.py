import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.agent import Agent
from tests.support.sandbox import SANDBOXES, use_sandbox


@pytest.fixture
def agent(market, monkeypatch):
    agent = Agent(market, monkeypatch)
    yield agent
    agent.close()


@pytest.fixture(params=SANDBOXES)
def sandbox(request, monkeypatch):
    use_sandbox(monkeypatch, request.param)
    return request.param


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, json.loads(body or "null")))
        status, text, *headers = self.server.replies.pop(0) if self.server.replies else (200, "{}")
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    """A loopback server that gives its `replies` in order, and lists what it has `seen`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
