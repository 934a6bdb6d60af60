"""What operators ask of the catalog besides rollouts: its health, tokens, and a sync."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.core.protocol.events import ShortText

TokenRole = Literal["reader", "agent", "auditor", "operator"]
TokenName = Annotated[str, Meta(max_length=64, pattern=r"^[^\x00-\x1f/.][^\x00-\x1f/]*$(?!\n)")]


class Ok(Struct):
    ok: bool = True


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: TokenName
    role: TokenRole
    teams: Annotated[list[ShortText], Meta(max_length=100)] = []
    expires_in_s: Annotated[float, Meta(gt=0, le=1e10)] | None = None


class NewToken(Struct):
    token: str
    unknown_teams: list[str]


class TokenSummary(Struct):
    name: str
    role: str
    teams: tuple[str, ...]
    state: str
    created_at: float
    expires_at: float | None
    last_used_at: float | None = None
    owner: str | None = None


class Tokens(Struct):
    tokens: list[TokenSummary]


class RevokeQuery(Struct):
    discard_evidence: bool = False


class Revoked(Struct):
    discarded_sessions: int


class Refusal(Struct):
    path: str
    message: str


class SyncReport(Struct):
    commit: str
    published: list[str] = []  # name@version
    changes: list[str] = []  # a sentence for each change to a rollout
    guessed: list[str] = []  # skills whose tip was taken to be stable
    refused: list[Refusal] = []  # both new and earlier refusals
