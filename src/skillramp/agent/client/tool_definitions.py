"""Converts skills to and from a model API's forms: cards, prompts, tools, calls and results."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import limits
from skillramp.core.formats.coerce import Schema, types_of
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import for_tools
from skillramp.core.skill.result import Result
from skillramp.core.skill.schema import EXTENSIONS
from skillramp.core.skill.schema_parts import (
    DEFINITIONS,
    holds_secret,
    map_parts,
    outline,
    resolve_ref,
)


@dataclass(frozen=True)
class Card:
    """A skill that fits a request, in the version that this session gets."""

    name: str
    version: str
    score: float
    description: str
    not_for: str = ""
    domain: str = ""
    replaced_by: str | None = None


RULES = (
    "Use only the skills listed here, and never invent a name.",
    "If you are unsure which skill or value the user means, ask.",
    "Not every request needs a skill.",
)

# Both APIs refuse these at the top of a tool's schema. The call still checks them.
_REFUSED_AT_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "const")
_DEFINED = re.compile(r"#/(\$defs|definitions)/[^/]+")
_LEFT_OUT = ("discriminator", "$anchor", *EXTENSIONS)


class ToolCall(NamedTuple):
    kind: str
    id: str
    name: str
    arguments: Any


def card_of(listing: Listing, score: float) -> Card:
    about = listing.description, listing.not_for, listing.domain, listing.replaced_by
    return Card(listing.name, listing.version, score, *about)


def prompt(cards: Iterable[Card]) -> str:
    lines = []
    for domain, group in groupby(sorted(cards, key=lambda card: card.domain), lambda c: c.domain):
        lines += ["", f"{domain or 'general'}:"]
        lines += [f"- {for_tools(card.name)}: {summary(card)}" for card in group]
    return "\n".join(
        ["Skills. " + " ".join(RULES), *(lines or ["", "No skill fits this request."])]
    )


def summary(card: Card) -> str:
    """Returns one line, so that a description cannot pose as another skill or as a rule."""
    after = f" Not for: {_line(card.not_for, 300)}" if card.not_for else ""
    if card.replaced_by:
        after += f" Deprecated: prefer {for_tools(card.replaced_by)}."
    # Messages and other cards use the real name.
    before = "" if for_tools(card.name) == card.name else f"({card.name}) "
    return _line(before + card.description, limits.TOOL_DESCRIPTION_CHARS - len(after)) + after


def _line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def input_schema(skill: LoadedSkill, remembered: Collection[str]) -> dict[str, Any]:
    """Returns the parameters as one object, with the fields of every form that they may take."""
    root = skill.parameters
    whole = outline(root, root)
    top = {k: v for k, v in whole.items() if k not in (*_REFUSED_AT_TOP, *DEFINITIONS)}
    top |= {"type": "object", "properties": whole.get("properties", {})}
    top["required"] = [
        name
        for name in whole.get("required", ())
        if not skill.has_default(name) and name not in remembered
    ]
    return _standard_schema(top | {k: root[k] for k in DEFINITIONS if k in root}, root)


def _standard_schema(top: Schema, root: Schema) -> dict[str, Any]:
    """Returns a copy without skillramp's own keywords, and without examples of a secret."""
    moved: dict[str, str] = {}  # the new name of each `$ref` to a place that `top` may not have
    has_secrets = holds_secret(root)

    def plain(schema: Any) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        rules: dict[str, Any] = {"examples": [schema["example"]]} if "example" in schema else {}
        rules |= {keyword: rule for keyword, rule in schema.items() if keyword not in _LEFT_OUT}
        if has_secrets and holds_secret(schema, root):
            rules = {k: rule for k, rule in rules.items() if k not in ("default", "examples")}
        if "array" in types_of(schema) and not isinstance(schema.get("items"), Mapping):
            rules["items"] = {}  # OpenAI refuses the whole request otherwise.
        if "$ref" in rules and not _DEFINED.fullmatch(ref := schema["$ref"]):
            rules["$ref"] = "#/$defs/" + moved.setdefault(ref, f"skillramp_{len(moved) + 1}")
        return map_parts(rules, plain)

    schema = plain(top)
    while todo := [ref for ref, name in moved.items() if name not in schema.get("$defs", ())]:
        for ref in todo:
            target = {k: v for k, v in resolve_ref(root, ref).items() if k not in DEFINITIONS}
            schema.setdefault("$defs", {})[moved[ref]] = plain(target)
    copied: dict[str, Any] = json.loads(json.dumps(schema))
    return copied


def definition(card: Card, schema: dict[str, Any], format: str) -> dict[str, Any]:
    about = {"name": for_tools(card.name), "description": summary(card)}
    if format == "anthropic":
        return {**about, "input_schema": _with_safe_names(schema)}
    if format == "responses":
        # In strict mode, this API would make every optional parameter required.
        return {"type": "function", **about, "parameters": schema, "strict": False}
    return {"type": "function", "function": {**about, "parameters": schema}}


def _with_safe_names(schema: dict[str, Any]) -> dict[str, Any]:
    """Replaces parameter names that Anthropic's API refuses. A skill accepts the new ones too."""
    spelled = {name: for_tools(name, "parameter") for name in schema["properties"]}
    fields = {
        spelled[name]: field if spelled[name] == name else field | {"title": name}
        for name, field in schema["properties"].items()
    }
    required = [spelled.get(name, name) for name in schema["required"]]
    return schema | {"properties": fields, "required": required}


def parse_tool_call(tool_call: Any) -> ToolCall:
    """Reads a tool call of OpenAI or Anthropic, given as their SDK's object or as a dict."""

    def get(holder: Any, name: str) -> Any:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)

    if function := get(tool_call, "function"):
        name, arguments = get(function, "name"), get(function, "arguments")
        return ToolCall("function", get(tool_call, "id"), str(name), arguments)
    name = str(get(tool_call, "name"))
    if get(tool_call, "type") == "function_call":
        return ToolCall(
            "function_call", get(tool_call, "call_id"), name, get(tool_call, "arguments")
        )
    if get(tool_call, "type") == "tool_use" or get(tool_call, "input") is not None:
        return ToolCall("tool_use", get(tool_call, "id"), name, get(tool_call, "input"))
    raise TypeError("this is neither an OpenAI tool call nor an Anthropic tool_use block")


def envelope(result: Result) -> dict[str, Any]:
    return {
        name: getattr(result, name) for name in ("status", "data", "error_code", "error_message")
    }


def as_text(answer: Mapping[str, Any]) -> str:
    """Returns JSON without lone surrogates, which an SDK could not encode and send."""
    return json.dumps(answer, ensure_ascii=False).encode(errors="replace").decode()


def reply(call: ToolCall, answer: Mapping[str, Any]) -> dict[str, Any]:
    text = as_text(answer)
    if call.kind == "function":
        return {"role": "tool", "tool_call_id": call.id, "content": text}
    if call.kind == "function_call":
        return {"type": "function_call_output", "call_id": call.id, "output": text}
    block = {"type": "tool_result", "tool_use_id": call.id, "content": text}
    return {"role": "user", "content": [{**block, "is_error": answer["status"] == "failed"}]}
