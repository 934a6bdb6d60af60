"""Lists tokens as the API and the site show them."""

from msgspec import Struct

from skillramp.catalog.node import Node
from skillramp.snapshot.people import Person


class TokenSummary(Struct):
    name: str
    role: str
    teams: tuple[str, ...]
    state: str
    created_at: float
    expires_at: float | None
    last_used_at: float | None = None
    owner: str | None = None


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
