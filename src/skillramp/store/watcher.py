"""Keeps a node's copy of the published state within a moment of the database."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.snapshot.model import SkillState
from skillramp.snapshot.settings import Settings
from skillramp.snapshot.view import View
from skillramp.store import tokens
from skillramp.store.database import Store, Unavailable
from skillramp.store.tables import catalog, revisions, skills

FRESH_S = 0.05
_RETRY_S = 0.5
_ANSWER_WITHIN_S = 3  # every request waits for this query, so it finds a frozen database
_CATALOG = sa.select(catalog, revisions.c.id.label("revision_id")).outerjoin(
    revisions, revisions.c.number == catalog.c.revision
)


@dataclass(frozen=True)
class CatalogState:
    catalog: sa.Row[Any]  # see store/tables.py
    tokens: Mapping[str, tokens.Token]
    view: View


class StateWatcher:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.Lock()
        self._state: CatalogState | None = None
        self._error: Unavailable | None = None
        self._good_until = 0.0

    def current(self) -> CatalogState:
        # While the database is down, one thread waits for it and the others fail at once.
        if time.monotonic() >= self._good_until and self._lock.acquire(blocking=not self._error):
            try:
                if time.monotonic() >= self._good_until:
                    self._refresh()
            finally:
                self._lock.release()
        if self._error or not self._state:
            raise Unavailable(str(self._error)) from self._error
        return self._state

    def expire(self) -> None:
        """Makes the next read query the database, so that a writer sees its own change."""
        with self._lock:
            self._good_until = 0

    def _refresh(self) -> None:
        try:
            self._state, self._error = self._load(self._state), None
        except Unavailable as error:
            self._error = error
        self._good_until = time.monotonic() + (_RETRY_S if self._error else FRESH_S)

    def _load(self, old: CatalogState | None) -> CatalogState:
        with self.store.read(timeout_s=_ANSWER_WITHIN_S) as connection:
            row = connection.execute(_CATALOG).one()
        if old and _edits(old.catalog) == _edits(row):
            return CatalogState(row, old.tokens, old.view)
        with self.store.read_together() as connection:
            return _read(connection, old)


def _edits(row: sa.Row[Any]) -> tuple[str | None, int]:
    return row.revision_id, row.token_edits


def _read(connection: sa.Connection, old: CatalogState | None) -> CatalogState:
    row = connection.execute(_CATALOG).one()
    if old and old.catalog.revision_id == row.revision_id:
        return CatalogState(row, tokens.load(connection), old.view)
    ordered = sa.select(revisions.c.id, revisions.c.number).order_by(revisions.c.number)
    known = dict(connection.execute(ordered).all())
    # A revision that the database does not know means that it was restored: read everything again.
    base = old.view if old and old.catalog.revision_id in known else View()
    changed = sa.select(skills.c.skill, skills.c.folder, skills.c.published, skills.c.changed)
    found = connection.execute(changed.where(skills.c.changed > base.number)).all()
    view = View(
        row.revision,
        known,
        msgspec.convert(row.settings or {}, Settings),
        {**base.skills, **{each.skill: SkillState.from_json(each.published) for each in found}},
        {**base.folders, **{each.skill: each.folder for each in found}},
        {**base.changed, **{each.skill: each.changed for each in found}},
    )
    return CatalogState(row, tokens.load(connection), view)
