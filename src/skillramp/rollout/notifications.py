"""Announces each change of state. The audit log is the queue, so no decision waits for this."""

import hashlib
import hmac
import os
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec
import sqlalchemy as sa
import structlog

from skillramp import limits
from skillramp.errors import SkillrampError
from skillramp.rollout.webhook_formats import FORMATS, Announcement, error_in_body
from skillramp.store.database import Store
from skillramp.store.tables import audit, catalog

LONGEST_WAIT_S = 300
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
        """Sends new entries in order, each at least once. With no address, it skips them."""
        if store.clock() < self.retry_at:
            return
        announced = sa.select(catalog.c.announced).scalar_subquery()
        news = sa.select(audit).where(audit.c.id > announced, audit.c.state.is_not(None))
        with store.read() as connection:
            entries = connection.execute(news.order_by(audit.c.id).limit(100)).all()
        for entry in entries if self.url else entries[-1:]:
            if self.url and store.clock() - entry.at >= limits.WEBHOOK_RETRY_S:
                log.error("webhook dropped", entry=entry.id, text=entry.text)
            elif self.url and not self._post(entry, store.clock()):
                self.retry_at = store.clock() + min(2**self.failures, LONGEST_WAIT_S)
                self.failures += 1
                return
            self.failures = 0
            with store.write() as connection:
                done = catalog.update().where(catalog.c.announced < entry.id)
                connection.execute(done.values(announced=entry.id))

    def _post(self, entry: sa.Row[Any], now: float) -> bool:
        fields = {name: getattr(entry, name) for name in _FIELDS}
        post = FORMATS[self.format](Announcement(fields, self.secret, now))
        body, headers = msgspec.json.encode(post.body), {"Content-Type": "application/json"}
        if self.secret:
            headers["X-Skillramp-Signature-256"] = signature(self.secret, body)
        try:
            url = httpx.URL(self.url).copy_merge_params(post.query) if post.query else self.url
            response = httpx.post(url, content=body, headers=headers, timeout=10)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # The error's message would show the URL, which is often a secret.
            log.warning("webhook failed", entry=entry.id, cause=type(error).__name__)
            return False
        if not response.is_success:
            log.warning("webhook failed", entry=entry.id, status=response.status_code)
            return False
        if cause := error_in_body(self.format, response):
            log.warning("webhook failed", entry=entry.id, format=self.format, cause=cause)
        return not cause
