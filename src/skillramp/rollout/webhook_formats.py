"""The request that each chat service expects from a webhook, and how it reports a failure.

Apprise is not used, because it takes DingTalk's and WeCom's status 200 for success without reading
the error in the body, and cannot be pointed at a private deployment of either.
"""

import base64
import hmac
import html
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx

_MAX_BYTES = 1900  # WeCom takes 2,048 bytes, and Discord 2,000 characters
_MENTIONS_EVERYONE = re.compile(r"@(?=(?:everyone|channel|here|all)(?![a-z0-9])|所有人)", re.I)
_MENTION_TAG = re.compile(r"<(?=/?at\b|[@!#])", re.I)
_BREAK = "\\g<0>\u200b"  # a zero-width space after the match


@dataclass(frozen=True)
class Announcement:
    entry: Mapping[str, Any]  # from the audit log
    secret: str
    now: float

    def chat_text(self, escape: Callable[[str], str] = str) -> str:
        """Returns the text for a chat. A bot that requires a keyword can use its first word."""
        text = _MENTION_TAG.sub(_BREAK, _MENTIONS_EVERYONE.sub(_BREAK, self.entry["text"]))
        whole = f"skillramp: {escape(text)}".encode()
        return whole[:_MAX_BYTES].decode(errors="ignore") + "…" * (len(whole) > _MAX_BYTES)


class Post(NamedTuple):
    body: dict[str, Any]
    query: Mapping[str, str] = {}


def _default(message: Announcement) -> Post:
    # Slack would act on <!channel>, and services that imitate Slack also on a plain @channel.
    text = _MENTIONS_EVERYONE.sub(_BREAK, html.escape(message.entry["text"], quote=False))
    return Post({**message.entry, "text": text})


def _discord(message: Announcement) -> Post:
    text = message.chat_text(lambda text: re.sub(r"[\\*_~`|\[\]]", r"\\\g<0>", text))
    # Without `wait`, Discord reports success even if it does not save the message.
    return Post({"content": text, "allowed_mentions": {"parse": []}}, {"wait": "true"})


def _teams(message: Announcement) -> Post:
    # A TextBlock would read the text as Markdown, and a TextRun does not.
    text = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": message.chat_text()}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [text]}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return Post({"type": "message", "attachments": [attachment]})


def _feishu(message: Announcement) -> Post:
    body = {"msg_type": "text", "content": {"text": message.chat_text()}}
    if message.secret:
        seconds = str(int(message.now))
        body |= {"timestamp": seconds, "sign": _sign(f"{seconds}\n{message.secret}", "")}
    return Post(body)


def _wecom(message: Announcement) -> Post:
    return Post({"msgtype": "text", "text": {"content": message.chat_text()}})


def _dingtalk(message: Announcement) -> Post:
    millis, secret = str(int(message.now * 1000)), message.secret
    signed = {"timestamp": millis, "sign": _sign(secret, f"{millis}\n{secret}")} if secret else {}
    return Post(_wecom(message).body, signed)


def _sign(key: str, text: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), text.encode(), "sha256")).decode()


FORMATS: dict[str, Callable[[Announcement], Post]] = {
    "default": _default,
    "slack": _default,
    "discord": _discord,
    "teams": _teams,
    "feishu": _feishu,
    "dingtalk": _dingtalk,
    "wecom": _wecom,
}


def error_in_body(format: str, response: httpx.Response) -> str | None:
    """Returns the error that a service reports in the body of a response whose status is 2xx.

    Every format looks for every service's error, so that a wrong format does not lose messages.
    """
    if "returned HTTP error" in response.text:  # a Teams connector
        return response.text[:200]
    body: Any = None
    with suppress(ValueError, RecursionError):
        body = response.json()
    body = body if isinstance(body, dict) else {}
    if body.get("ok") is False:  # Slack
        return str(body.get("error"))[:200]
    if body.get("errcode") not in (None, 0, "0"):  # DingTalk and WeCom
        return f"{body['errcode']}: {body.get('errmsg')}"[:200]
    # Other receivers answer success with a `code` such as 200, so only Feishu's own codes count.
    code = body.get("code")
    if code and (format == "feishu" or code == 9499 or code in range(19000, 20000)):
        return f"{code}: {body.get('msg')}"[:200]
    if format in ("feishu", "dingtalk", "wecom") and not body:
        return "the response is not the service's JSON"
    return None
