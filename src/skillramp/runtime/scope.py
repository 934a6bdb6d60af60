"""The seam between the runtime and whoever calls it: a client's session, or review."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skillramp.package.arguments import holds_secret
from skillramp.package.result import Result
from skillramp.runtime.secrets import hide
from skillramp.runtime.skill import Skill

MAX_SECRETS = 200

_learning = threading.Lock()


class Resolved(NamedTuple):
    skill: Skill
    offered: object = None  # its stable and canary versions, in any form that can be compared


class Record(NamedTuple):
    """One call of one skill. A workflow's steps and a fallback each have their own."""

    result: Result
    params: Mapping[str, Any]
    seconds: float  # inside `run`
    forced: bool


@dataclass
class Memory:
    """What has happened in a session, as far as this process has seen."""

    succeeded: set[str] = field(default_factory=set)
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and version
    values: dict[str, Any] = field(default_factory=dict)  # for `remember`
    answered: dict[str, str] = field(default_factory=dict)  # the version that last did
    secrets: tuple[str, ...] = ()

    def learn_secrets(self, secrets: Collection[str]) -> None:
        with _learning:
            older = [secret for secret in self.secrets if secret not in secrets]
            self.secrets = (*older[-MAX_SECRETS:], *secrets)

    def hide(self, value: Any) -> Any:
        return hide(value, self.secrets)

    def succeed(self, skill: Skill, params: Mapping[str, Any]) -> None:
        """A default is nobody's choice, and a secret is not for whichever skill names it next."""
        self.succeeded.add(skill.key)
        fields = skill.manifest.parameters["properties"]
        for name, value in params.items():
            field = fields.get(name)
            if field is None or (skill.has_secrets and holds_secret(field)):
                continue
            if value != field.get("default") or field.get("remember"):
                self.values[name] = value


@dataclass(frozen=True)
class Scope:
    """A session, as the runtime sees it.

    `resolve` takes a name and, for a forced call, a version. It raises `NotFound` for what the
    caller may not have, and any other `SkillrampError` for what cannot be had now.
    """

    resolve: Callable[[str, str | None], Resolved]
    report: Callable[[Record], None] = lambda record: None
    session: str = ""
    grants: Collection[str] = ()
    memory: Memory = field(default_factory=Memory)
    recorded: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # see `Trial.call`


@dataclass(slots=True)
class Call:
    """One call on its way through the runtime."""

    scope: Scope
    key: str | None = None
    forced: bool = False
    callers: tuple[str, ...] = ()  # the workflows and failed skills that led here
    shared: dict[str, bytes] | None = None  # a workflow's scratch folder, between its steps
    budget_s: float = float("inf")  # what is left of that workflow's timeout
    params: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0
    ran: bool = False
    cut_short: bool = False  # by the budget, which is not this skill's fault
