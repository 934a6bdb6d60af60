"""Announces each change of state to a chat. The audit log is the queue, so no decision waits.

Apprise is not used, because it takes DingTalk's and WeCom's status 200 for success without reading
the error in the body, and cannot be pointed at a private deployment of either.
"""

import base64
import hashlib
import hmac
import html
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx
import msgspec
import sqlalchemy as sa
import structlog
from werkzeug.http import parse_date

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import audit, catalog
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.network import http_client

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


LONGEST_WAIT_S = 300
_LONGEST_RETRY_AFTER_S = 3600
# Slack takes a message a second, Discord 30 a minute, and DingTalk and WeCom 20.
_PAUSE_S = {"discord": 2, "dingtalk": 3.1, "wecom": 3.1}
_FIELDS = ("id", "at", "actor", "action", "skill", "version", "state", "text")

log = structlog.get_logger()


def signature(secret: str, body: bytes) -> str:
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def configured_format() -> str:
    name = os.environ.get("SKILLRAMP_WEBHOOK_FORMAT", "").strip().lower() or "default"
    if name not in FORMATS:
        raise SkillrampError(f"SKILLRAMP_WEBHOOK_FORMAT must be one of {', '.join(FORMATS)}")
    return name


@dataclass
class Webhook:
    url: str = field(default_factory=lambda: os.environ.get("SKILLRAMP_WEBHOOK_URL", ""))
    secret: str = field(default_factory=lambda: os.environ.get("SKILLRAMP_WEBHOOK_SECRET", ""))
    format: str = field(default_factory=configured_format)
    failures: int = 0
    retry_at: float = 0

    def deliver(self, store: Store) -> None:
        """Sends the next new entry, until it has arrived. With no address, it skips them all."""
        if store.clock() < self.retry_at:
            return
        announced = sa.select(catalog.c.announced).scalar_subquery()
        news = sa.select(audit).where(audit.c.id > announced, audit.c.state.is_not(None))
        with store.read() as connection:
            entries = connection.execute(news.order_by(audit.c.id).limit(100)).all()
        for entry in entries if self.url else entries[-1:]:
            if store.clock() < self.retry_at:
                return
            if self.url and store.clock() - entry.at >= limits.WEBHOOK_RETRY_S:
                log.error("webhook dropped", entry=entry.id, text=entry.text)
            elif self.url:
                response = self._post(entry, store.clock())
                self.failures = 0 if self._has_arrived(entry, response) else self.failures + 1
                self.retry_at = store.clock() + self._wait_s(response, store.clock())
                if self.failures:
                    return
            with store.write() as connection:
                done = catalog.update().where(catalog.c.announced < entry.id)
                connection.execute(done.values(announced=entry.id))

    def _post(self, entry: sa.Row[Any], now: float) -> httpx.Response | None:
        fields = {name: getattr(entry, name) for name in _FIELDS}
        post = FORMATS[self.format](Announcement(fields, self.secret, now))
        body, headers = msgspec.json.encode(post.body), {"Content-Type": "application/json"}
        if self.secret:
            headers["X-Skillramp-Signature-256"] = signature(self.secret, body)
        try:
            url = httpx.URL(self.url).copy_merge_params(post.query) if post.query else self.url
            with http_client(self.url, timeout=10) as client:
                return client.post(url, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            # The error's message would show the URL, which is often a secret.
            log.warning("webhook failed", entry=entry.id, cause=type(error).__name__)
            return None

    def _has_arrived(self, entry: sa.Row[Any], response: httpx.Response | None) -> bool:
        if response is None:
            return False
        if not response.is_success:
            log.warning("webhook failed", entry=entry.id, status=response.status_code)
            return False
        if cause := error_in_body(self.format, response):
            log.warning("webhook failed", entry=entry.id, format=self.format, cause=cause)
        return not cause

    def _wait_s(self, response: httpx.Response | None, now: float) -> float:
        """Returns the longest of the service's usual pause, our back-off and its Retry-After."""
        asked, asked_s = response.headers.get("Retry-After", "") if response else "", 0.0
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
            asked_s = float(asked)
        elif date := parse_date(asked):
            asked_s = date.timestamp() - now
        backoff_s: float = min(2**self.failures / 2, LONGEST_WAIT_S)
        return max(_PAUSE_S.get(self.format, 1), backoff_s, min(asked_s, _LONGEST_RETRY_AFTER_S))
