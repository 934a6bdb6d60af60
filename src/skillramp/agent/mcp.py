"""The MCP server: its tools, its two transports, and which session a request belongs to."""

import base64
import json
import mimetypes
import os
import socket
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import anyio
import uvicorn
from anyio.to_thread import run_sync
from jsonschema import Draft202012Validator
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillramp.agent.client.client import Client
from skillramp.agent.client.session import Session
from skillramp.agent.client.tool_definitions import as_text, envelope, summary
from skillramp.agent.coding_agents import AGENTS
from skillramp.core import limits
from skillramp.core.distribution import installed
from skillramp.core.errors import NotFound, SkillrampError
from skillramp.core.skill.arguments import explain
from skillramp.core.skill.names import for_tools
from skillramp.core.skill.result import failure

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
    session: Session,
    domains: Collection[str],
    tool: str,
    given: Mapping[str, Any],
    key: str | None = None,
) -> types.CallToolResult:
    """Runs a tool. A mistake of the model's is returned as a result, so that it can retry."""
    try:
        if tool in _TOOLS:
            return _call_builtin(session, tool, given, key)
        for card in session._cards(domains):
            if for_tools(card.name) == tool:
                return _run(session, card.name, given, key)
        raise NotFound(f"There is no tool named {tool[:100]!r}. Use find_skills and call_skill.")
    except SkillrampError as error:
        return _failed("NOT_FOUND" if isinstance(error, NotFound) else "UNAVAILABLE", str(error))


def _failed(code: str, message: str) -> types.CallToolResult:
    return _result(envelope(failure(code, message)))


def _call_builtin(
    session: Session, tool: str, given: Mapping[str, Any], key: str | None
) -> types.CallToolResult:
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
        return _run(session, given["name"], given.get("params"), key)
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


def _run(session: Session, name: str, params: Any, key: str | None) -> types.CallToolResult:
    result = session.call(name, params, idempotency_key=key)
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


SESSION_META = "skillramp/session"
KEY_META = "skillramp/idempotency-key"
SESSION_HEADER = "Skillramp-Session"
# These hosts give their model every block of a result's `content`, images included, if it has no
# `structuredContent`. With it, Codex drops the blocks, and Claude Code would repeat the text files.
_READ_ATTACHMENTS = {agent.mcp_client for agent in AGENTS.values() if agent.mcp_client}

_Context = ServerRequestContext[Any]


def check(client: Client, session_id: str | None, domains: Collection[str]) -> Iterator[str]:
    """Raises for an option that cannot work, and yields warnings about the others."""
    if session_id is not None:
        client.session(session_id)
    snapshot = client._core.source.snapshot
    if not snapshot.revision:
        return  # The catalog is unreachable, and the client has logged that.
    known = {skill.listing().domain.casefold() for skill in snapshot.skills.values()} - {""}
    for domain in domains:
        if domain.casefold() not in known:
            names = ", ".join(sorted(known)) or "none"
            raise SkillrampError(f"no skill is on offer in {domain!r}. The domains are: {names}")
    if snapshot.caller.role != "agent":
        yield "these calls count in no canary: SKILLRAMP_TOKEN is not an agent's token"


class _UnnamedSessions:
    """Gives each connection that names no conversation a session, and a new one after a pause."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._latest: OrderedDict[str | None, tuple[str, float]] = OrderedDict()

    def id_for(self, connection: str | None, *, looks_back: bool) -> str:
        """A request that `looks_back`, as feedback does, belongs to the session before a pause."""
        with self._lock:
            now = self._clock()
            session, used_at = self._latest.pop(connection, ("", now))
            if not session or (now - used_at > limits.MCP_IDLE_S and not looks_back):
                session = f"mcp-{uuid.uuid4().hex}"
            self._latest[connection] = session, used_at if looks_back else now
            if len(self._latest) > limits.SESSIONS_IN_MEMORY:
                self._latest.popitem(last=False)
            return session


def create_server(
    client: Client,
    *,
    session_id: str | None = None,
    domains: Collection[str] = (),
    grants: Collection[str] = (),
    clock: Callable[[], float] = time.time,  # A monotonic clock stops while a laptop sleeps.
) -> Server[Any]:
    unnamed = _UnnamedSessions(clock)

    def session_of(context: _Context, *, looks_back: bool = False) -> Session:
        headers = context.request.headers if context.request else {}
        meta: Mapping[str, Any] = context.meta or {}
        named = meta.get(SESSION_META) or headers.get(SESSION_HEADER) or session_id
        named = named or _host_session(context, lists_skills=bool(domains))
        named = named or unnamed.id_for(headers.get("Mcp-Session-Id"), looks_back=looks_back)
        try:
            return client.session(named, grants=grants)
        except SkillrampError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    async def on_list_tools(context: _Context, _: object) -> types.ListToolsResult:
        found = await run_sync(lambda: list_tools(session_of(context), domains))
        return types.ListToolsResult(tools=found)

    async def call_tool(
        context: _Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        key = (context.meta or {}).get(KEY_META)
        if not (key is None or (isinstance(key, str) and key)):
            raise MCPError(types.INVALID_PARAMS, f"{KEY_META} must be text, and not empty")

        def run() -> types.CallToolResult:
            session = session_of(context, looks_back=request.name == "give_feedback")
            return call(session, domains, request.name, request.arguments or {}, key)

        result = await run_sync(run)
        host = context.session.client_params
        if host and host.client_info.name in _READ_ATTACHMENTS and len(result.content) > 1:
            result.structured_content = None
        return result

    return Server(
        "skillramp",
        version=installed().version,
        instructions=INSTRUCTIONS,
        on_list_tools=on_list_tools,
        on_call_tool=call_tool,
    )


def _host_session(context: _Context, lists_skills: bool) -> str | None:
    """Returns the id that a coding agent has for the conversation, if it passed one."""
    for name in filter(None, (agent.mcp_session_key for agent in AGENTS.values())):
        if thread := (context.meta or {}).get(name):
            # A listing comes without it, and must have the schemas of the versions that run.
            return None if lists_skills else str(thread)
    # Over HTTP, the variable is that of whoever started the server, and not of the caller.
    ids = (os.environ.get(agent.mcp_session_variable) for agent in AGENTS.values())
    return None if context.request else next(filter(None, ids), None)


def serve_stdio(server: Server[Any]) -> None:
    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)


def serve_http(server: Server[Any], listening: socket.socket) -> None:
    async def discover(context: _Context, _: types.RequestParams) -> types.DiscoverResult:
        """Offers only protocol versions with sessions. From 2026-07-28 on, MCP has none."""
        return types.DiscoverResult(
            supported_versions=list(HANDSHAKE_PROTOCOL_VERSIONS),
            capabilities=server.get_capabilities(),
            instructions=server.instructions,
        )

    server.add_request_handler("server/discover", types.RequestParams, discover)
    app = server.streamable_http_app(json_response=True)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listening])
