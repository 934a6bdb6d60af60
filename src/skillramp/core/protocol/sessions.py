"""Asking which revision a session keeps, and which version of a skill that gives it."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.assign import Arm
from skillramp.core.protocol.events import SessionId


class SessionRequest(Struct, kw_only=True):
    session: SessionId
    revision: Annotated[str | None, Meta(description="For a new session to keep, if known")] = None


class ResolveRequest(SessionRequest):
    skill: str


class SessionResponse(Struct):
    revision: str


class SessionBatch(Struct):
    """The revision of each session, by its id."""

    revisions: Annotated[dict[SessionId, str], Meta(max_length=limits.BATCH_SESSIONS)]


class Resolution(Struct):
    active_version: str | None
    arm: Arm | None
    revision: str
