"""The logins that wait for a person's approval. Any node can serve any step of one.

Both codes are stored as hashes, and the token is made only when the machine collects it.
"""

import re
import secrets
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.tables import logins
from skillramp.catalog.store.tokens import hashed
from skillramp.core import limits

_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # they spell no word, and none looks like a digit


@dataclass(frozen=True)
class Login:
    machine: str  # as the machine calls itself
    address: str
    started_at: float
    approved_by: Person | None
    denied: bool


def begin(store: Store, machine: str, address: str) -> tuple[str, str] | None:
    """Returns the device code and the user code, or None if the address has too many waiting."""
    now, device_code = store.clock(), secrets.token_urlsafe(32)
    user_code = tidy_code("".join(secrets.choice(_LETTERS) for _ in range(8)))
    hashes = {"device_hash": hashed(device_code), "user_hash": hashed(user_code)}
    waiting = sa.select(sa.func.count()).where(logins.c.address == address, _is_live(now))
    with store.read() as connection:  # so that a flood takes no write lock
        if (connection.scalar(waiting) or 0) >= limits.WAITING_LOGINS:
            return None
    row = {"machine": machine, "address": address, "started_at": now, "denied": False}
    with store.write() as connection:
        connection.execute(logins.insert().values(hashes | row))
    return device_code, user_code


def tidy_code(typed: str) -> str:
    """Returns a user code as it is shown, whatever its case, spaces and dashes were."""
    letters = re.sub(r"[\W_]", "", typed[:40]).upper()
    return f"{letters[:4]}-{letters[4:]}"


def undecided(connection: sa.Connection, user_code: str, now: float) -> Login | None:
    return _login(connection.execute(sa.select(logins).where(_is_open(user_code, now))))


def decide(connection: sa.Connection, user_code: str, now: float, by: Person | None) -> None:
    """Approves a login for a person, or with None denies it."""
    decision = {"approved_by": by, "denied": by is None}
    connection.execute(logins.update().where(_is_open(user_code, now)).values(decision))


def find(store: Store, device_code: str) -> Login | None:
    query = sa.select(logins).filter_by(device_hash=hashed(device_code))
    with store.read() as connection:
        return _login(connection.execute(query.where(_is_live(store.clock()))))


def take(connection: sa.Connection, device_code: str) -> bool:
    """Deletes a login. Of several callers at once, only one gets True."""
    delete = logins.delete().filter_by(device_hash=hashed(device_code))
    return bool(connection.execute(delete).rowcount)


def _is_live(now: float) -> sa.ColumnElement[bool]:
    return logins.c.started_at > now - limits.LOGIN_S


def _is_open(user_code: str, now: float) -> sa.ColumnElement[bool]:
    is_undecided = logins.c.approved_by.is_(None) & ~logins.c.denied
    return sa.and_(logins.c.user_hash == hashed(user_code), _is_live(now), is_undecided)


def _login(found: sa.Result[Any]) -> Login | None:
    if (row := found.first()) is None:
        return None
    person = msgspec.convert(row.approved_by, Person | None)
    return Login(row.machine, row.address, row.started_at, person, row.denied)
