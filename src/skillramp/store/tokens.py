"""Bearer tokens. Only their hashes are stored; 256 random bits need no slow hash."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from skillramp.errors import NotFound, Refused
from skillramp.reasons import Reason, reason
from skillramp.snapshot.model import Caller, Role
from skillramp.store import bulk
from skillramp.store.tables import tokens
from skillramp.store.transaction import Edit, LogEntry


@dataclass(frozen=True)
class Token:
    caller: Caller
    created_at: float
    expires_at: float | None
    revoked_at: float | None

    def state(self, now: float) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and self.expires_at <= now else "active"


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
        )
        for row in connection.execute(sa.select(tokens).order_by(tokens.c.created_at))
    }


def create(edit: Edit, name: str, role: Role, teams: Sequence[str], life_s: float | None) -> str:
    """Returns the new secret. A token that reuses an ended token's name takes over its sessions."""
    for token in load(edit.connection).values():
        if token.caller.name == name and token.state(edit.now) == "active":
            raise Refused(f"there is already a token named {name}: revoke it, or choose another")
    secret = f"skr_{secrets.token_urlsafe(32)}"
    row = {"hash": hashed(secret), "name": name, "role": role, "teams": sorted(set(teams))}
    times = {"created_at": edit.now, "expires_at": None if life_s is None else edit.now + life_s}
    bulk.insert(edit.connection, tokens, [row | times])
    code = "token_created_for" if teams else "token_created"
    _record(edit, "create_token", reason(code, role=role, name=name, teams=", ".join(teams)))
    return secret


def revoke(edit: Edit, name: str) -> None:
    if all(token.caller.name != name for token in load(edit.connection).values()):
        raise NotFound(f"there is no token named {name!r}")
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    edit.connection.execute(live.values(revoked_at=edit.now))
    _record(edit, "revoke_token", reason("token_revoked", name=name))


def _record(edit: Edit, action: str, why: Reason) -> None:
    edit.entries.append(LogEntry(action, why))
    edit.updates["token_edits"] = edit.catalog.token_edits + 1
