"""The tools that an MCP host sees, and what each of them does."""

import base64
import json
import mimetypes
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator
from mcp import types

from skillramp.client.session import Session
from skillramp.client.tool_definitions import as_text, envelope, summary
from skillramp.errors import NotFound, SkillrampError
from skillramp.package.contract.arguments import explain
from skillramp.package.names import for_tools
from skillramp.package.result import failure

INSTRUCTIONS = (
    "This server holds your organisation's skills. When a request may need one, call find_skills, "
    "read the best match with read_skill, and run it with call_skill. Never invent a skill's name."
)

_NAME = {"type": "string", "description": "A name that find_skills gave."}
# Models refuse images of other types, and SVG is of more use to them as text.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def _tool(name: str, description: str, /, *, reads: bool, **fields: Any) -> types.Tool:
    required = [field for field in fields if field != "params"]
    return types.Tool(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": fields, "required": required},
        annotations=types.ToolAnnotations(read_only_hint=reads),
    )


_TOOLS = {
    tool.name: tool
    for tool in (
        _tool(
            "find_skills",
            "Finds the skills that fit a request, best first. An empty list means that none does.",
            reads=True,
            request={"type": "string", "description": "What the user asked, in their own words."},
        ),
        _tool(
            "read_skill",
            "Gives a skill's parameters or, for a skill made of instructions, the text to follow.",
            reads=True,
            name=_NAME,
        ),
        _tool(
            "call_skill",
            "Runs a skill. On needs_input, ask the user the question in error_message. On "
            "needs_confirmation, show them the result and the doubt before you act on it.",
            reads=False,
            name=_NAME,
            params={"type": "object", "description": "The parameters that read_skill describes."},
        ),
        _tool(
            "give_feedback",
            "Records that the user was satisfied with a skill's result, or was not.",
            reads=False,
            name=_NAME,
            good={"type": "boolean", "description": "False if the result was wrong or unhelpful."},
        ),
    )
}


def list_tools(session: Session, domains: Collection[str]) -> list[types.Tool]:
    cards = (card for card in session._cards(domains) if for_tools(card.name) not in _TOOLS)
    return [*_TOOLS.values(), *(types.Tool(**each) for each in session.tools(cards, "anthropic"))]


def call(
    session: Session, domains: Collection[str], tool: str, given: Mapping[str, Any]
) -> types.CallToolResult:
    """Runs a tool. A mistake of the model's is returned as a result, so that it can retry."""
    try:
        if tool in _TOOLS:
            return _call_builtin(session, tool, given)
        for card in session._cards(domains):
            if for_tools(card.name) == tool:
                return _run(session, card.name, given)
        raise NotFound(f"There is no tool named {tool[:100]!r}. Use find_skills and call_skill.")
    except SkillrampError as error:
        return _failed("NOT_FOUND" if isinstance(error, NotFound) else "UNAVAILABLE", str(error))


def _failed(code: str, message: str) -> types.CallToolResult:
    return _result(envelope(failure(code, message)))


def _call_builtin(session: Session, tool: str, given: Mapping[str, Any]) -> types.CallToolResult:
    # The runtime validates `params`, and also accepts the JSON text that some hosts send.
    own = {name: value for name, value in given.items() if name != "params"}
    schema = _TOOLS[tool].input_schema
    if error := next(Draft202012Validator(schema).iter_errors(own), None):
        return _failed("INVALID_INPUT", f"{tool}: {explain(error, show=False, whole='it')}")
    if unknown := sorted(given.keys() - schema["properties"]):
        takes = " and ".join(schema["properties"])
        return _failed("INVALID_INPUT", f"{tool} takes only {takes}, and not {unknown[0][:100]}.")
    if tool == "find_skills":
        return _result({"skills": _find(session, given["request"])})
    if tool == "call_skill":
        return _run(session, given["name"], given.get("params"))
    card = session.describe(given["name"][:200])
    if tool == "give_feedback":
        session.feedback(card["name"], given["good"])
        return _result({"recorded": session._source.snapshot.caller.role == "agent"})
    if card["type"] == "instructions":
        # Reading such a skill is using it, so it is reported as a call.
        card |= session.call(card["name"]).data or {}
    return _result({field: value for field, value in card.items() if value not in (None, "", ())})


def _find(session: Session, request: str) -> list[dict[str, str]]:
    if not session.revision:
        raise SkillrampError(session._source.why_absent(""))
    cards = session.route(request)
    return [{"name": c.name, "version": c.version, "description": summary(c)} for c in cards]


def _run(session: Session, name: str, params: Any) -> types.CallToolResult:
    result = session.call(name, params)
    answer = _result(session._for_model(result) | {"version": result.version})
    answer.content.extend(_attachments(str(result.skill), result.files))
    # Some hosts read only `structuredContent`.
    if texts := {n: raw.decode(errors="replace") for n, raw in result.files.items() if _is_text(n)}:
        answer.structured_content["files"] = texts
    return answer


def _result(answer: Mapping[str, Any]) -> types.CallToolResult:
    text = as_text(answer)
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=json.loads(text),
        is_error=answer.get("status") == "failed",
    )


def _attachments(skill: str, files: Mapping[str, bytes]) -> Iterator[types.ContentBlock]:
    for name, raw in files.items():
        kind, encoded = mimetypes.guess_type(name)[0], base64.b64encode(raw).decode()
        about: dict[str, Any] = {
            "uri": f"skillramp:///{quote(f'{skill}/{name}')}",
            "mime_type": kind,
        }
        if kind in _IMAGES:
            yield types.ImageContent(data=encoded, mime_type=kind)
        elif _is_text(name):
            text = raw.decode(errors="replace")
            yield types.EmbeddedResource(resource=types.TextResourceContents(text=text, **about))
        else:
            yield types.EmbeddedResource(resource=types.BlobResourceContents(blob=encoded, **about))


def _is_text(name: str) -> bool:
    kind = mimetypes.guess_type(name)[0] or ""
    return kind.startswith(("text/", "image/svg", "application/json"))
