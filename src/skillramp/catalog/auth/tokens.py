"""The tokens that signed-in people create for themselves, and the list of all tokens."""

import hmac
import re
from collections.abc import Collection
from itertools import chain, count

from skillramp.catalog.node import Node
from skillramp.catalog.store import sign_ins, tokens
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.transaction import Edit
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused
from skillramp.core.protocol.admin import TokenSummary
from skillramp.core.reasons import reason
from skillramp.core.settings import Settings

_LABEL = re.compile(r"[\w .-]{1,32}")
_REPEAT_S = 60


def create(
    edit: Edit,
    person: Person,
    settings: Settings,
    *,
    label: str,
    role: str,
    teams: Collection[str],
    days: str,
    browser_secret: str | None = None,
) -> str:
    """Checks what a person typed against their groups, and returns the new token's secret.

    After a double click, a browser shows only the second answer. So with `browser_secret`, which
    the database does not hold, the same request gets the same token for a minute.
    """
    granted = next((each for each in person.roles(settings) if each == role), None)
    if not (settings.sign_in and granted and set(teams) <= set(person.teams(settings))):
        raise Refused(reason("token_exceeds_groups"))
    if not _LABEL.fullmatch(label):
        raise InvalidRequest(reason("token_label_invalid"))
    most = settings.sign_in.token_days
    if not (re.fullmatch(r"\d{1,4}", days) and 1 <= int(days) <= most):
        raise InvalidRequest(reason("token_days_invalid", most=most))
    name, teams, secret = f"{person.name}:{label}", sorted(set(teams)), None
    if browser_secret:
        namesakes = {h: t for h, t in _owned(edit, person).items() if t.caller.name == name}
        ended = sum(not token.is_live(edit.now) for token in namesakes.values())
        request = ascii((name, granted, teams, int(days), ended)).encode()
        secret = tokens.new_secret(hmac.digest(browser_secret.encode(), request, "sha256"))
        made = namesakes.get(tokens.hashed(secret))
        if made and edit.now - made.created_at < _REPEAT_S:
            return secret
    check_room(edit, person)
    return tokens.create(edit, name, granted, teams, int(days) * 86400, person, secret)


def check_room(edit: Edit, person: Person) -> None:
    live = sum(token.is_live(edit.now) for token in _owned(edit, person).values())
    if live >= limits.PERSONAL_TOKENS:
        raise Refused(reason("too_many_tokens", most=limits.PERSONAL_TOKENS))


def label_of(machine: str) -> str:
    """Converts a host's name to a token's label, with room for a number after it."""
    return re.sub(r"[^\w-]+", "-", machine.partition(".")[0])[:28].strip("-") or "machine"


def role_for_machine(person: Person, settings: Settings) -> str:
    """Returns the person's lowest role, so that a login never gives an operator's token."""
    return next(iter(person.roles(settings)), "")


def create_for_machine(
    edit: Edit, person: Person, settings: Settings, machine: str
) -> tuple[str, str]:
    """Returns the name and the secret of the token for an approved login.

    An earlier token with the machine's name stays, since it may be another machine's.
    """
    taken = {t.caller.name for t in tokens.load(edit.connection).values() if t.is_live(edit.now)}
    labels = chain([machine], (f"{machine}-{number}" for number in count(2)))
    label = next(each for each in labels if f"{person.name}:{each}" not in taken)
    days = str(settings.sign_in.token_days) if settings.sign_in else ""
    role, teams = role_for_machine(person, settings), person.teams(settings)
    secret = create(edit, person, settings, label=label, role=role, teams=teams, days=days)
    return f"{person.name}:{label}", secret


def revoke(edit: Edit, person: Person, name: str) -> None:
    live = (token for token in _owned(edit, person).values() if token.is_live(edit.now))
    if all(token.caller.name != name for token in live):
        raise NotFound(reason("no_such_own_token", name=name[:100]))
    tokens.revoke(edit, name)


def update_groups(edit: Edit, person: Person) -> None:
    """Applies the groups from a new sign-in to the person's tokens and earlier sign-ins."""
    sign_ins.update_person(edit.connection, person)
    if outdated := [key for key, token in _owned(edit, person).items() if token.owner != person]:
        tokens.set_owner(edit, outdated, person)


def _owned(edit: Edit, person: Person) -> dict[str, tokens.Token]:
    found = tokens.load(edit.connection).items()
    return {token_hash: token for token_hash, token in found if person.is_same(token.owner)}


def summaries(node: Node, owner: Person | None = None) -> list[TokenSummary]:
    """Returns all tokens, or those of one person, oldest first."""
    state, now, last_used = node.watcher.current(), node.store.clock(), node.token_use.latest()
    return [
        TokenSummary(
            token.caller.name,
            token.caller.role,
            token.current_caller(state.view.settings).teams,
            token.state(now, state.view.settings),
            token.created_at,
            token.expires_at,
            last_used.get(token_hash),
            token.owner.name if token.owner else None,
        )
        for token_hash, token in state.tokens.items()
        if owner is None or owner.is_same(token.owner)
    ]
