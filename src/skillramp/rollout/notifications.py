"""Announces each change of state. The audit log is the queue, so no decision waits for this."""

import hashlib
import hmac
import html
import os
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec
import sqlalchemy as sa
import structlog

from skillramp.store.database import Store
from skillramp.store.tables import audit, catalog

GIVE_UP_S = 24 * 3600
LONGEST_WAIT_S = 300
_FIELDS = ("id", "at", "actor", "action", "skill", "version", "state")

log = structlog.get_logger()


def signature(secret: str, body: bytes) -> str:
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


@dataclass
class Webhook:
    url: str = field(default_factory=lambda: os.environ.get("SKILLRAMP_WEBHOOK_URL", ""))
    secret: str = field(default_factory=lambda: os.environ.get("SKILLRAMP_WEBHOOK_SECRET", ""))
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
            if self.url and store.clock() - entry.at < GIVE_UP_S and not self._post(entry):
                self.retry_at = store.clock() + min(2**self.failures, LONGEST_WAIT_S)
                self.failures += 1
                return
            self.failures = 0
            with store.write() as connection:
                done = catalog.update().where(catalog.c.announced < entry.id)
                connection.execute(done.values(announced=entry.id))

    def _post(self, entry: sa.Row[Any]) -> bool:
        # Slack reads `text` alone, and would act on <!channel> in an operator's reason.
        text = html.escape(entry.text, quote=False)
        body = msgspec.json.encode(
            {name: getattr(entry, name) for name in _FIELDS} | {"text": text}
        )
        headers = {"Content-Type": "application/json"}
        if self.secret:
            headers["X-Skillramp-Signature-256"] = signature(self.secret, body)
        try:
            answer = httpx.post(self.url, content=body, headers=headers, timeout=10)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Not its message: such an address is often a secret itself.
            log.warning("webhook failed", entry=entry.id, cause=type(error).__name__)
            return False
        if not answer.is_success:
            log.warning("webhook failed", entry=entry.id, status=answer.status_code)
        return answer.is_success
