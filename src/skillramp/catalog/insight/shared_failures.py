"""Stores the prompts that users share with a thumbs-down, until they are withdrawn or expire."""

import hashlib

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import visible_releases
from skillramp.catalog.store.tables import shared_failures
from skillramp.catalog.store.view import CatalogState
from skillramp.core import limits
from skillramp.core.errors import NotFound, Refused
from skillramp.core.protocol.failures import FailureToShare, SharedFailure
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState


def sender_of(state: CatalogState, caller: Caller) -> str:
    """Returns the person behind a personal token, so that they can withdraw with their next one."""
    named = [token for token in state.tokens.values() if token.caller.name == caller.name]
    person = named[-1].owner if named else None
    return f"person {person.issuer} {person.subject}" if person else f"token {caller.name}"


def share(
    store: Store, caller: Caller, sender: str, skill: SkillState, failure: FailureToShare
) -> str:
    """Returns the failure's id. The same one shared again has the same id, and is stored once."""
    name = key(skill.name)
    id = hashlib.sha256(msgspec.json.encode([sender, name, failure])).hexdigest()[:12]
    others = sa.select(sa.func.count()).where(shared_failures.c.id != id)
    others = others.where(shared_failures.c.skill == name, shared_failures.c.sender == sender)
    with store.write() as connection:
        if failure.version not in visible_releases(connection, caller, skill):
            raise NotFound(f"{skill.name} has no version {failure.version!r}")
        if (connection.scalar(others) or 0) >= limits.SHARED_FAILURES:
            raise Refused(
                f"you have shared {limits.SHARED_FAILURES} prompts about {skill.name}, "
                "which is the limit: withdraw some first"
            )
        row = {"skill": name, "id": id, "sender": sender, "at": store.clock(), "token": caller.name}
        bulk.insert_missing(connection, shared_failures, [row | msgspec.structs.asdict(failure)])
    return id


def of_skill(store: Store, name: str) -> list[SharedFailure]:
    """Returns a skill's shared failures, newest first. Check first that the caller owns it."""
    query = sa.select(*shared_failures.c[SharedFailure.__struct_fields__]).filter_by(
        skill=key(name)
    )
    query = query.order_by(shared_failures.c.at.desc(), shared_failures.c.id)
    with store.read() as connection:
        return [SharedFailure(*row) for row in connection.execute(query)]


def count(store: Store, name: str) -> int:
    with store.read() as connection:
        query = sa.select(sa.func.count()).where(shared_failures.c.skill == key(name))
        return connection.scalar(query) or 0


def withdraw(store: Store, name: str, *, sender: str | None, id: str | None) -> list[str]:
    """Deletes a skill's failures that have this sender and this id, where those are given."""
    given = {column: value for column, value in (("sender", sender), ("id", id)) if value}
    statement = shared_failures.delete().filter_by(skill=key(name), **given)
    with store.write() as connection:
        if store.is_sqlite:  # Otherwise the text stays in the file until its space is used again.
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        ids = sorted(connection.scalars(statement.returning(shared_failures.c.id)))
    if ids and store.is_sqlite:
        with store.read() as connection:  # The log has the text too.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return ids
