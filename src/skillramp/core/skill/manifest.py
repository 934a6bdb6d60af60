"""A skill's manifest, and the checks that it must pass to load."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.coerce import coerce, types_of
from skillramp.core.formats.documents import Document
from skillramp.core.skill.schema import check_words, read_contract, read_schema
from skillramp.core.skill.schema_parts import fields_of

Tier = Literal["L1", "L2", "L3"]
Type = Literal["script", "service", "prompt", "instructions", "workflow"]
SkillStatus = Literal["active", "deprecated", "disabled"]


@dataclass(frozen=True)
class Listing:
    """The part of a manifest by which a skill is listed and found."""

    name: str
    version: str
    description: str
    domain: str = ""
    not_for: str = ""
    keywords: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    priority: int = 0
    status: str = "active"
    replaced_by: str | None = None
    type: str = ""  # empty in a listing that an earlier release stored


@dataclass(frozen=True)
class Access:
    network: bool = False
    files: Literal["read", "write"] | None = None
    env: tuple[str, ...] = ()
    agent: tuple[str, ...] = ()  # what its SKILL.md makes a coding agent do: shell, hooks, tools


@dataclass(frozen=True)
class RateLimit:
    max_calls: int
    window_sec: float


def _no_parameters() -> dict[str, Any]:
    return {"type": "object", "properties": {}, "required": []}


@dataclass(frozen=True)
class Manifest:
    """formats/schemas/skill.json describes each key. `parameters` is always an object schema."""

    name: str
    version: str
    description: str
    domain: str = ""
    title: str = ""
    tier: Tier = "L1"
    type: Type = "script"
    owner: str | None = None
    teams: tuple[str, ...] = ()
    author: str = ""
    not_for: str = ""
    keywords: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    counter_examples: tuple[str, ...] = ()
    priority: int = 0
    status: SkillStatus = "active"
    replaced_by: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=_no_parameters)
    returns: Mapping[str, Any] | None = None
    assertions: tuple[Mapping[str, Any], ...] = ()
    sample_call: Mapping[str, Any] | None = None
    timeout_ms: int | None = None
    idempotent: bool = False
    read_only: bool = False
    permission: str | None = None
    rate_limit: RateLimit | None = None
    access: Access = Access()
    dependencies: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    fallback: str | None = None
    service: Mapping[str, Any] | None = None
    steps: tuple[Mapping[str, Any], ...] = ()
    output: Mapping[str, Any] | None = None
    changelog: tuple[str, ...] = ()
    foreign: Mapping[str, str] = field(default_factory=dict)

    @property
    def needed_skills(self) -> list[str]:
        """The names of its steps, its prerequisites and its fallback."""
        steps = (step["skill"] for step in self.steps)
        return [*steps, *self.requires, *filter(None, [self.fallback])]

    @property
    def parameter_fields(self) -> dict[str, dict[str, Any]]:
        """The outline of each parameter, also of one behind a `$ref` or in a union."""
        return fields_of(self.parameters)

    @property
    def timeout_s(self) -> float:
        return (self.timeout_ms or limits.DEFAULT_TIMEOUT_MS) / 1000

    @property
    def safe_to_repeat(self) -> bool:
        return self.idempotent or self.only_reads

    @property
    def only_reads(self) -> bool:
        """Whether a call changes nothing, so that it may be run unasked as a shadow."""
        return self.type in ("instructions", "prompt") or (self.read_only and not self.writes)

    @property
    def writes(self) -> tuple[str, str] | None:
        """The key that contradicts `read_only`, if there is one."""
        if self.access.files == "write":
            return "access", "files"
        is_get = self.type != "service" or (self.service or {}).get("method", "GET") == "GET"
        return None if is_get else ("service", "method")

    @property
    def listing(self) -> Listing:
        return Listing(**{each.name: getattr(self, each.name) for each in fields(Listing)})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Builds a manifest from JSON, ignoring keys that only a newer catalog knows."""
        known = frozen({name: data[name] for name in data.keys() & cls.__dataclass_fields__})
        if limit := known.get("rate_limit"):
            known["rate_limit"] = RateLimit(**limit)
        return cls(**{**known, "access": Access(**frozen(known.get("access", {})))})


def frozen(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the mapping with its lists converted to tuples, for a frozen dataclass."""
    return {name: tuple(item) if isinstance(item, list) else item for name, item in data.items()}


def read_manifest(document: Document) -> dict[str, Any]:
    """Validates a manifest whose keys are already normalized, and returns its values."""
    contracts = {
        key: read_contract(document, key)
        for key in ("parameters", "returns")
        if key in document.data and document.data[key] != []
    }
    parameters = contracts["parameters"] = _no_parameters() | contracts.get("parameters", {})
    if "object" not in types_of(parameters):
        help = "write `name: {type: string}` for each"
        raise InvalidFile(document.problem(("parameters",), "parameters must be an object", help))
    for name in parameters["required"]:
        parameters["properties"].setdefault(name, {})
    rest = {
        key: value for key, value in document.data.items() if key not in ("parameters", "returns")
    }
    if "sample_call" in rest:
        rest["sample_call"] = coerce(rest["sample_call"], parameters)
    for key in ("description", "not_for"):
        if isinstance(rest.get(key), str):
            rest[key] = rest[key].strip()
    data: dict[str, Any] = validation.check(replace(document, data=rest), "skill")
    for kind, key in (("service", "service"), ("workflow", "steps")):
        if data.get("type") == kind and key not in data:
            about = validation.schema("skill")["properties"][key]["description"]
            message = f"a skill of type {kind} needs `{key}`"
            raise InvalidFile(document.problem(("type",), message, f"add it. {about}"))
    for key in ("name", "owner", "keywords", "tags", "teams", "requires"):
        check_words(document, rest.get(key), (key,))
    _check_step_ids(document, data.get("steps", []))
    for index, assertion in enumerate(data.get("assertions", ())):
        written = {name.strip().lower(): value for name, value in rest["assertions"][index].items()}
        assertion["must"] = read_schema(document, written["must"], ("assertions", index, "must"))
    return data | contracts


def _check_step_ids(document: Document, steps: list[dict[str, Any]]) -> None:
    ids = [step["id"] for step in steps]
    for index, name in enumerate(ids):
        if name in ids[:index]:
            message, help = f"two steps have the id {name!r:.60}", "give each its own"
            raise InvalidFile(document.problem(("steps", index, "id"), message, help))
