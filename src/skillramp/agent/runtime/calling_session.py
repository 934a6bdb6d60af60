"""A session as the runtime sees it: its releases, its calls, and what is remembered of them."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from skillramp.agent.runtime.async_caller import AsyncCaller, Cancelled
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import limits
from skillramp.core.assign import Arm
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.events import HostCause
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.result import CODES, Result, texts
from skillramp.core.skill.sensitive_values import appears_in, hide

_secrets_lock = ForkSafeLock()
WorkflowFault = Literal["error", "refusal", "assertion"]
_Slot = str | tuple[str, str]  # a parameter's name or, if it is sensitive, its skill's and its own


@dataclass(slots=True)
class SessionMemory:
    succeeded: set[str] = field(default_factory=set)
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and version
    values: dict[_Slot, Any] = field(default_factory=dict)  # for `remember`
    sensitive_stamp: str = ""  # tells another process that its sensitive values are out of date
    answered: dict[str, str] = field(default_factory=dict)  # by skill, the last version called
    secrets: tuple[str, ...] = ()
    requests: tuple[tuple[str, str], ...] = ()  # the latest reported, as event id and text
    calls: tuple[tuple[str, bytes], ...] = ()  # the same for calls, with their texts as JSON
    guessed: frozenset[str] = frozenset()  # the secrets that only may be sensitive
    is_sensitive: bool = False  # whether a call had a sensitive parameter, even one left empty
    has_news: bool = False  # whether a sensitive value was learned since the last reported call

    def learn_sensitive(self, certain: set[str], possible: set[str]) -> None:
        """Notes a call's sensitive values. The catalog must check its records for a new one."""
        new = (certain | possible).difference(self.secrets)
        self.learn_secrets(certain | possible)
        with _secrets_lock:
            self.guessed = (self.guessed.intersection(self.secrets) | new) - certain
            self.is_sensitive, self.has_news = True, self.has_news or bool(new)

    def take_news(self) -> bool:
        with _secrets_lock:
            had_news, self.has_news = self.has_news, False
        return had_news

    def learn_secrets(self, secrets: Collection[str]) -> None:
        with _secrets_lock:
            older = [secret for secret in self.secrets if secret not in secrets]
            self.secrets = (*older[-limits.SESSION_SECRETS :], *secrets)

    def hide(self, value: Any) -> Any:
        return hide(value, self.secrets)

    def hide_in_code(self, code: str | None) -> str | None:
        """Leaves a built-in error code as it is, since it decides how the call counts."""
        if code is None or code in CODES:
            return code
        return str(self.hide(code))[: limits.ERROR_CODE_CHARS]

    def hide_from_model(self, value: Any) -> Any:
        """Leaves the guessed secrets, since a wrong guess would garble the model's answer."""
        return hide(value, self.secrets and set(self.secrets) - self.guessed)

    def remember(self, skill: LoadedSkill, params: Mapping[str, Any]) -> None:
        for name, declared in skill.fields.items():
            if name not in params:
                continue
            value, slot = params[name], _storage_key(skill, name)
            # A default is not remembered, unless the caller gave it to replace an earlier value.
            replaces = name in skill.remembers and slot in self.values
            if len(str(value)) > limits.REMEMBERED_VALUE_CHARS:
                self.values.pop(slot, None)
            elif replaces or value != declared.get("default"):
                self.values[slot] = value
            if name in skill.sensitive and name in skill.remembers:
                self.sensitive_stamp = os.urandom(8).hex()

    def recall(self, skill: LoadedSkill) -> dict[str, Any]:
        """Returns the earlier values that fit this skill's `remember` parameters."""
        earlier = {name: self.values.get(_storage_key(skill, name)) for name in skill.remembers}
        return {name: value for name, value in earlier.items() if skill.accepts(name, value)}

    def harmless_values(self) -> dict[str, Any]:
        """Returns the values that are not sensitive, and do not contain one that is."""
        return {
            slot: value
            for slot, value in self.values.copy().items()
            if isinstance(slot, str) and self.is_harmless(value)
        }

    def is_harmless(self, value: Any) -> bool:
        return self.hide(value) == value and not any(
            appears_in(text, self.secrets) for text in texts(value)
        )

    def take_values(self, harmless: Mapping[str, Any], sensitive_stamp: str) -> None:
        """Takes on another process's values. If it was given a sensitive one, ours are stale."""
        ours = self.values.copy() if sensitive_stamp == self.sensitive_stamp else {}
        values: dict[_Slot, Any] = {s: v for s, v in ours.items() if not isinstance(s, str)}
        values.update(harmless.items())
        self.values, self.sensitive_stamp = values, sensitive_stamp


def _storage_key(skill: LoadedSkill, name: str) -> _Slot:
    """Returns the key to store a value under. A sensitive value is private to its skill."""
    return (skill.key, name) if name in skill.sensitive else name


class Resolved(NamedTuple):
    skill: LoadedSkill
    digest: str = ""  # identifies the release to the circuit breaker
    trial_session: str | None = None  # the session's id, if its calls are evidence in a canary
    arm: Arm = "stable"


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
    host_problem: HostCause | None = None
    event_id: str | None = None  # that of its draft, if it has one
    indirect: bool = False  # a workflow or a failed skill made the call, and not the agent


@dataclass(frozen=True)
class CallingSession:
    """A session, as the runtime sees it.

    `resolve` takes a name and, for a forced call, a version. It raises `NotFound` for what the
    caller may not see, and any other `SkillrampError` for a skill that is unavailable now.
    """

    resolve: Callable[[str, str | None], Resolved]
    report: Callable[[CallRecord], None] = lambda record: None
    id: str = ""
    grants: Collection[str] = ()
    memory: SessionMemory = field(default_factory=SessionMemory)
    recorded: Collection[Mapping[str, Any]] = ()  # under review, a case's `replies`
    is_traced: bool = False  # whether its calls are spans, in a host that has OpenTelemetry


class Drafts(Protocol):
    """Notes what to report if the host is killed before a call ends. Both return the event's id."""

    def add_running(self, manifest: Manifest, call: "PendingCall") -> str: ...

    def add_step(self, record: CallRecord) -> str: ...


@dataclass(slots=True)
class PendingCall:
    """The state of a call in progress."""

    session: CallingSession
    key: str | None = None
    forced: bool = False
    callers: tuple[str, ...] = ()  # the workflows and failed skills that led here
    shared: dict[str, bytes] | None = None  # a workflow's scratch folder, between its steps
    budget_s: float = float("inf")  # what is left of that workflow's timeout
    awaited_by: AsyncCaller | None = None
    outer: "PendingCall | None" = None  # the workflow that it is a step of
    workspace: Mapping[str, Any] | None = None  # what a workflow's references may name so far
    found: Resolved | None = None
    given: dict[str, Any] | None = None  # the parameters before defaults and conversions
    params: dict[str, Any] = field(default_factory=dict)
    steps: list[CallRecord] = field(default_factory=list)  # reported when this workflow ends
    assertion_failed: bool = False
    seconds: float = 0
    ran: bool = False
    cut_short: bool = False  # stopped by the workflow's timeout, and not by its own
    host_problem: HostCause | None = None  # why this host could not run it, or one of its steps
    drafts: Drafts | None = None
    event_id: str | None = None

    def begin(self, manifest: Manifest) -> None:
        """Marks the call as running, so that a release cannot hide a fault by killing its host."""
        if self.drafts and not self.event_id:
            self.event_id = self.drafts.add_running(manifest, self)

    def stop_if_cancelled(self) -> None:
        if self.awaited_by and self.awaited_by.is_cancelled:
            raise Cancelled
