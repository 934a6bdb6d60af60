import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skillramp.catalog.controller.notifications import Webhook


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.got.append((body, self.headers["X-Skillramp-Signature-256"]))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.status = [], 200
        server.hook = Webhook(f"http://127.0.0.1:{server.server_port}/hook", "secret")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def rolled_back(catalog, market):
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        catalog.publish()
    catalog.steer("rollback", reason="<!channel> & co")
    return catalog


def test_each_change_is_sent_once_signed_and_as_text(rolled_back, receiver):
    receiver.hook.deliver(rolled_back.store)
    Webhook(receiver.hook.url).deliver(rolled_back.store)

    assert [json.loads(body)["state"] for body, _ in receiver.got] == ["running", "rolled_back"]
    body, signature = receiver.got[1]
    assert signature == "sha256=" + hmac.new(b"secret", body, hashlib.sha256).hexdigest()
    assert "&lt;!channel&gt; &amp; co" in json.loads(body)["text"]


def test_a_failure_is_retried_later_and_in_order(rolled_back, receiver):
    receiver.status = 500
    for _ in range(3):
        receiver.hook.deliver(rolled_back.store)
    receiver.status = 200
    rolled_back.clock.now += 1
    receiver.hook.deliver(rolled_back.store)

    states = [json.loads(body)["state"] for body, _ in receiver.got]
    assert states == ["running", "running", "rolled_back"]


def test_news_from_before_there_was_an_address_is_not_sent(rolled_back, receiver):
    Webhook("").deliver(rolled_back.store)
    receiver.hook.deliver(rolled_back.store)
    assert receiver.got == []
