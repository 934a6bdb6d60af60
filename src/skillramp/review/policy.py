"""Reads review/policy.yaml: the settings of the rules, and the exceptions to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from skillramp.errors import InvalidFile
from skillramp.formats import validation
from skillramp.formats.documents import Document, read_yaml

POLICY_FILE = "review/policy.yaml"
COVERAGE = {"L2": 80.0, "L3": 90.0}


@dataclass(frozen=True)
class Waiver:
    """One entry of `exceptions`."""

    rule: str
    skill: str
    reason: str
    expires: date
    line: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Policy:
    naming: Literal["action_object", "verb_first"] = "action_object"
    actions: tuple[str, ...] = ()
    coverage: Mapping[str, float] = field(default_factory=COVERAGE.copy)
    exceptions: tuple[Waiver, ...] = ()


def read_policy(raw: bytes | None) -> Policy:
    document = read_yaml(raw or b"", POLICY_FILE)
    match document.data:
        case {"coverage": dict(tiers)} if len({name.upper() for name in tiers}) == len(tiers):
            document.data["coverage"] = {name.upper(): tiers[name] for name in tiers}
    data = validation.check(document, "policy")
    return Policy(
        naming=data.get("naming", Policy.naming),
        actions=tuple(word.strip().lower() for word in data.get("actions", ())),
        coverage=COVERAGE | data.get("coverage", {}),
        exceptions=tuple(
            _waiver(document, index, entry)
            for index, entry in enumerate(data.get("exceptions", ()))
        ),
    )


def _waiver(document: Document, index: int, entry: dict[str, Any]) -> Waiver:
    try:
        expires = date.fromisoformat(entry["expires"])
    except ValueError:
        message = f"{entry['expires']} is not a day in the calendar"
        place = ("exceptions", index, "expires")
        raise InvalidFile(document.problem(place, message, "write YYYY-MM-DD")) from None
    line = document.line("exceptions", index)
    return Waiver(entry["rule"], entry["skill"].strip(), entry["reason"], expires, line)
