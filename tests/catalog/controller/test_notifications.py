import hashlib
import hmac
import json
import threading
from email.utils import formatdate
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
            self.send_header("Retry-After", server.retry_after)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.status, server.retry_after = [], 200, ""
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


def deliver_for(seconds, hook, catalog):
    for _ in range(seconds):
        hook.deliver(catalog.store)
        catalog.clock.now += 1


def test_each_change_is_sent_once_signed_and_as_text(rolled_back, receiver):
    deliver_for(2, receiver.hook, rolled_back)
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
    deliver_for(3, receiver.hook, rolled_back)

    states = [json.loads(body)["state"] for body, _ in receiver.got]
    assert states == ["running", "running", "rolled_back"]


def test_news_from_before_there_was_an_address_is_not_sent(rolled_back, receiver):
    Webhook("").deliver(rolled_back.store)
    receiver.hook.deliver(rolled_back.store)
    assert receiver.got == []


def test_messages_are_a_second_apart(rolled_back, receiver):
    for passed_s, sent in ((0, 1), (0.9, 1), (0.2, 2)):
        rolled_back.clock.now += passed_s
        receiver.hook.deliver(rolled_back.store)
        assert len(receiver.got) == sent


@pytest.mark.parametrize("form", [str, lambda s: f"{s}.0", "date"])
def test_a_service_that_asks_us_to_wait_is_left_alone(rolled_back, receiver, form):
    as_date = formatdate(rolled_back.clock.now + 30, usegmt=True)
    receiver.status, receiver.retry_after = 429, as_date if form == "date" else form(30)
    deliver_for(29, receiver.hook, rolled_back)
    assert len(receiver.got) == 1
    receiver.status, receiver.retry_after = 200, ""
    deliver_for(3, receiver.hook, rolled_back)
    assert len(receiver.got) == 3
