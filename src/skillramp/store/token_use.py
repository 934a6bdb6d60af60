"""When each token was last used, to the minute. No request waits for this to be written."""

import threading

import sqlalchemy as sa

from skillramp.store.database import Store
from skillramp.store.tables import tokens

PRECISION_S = 60


class TokenUse:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted: dict[str, float] = {}
        self._saved: dict[str, float] = {}
        self._saving = threading.Lock()

    def note(self, token_hash: str, now: float) -> None:
        if now - self._noted.get(token_hash, 0) >= PRECISION_S:
            self._noted[token_hash] = now

    def save(self) -> None:
        with self._saving:
            noted = self._noted.copy()
            if new := sorted(noted.items() - self._saved.items()):
                with self._store.write() as connection:
                    for token_hash, at in new:
                        # Another node may have seen a later use.
                        is_later = sa.func.coalesce(tokens.c.last_used_at, 0) < at
                        row = tokens.update().where(tokens.c.hash == token_hash, is_later)
                        connection.execute(row.values(last_used_at=at))
            self._saved = noted

    def latest(self) -> dict[str, float | None]:
        """Returns each token's last use on any node, by hash."""
        with self._store.read() as connection:
            saved = connection.execute(sa.select(tokens.c.hash, tokens.c.last_used_at)).all()
        return {key: max(at or 0, self._noted.get(key, 0)) or None for key, at in saved}
