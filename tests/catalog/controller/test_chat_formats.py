"""Each chat format, received by a local server that checks and answers as that service does."""

import base64
import hmac
import re

import pytest
from flask import Flask, request
from structlog.testing import capture_logs

from skillramp.catalog.controller.notifications import Webhook
from skillramp.catalog.store import tables
from skillramp.core import limits
from tests.catalog.controller.test_notifications import deliver_for
from tests.support.catalog import Clock
from tests.support.watch import promote, until_a_step

SECRET = "SEC-bot"
LOUD = '@everyone @all @所有人 <at user_id="all">x</at> <@all> <!channel> [a](https://example.com)'


def signed(key, text):
    return base64.b64encode(hmac.digest(key.encode(), text.encode(), "sha256")).decode()


@pytest.fixture
def chat(listen):
    """`chat.shown` has the texts that a channel would show."""
    app = Flask("chat")
    app.shown, app.throttled, app.clock = [], False, Clock()

    def show(text, answer):
        app.shown.append(text)
        return answer

    @app.post("/slack")
    def slack():
        return ("rate_limited", 429) if app.throttled else show(request.json["text"], "ok")

    @app.post("/discord")
    def discord():
        text = request.json.get("content", "")
        if not 0 < len(text) <= 2000:
            return {"code": 50006, "message": "Cannot send an empty message"}, 400
        if app.throttled:
            return ({"retry_after": 1}, 429) if request.args.get("wait") == "true" else ("", 204)
        assert request.json["allowed_mentions"] == {"parse": []}
        assert "[a](" not in text
        return show(re.sub(r"\\(.)", r"\1", text), {"id": "1"})

    @app.post("/teams")
    def teams():
        if app.throttled:
            return "Microsoft Teams endpoint returned HTTP error 429 with ContextId 1"
        (attachment,) = request.json["attachments"]
        assert request.json["type"] == "message"
        assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        return show(attachment["content"]["body"][0]["inlines"][0]["text"], ("", 202))

    @app.post("/feishu")
    def feishu():
        body = request.json
        if body.get("msg_type") != "text":
            return {"code": 19002, "msg": "params error, msg_type need"}
        is_fresh = abs(int(body["timestamp"]) - app.clock.now) < 3600
        if not is_fresh or body["sign"] != signed(f"{body['timestamp']}\n{SECRET}", ""):
            return {"code": 19021, "msg": "sign match fail"}
        if app.throttled:
            return {"code": 11232, "msg": "frequency limited"}
        return show(body["content"]["text"], {"code": 0, "msg": "success", "data": {}})

    @app.post("/dingtalk")
    def dingtalk():
        at = request.args.get("timestamp", "0")
        is_fresh = abs(int(at) / 1000 - app.clock.now) < 3600
        if not is_fresh or request.args["sign"] != signed(SECRET, f"{at}\n{SECRET}"):
            return {"errcode": 310000, "errmsg": "sign not match"}
        return wecom()

    @app.post("/wecom")
    def wecom():
        assert request.args["key"] == "k"
        if request.json.get("msgtype") != "text":
            return {"errcode": 40008, "errmsg": "invalid message type"}
        if app.throttled or len(request.json["text"]["content"].encode()) > 2048:
            return {"errcode": 45009, "errmsg": "api freq out of limit"}
        return show(request.json["text"]["content"], {"errcode": 0, "errmsg": "ok"})

    @app.post("/own")
    def own_receiver():
        return show(request.json["text"], {"code": 200, "msg": "ok"})

    url = listen(app)
    app.hook = lambda service, format: Webhook(f"{url}/{service}?key=k", SECRET, format=format)
    return app


@pytest.fixture
def running(catalog, market):
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        catalog.publish()
    return catalog


@pytest.mark.parametrize("service", ["slack", "discord", "teams", "feishu", "dingtalk", "wecom"])
def test_a_message_arrives_once_the_service_takes_it_and_mentions_nobody(running, chat, service):
    running.steer("pause", reason=LOUD)
    running.steer("rollback", reason="🙂" * 500)
    hook, chat.throttled = chat.hook(service, service), True
    hook.deliver(running.store)
    assert chat.shown == []

    chat.throttled = False
    deliver_for(20, hook, running)
    assert [re.search(r"query_order 1.1.0 (\w+)", text)[1] for text in chat.shown] == [
        "started",
        "paused",
        "rolled",
    ]
    assert not re.search("@everyone|@all|@所有人|<at|<@|<!", chat.shown[1])
    assert "@everyone @all @所有人" in chat.shown[1].replace("\u200b", "")


@pytest.mark.parametrize("service", ["feishu", "dingtalk", "wecom"])
def test_the_wrong_format_is_logged_and_loses_nothing(running, chat, service):
    with capture_logs() as lines:
        chat.hook(service, "default").deliver(running.store)
    assert re.match(r"\d+: ", lines[0]["cause"])
    chat.hook(service, service).deliver(running.store)
    assert len(chat.shown) == 1


def test_an_alarm_a_freeze_and_a_recheck_read_alike_in_every_chat(catalog, chat):
    promote(catalog)
    catalog.post("/api/v1/freeze", "operator", reason="holiday")
    assert "needs a person" in until_a_step(catalog, ["1.1.0"])
    catalog.post("/api/v1/unfreeze", "operator")
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    said, chat.clock = set(), catalog.clock
    for service in ("slack", "discord", "teams", "feishu", "dingtalk", "wecom"):
        with catalog.store.write() as connection:
            connection.execute(tables.catalog.update().values(announced=0))
        deliver_for(60, chat.hook(service, service), catalog)
        said.add(tuple(text.removeprefix("skillramp: ") for text in chat.shown[-4:]))
        chat.shown.clear()
    ((frozen, alarm, thawed, recheck),) = said
    assert frozen.endswith("rollouts are frozen: holiday (by operator)")
    assert re.match(r"query_order 1.1.0 needs a person: \d+ of its latest .* frozen", alarm)
    assert thawed == "The freeze has ended: asked for by operator"
    assert recheck.startswith("query_order 1.1.0 is re-checked at 50% against the previous")


def test_another_receivers_code_for_success_is_no_failure(running, chat):
    for _ in range(2):
        chat.hook("own", "default").deliver(running.store)
    assert len(chat.shown) == 1


def test_giving_up_on_a_message_is_logged(running, chat):
    running.clock.now += limits.WEBHOOK_RETRY_S
    with capture_logs() as lines:
        chat.hook("slack", "slack").deliver(running.store)
    assert ([line["event"] for line in lines], chat.shown) == (["webhook dropped"], [])


def test_the_server_does_not_start_with_an_unknown_format(market):
    done = market.cli("serve", "--port", 0, env={"SKILLRAMP_WEBHOOK_FORMAT": "irc"}, exit_code=2)
    assert "discord, teams, feishu, dingtalk, wecom" in done.stderr
