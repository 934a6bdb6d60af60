"""Reads review/policy.yaml: the settings of the rules, and the exceptions to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import Document, read_yaml
from skillramp.core.skill.manifest import frozen

POLICY_FILE = "review/policy.yaml"
_DEFAULT_COVERAGE = {"L2": 80.0, "L3": 90.0}


@dataclass(frozen=True)
class Waiver:
    """An exception for one skill. An entry of `exceptions` that lists several gives several."""

    rule: str
    skill: str
    reason: str
    expires: date
    line: int = field(default=1, compare=False)


@dataclass(frozen=True)
class EvalPolicy:
    agent: str = "claude"
    judge: str | None = None  # None: the agent judges too
    required: tuple[str, ...] = ()  # the tiers that must have evals
    env: tuple[str, ...] = ()  # more variables for the agent and the judge


@dataclass(frozen=True)
class Policy:
    naming: Literal["action_object", "verb_first"] = "action_object"
    actions: tuple[str, ...] = ()
    coverage: Mapping[str, float] = field(default_factory=_DEFAULT_COVERAGE.copy)
    exceptions: tuple[Waiver, ...] = ()
    evals: EvalPolicy = EvalPolicy()


def read_policy(raw: bytes | None) -> Policy:
    document = read_yaml(raw or b"", POLICY_FILE)
    match document.data:
        case {"coverage": dict(tiers)} if len({name.upper() for name in tiers}) == len(tiers):
            document.data["coverage"] = {name.upper(): tiers[name] for name in tiers}
    data = validation.check(document, "policy")
    return Policy(
        naming=data.get("naming", Policy.naming),
        actions=tuple(word.strip().lower() for word in data.get("actions", ())),
        coverage=_DEFAULT_COVERAGE | data.get("coverage", {}),
        evals=EvalPolicy(**frozen(data.get("evals", {}))),
        exceptions=tuple(
            waiver
            for index, entry in enumerate(data.get("exceptions", ()))
            for waiver in _waivers(document, index, entry)
        ),
    )


def _waivers(document: Document, index: int, entry: dict[str, Any]) -> Iterator[Waiver]:
    if ("skill" in entry) == ("skills" in entry):
        message, help = "an exception needs either `skill` or `skills`", "give one of the two"
        raise InvalidFile(document.problem(("exceptions", index), message, help))
    try:
        expires = date.fromisoformat(entry["expires"])
    except ValueError:
        message = f"{entry['expires']} is not a day in the calendar"
        place = ("exceptions", index, "expires")
        raise InvalidFile(document.problem(place, message, "write YYYY-MM-DD")) from None
    for position, skill in enumerate(entry.get("skills") or [entry["skill"]]):
        line = document.line("exceptions", index, "skills", position)
        yield Waiver(entry["rule"], skill.strip(), entry["reason"], expires, line)
