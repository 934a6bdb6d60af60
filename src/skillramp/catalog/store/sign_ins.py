"""Who is signed in to the site. A cookie holds only the secret that finds a row here."""

import secrets
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store.database import Store
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.tables import sign_ins
from skillramp.catalog.store.tokens import hashed
from skillramp.core import limits


class SignIn(NamedTuple):
    """Exactly one of the two is set."""

    token_hash: str | None = None
    person: Person | None = None


def begin(store: Store, sign_in: SignIn) -> str:
    """Stores a sign-in, and returns the secret for its cookie."""
    secret, now = secrets.token_urlsafe(32), store.clock()
    expires_at = now + (limits.PERSON_SIGN_IN_S if sign_in.person else limits.TOKEN_SIGN_IN_S)
    row = {"hash": hashed(secret), "expires_at": expires_at, **sign_in._asdict()}
    with store.write() as connection:
        connection.execute(sign_ins.delete().where(sign_ins.c.expires_at <= now))
        connection.execute(sign_ins.insert().values(row))
    return secret


def find(store: Store, secret: str) -> SignIn | None:
    query = sa.select(sign_ins).filter_by(hash=hashed(secret))
    with store.read() as connection:
        row = connection.execute(query.where(sign_ins.c.expires_at > store.clock())).first()
    return SignIn(row.token_hash, msgspec.convert(row.person, Person | None)) if row else None


def end(store: Store, secret: str) -> None:
    with store.write() as connection:
        connection.execute(sign_ins.delete().filter_by(hash=hashed(secret)))


def update_person(connection: sa.Connection, person: Person) -> None:
    """Gives a person's latest groups to the other browsers in which they are signed in."""
    stored = sign_ins.c.person
    same = (stored[key].as_string() == getattr(person, key) for key in ("issuer", "subject"))
    connection.execute(sign_ins.update().where(*same).values(person=person))
