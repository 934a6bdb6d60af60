"""The types that the runtime exchanges with its caller, which is a client's session or review."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skillramp.package.result import Result
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.session_memory import SessionMemory as SessionMemory


class Resolved(NamedTuple):
    skill: LoadedSkill
    offered: object = None  # identifies its stable and canary versions; only ever compared


class CallRecord(NamedTuple):
    """A finished call of one skill. Each workflow step and each fallback gets its own record."""

    result: Result
    params: Mapping[str, Any]
    seconds: float  # spent inside `run`
    forced: bool  # not evidence: the caller chose the version, or a workflow cut the call short


@dataclass(frozen=True)
class Scope:
    """A session, as the runtime sees it.

    `resolve` takes a name and, for a forced call, a version. It raises `NotFound` for what the
    caller may not see, and any other `SkillrampError` for a skill that is unavailable now.
    """

    resolve: Callable[[str, str | None], Resolved]
    report: Callable[[CallRecord], None] = lambda record: None
    session: str = ""
    grants: Collection[str] = ()
    memory: SessionMemory = field(default_factory=SessionMemory)
    recorded: Collection[Mapping[str, Any]] = ()  # under review, a case's `replies`


@dataclass(slots=True)
class Call:
    """The state of a call in progress."""

    scope: Scope
    key: str | None = None
    forced: bool = False
    callers: tuple[str, ...] = ()  # the workflows and failed skills that led here
    shared: dict[str, bytes] | None = None  # a workflow's scratch folder, between its steps
    budget_s: float = float("inf")  # what is left of that workflow's timeout
    params: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0
    ran: bool = False
    cut_short: bool = False  # stopped by the workflow's timeout, and not by its own
