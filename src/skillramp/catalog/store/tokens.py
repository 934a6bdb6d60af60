"""Bearer tokens. Only their hashes are stored; 256 random bits need no slow hash."""

import base64
import hashlib
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.tables import tokens
from skillramp.catalog.store.transaction import Edit
from skillramp.core.audit import LogEntry
from skillramp.core.errors import NotFound, Refused
from skillramp.core.reasons import Reason, reason
from skillramp.core.settings import Settings
from skillramp.core.snapshot import Caller, Role


@dataclass(frozen=True)
class Token:
    caller: Caller
    created_at: float
    expires_at: float | None
    revoked_at: float | None
    owner: Person | None  # None: an operator made it, and it belongs to nobody

    def is_live(self, now: float) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)

    def state(self, now: float, settings: Settings) -> str:
        if not self.is_live(now):
            return "expired" if self.revoked_at is None else "revoked"
        is_allowed = self.owner is None or self.caller.role in self.owner.roles(settings)
        return "active" if is_allowed else "suspended"

    def current_caller(self, settings: Settings) -> Caller:
        """Returns the token's caller. A personal token loses the teams that its owner has left."""
        if self.owner is None:
            return self.caller
        teams = tuple(team for team in self.owner.teams(settings) if team in self.caller.teams)
        gives_evidence = bool(settings.sign_in and settings.sign_in.token_evidence)
        return replace(self.caller, teams=teams, gives_evidence=gives_evidence)


def new_secret(unguessable: bytes) -> str:
    return "skr_" + base64.urlsafe_b64encode(unguessable).decode().rstrip("=")


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def load(connection: sa.Connection) -> dict[str, Token]:
    """Returns all tokens by hash, oldest first."""
    return {
        row.hash: Token(
            Caller(row.name, row.role, tuple(row.teams)),
            row.created_at,
            row.expires_at,
            row.revoked_at,
            row.owner and msgspec.convert(row.owner, Person),
        )
        for row in connection.execute(sa.select(tokens).order_by(tokens.c.created_at))
    }


def create(
    edit: Edit,
    name: str,
    role: Role,
    teams: Sequence[str],
    life_s: float | None,
    owner: Person | None = None,
    secret: str | None = None,
) -> str:
    """Returns the new secret. A token that reuses an ended token's name takes over its sessions."""
    for token in load(edit.connection).values():
        if token.caller.name == name and token.is_live(edit.now):
            raise Refused(reason("token_name_taken", name=name))
    secret = secret or new_secret(secrets.token_bytes(32))
    row = {"hash": hashed(secret), "name": name, "role": role, "teams": sorted(set(teams))}
    times = {"created_at": edit.now, "expires_at": None if life_s is None else edit.now + life_s}
    bulk.insert(edit.connection, tokens, [row | times | {"owner": owner}])
    code = "token_created_for" if teams else "token_created"
    _record(edit, "create_token", reason(code, role=role, name=name, teams=", ".join(teams)))
    return secret


def revoke(edit: Edit, name: str) -> None:
    if all(token.caller.name != name for token in load(edit.connection).values()):
        raise NotFound(f"there is no token named {name!r}")
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    edit.connection.execute(live.values(revoked_at=edit.now))
    _record(edit, "revoke_token", reason("token_revoked", name=name))


def set_owner(edit: Edit, hashes: Sequence[str], owner: Person) -> None:
    edit.connection.execute(tokens.update().where(tokens.c.hash.in_(hashes)).values(owner=owner))
    edit.updates["token_edits"] = edit.catalog.token_edits + 1


def _record(edit: Edit, action: str, why: Reason) -> None:
    edit.entries.append(LogEntry(action, why))
    edit.updates["token_edits"] = edit.catalog.token_edits + 1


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
