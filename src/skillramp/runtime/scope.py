"""The types that the runtime exchanges with its caller, which is a client's session or review."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from skillramp.errors import SkillrampError
from skillramp.package.result import Result
from skillramp.runtime.loaded_skill import LoadedSkill
from skillramp.runtime.session_memory import SessionMemory as SessionMemory

WorkflowFault = Literal["error", "refusal", "assertion"]


class Resolved(NamedTuple):
    skill: LoadedSkill
    digest: str = ""  # identifies the release to the circuit breaker
    trial_session: str | None = None  # the session's id, if its calls are evidence in a canary


class BrokenRelease(SkillrampError):
    """The release was fetched, but does not load on this host."""

    def __init__(self, skill: str, version: str, cause: SkillrampError) -> None:
        super().__init__(str(cause))
        self.skill, self.version = skill, version


class CallRecord(NamedTuple):
    """A finished call of one skill. Each workflow step and each fallback gets its own record."""

    result: Result
    params: Mapping[str, Any]
    seconds: float  # spent inside `run`
    forced: bool  # the caller chose the version, so the call is not evidence
    assertion_failed: bool = False
    workflow: WorkflowFault | None = None  # how the workflow that it was a step of went wrong
    given: Mapping[str, Any] | None = None  # the caller's parameters, if they can repeat the run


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
    given: dict[str, Any] | None = None  # the parameters before defaults and conversions
    params: dict[str, Any] = field(default_factory=dict)
    steps: list[CallRecord] = field(default_factory=list)  # reported when this workflow ends
    assertion_failed: bool = False
    seconds: float = 0
    ran: bool = False
    cut_short: bool = False  # stopped by the workflow's timeout, and not by its own
