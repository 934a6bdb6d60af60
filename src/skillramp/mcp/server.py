"""The MCP server: its two transports, and which session a request belongs to."""

import os
import socket
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import anyio
import uvicorn
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillramp.client.client import Client
from skillramp.client.session import Session
from skillramp.distribution import installed
from skillramp.errors import SkillrampError
from skillramp.mcp import tools

SESSION_META = "skillramp/session"
SESSION_HEADER = "Skillramp-Session"
# These hosts give their model every block of a result's `content`, images included, if it has no
# `structuredContent`. With it, Codex drops the blocks, and Claude Code would repeat the text files.
_READ_ATTACHMENTS = ("codex-mcp-client", "claude-code")

Context = ServerRequestContext[Any]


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


def create_server(
    client: Client,
    *,
    session_id: str | None = None,
    domains: Collection[str] = (),
    grants: Collection[str] = (),
) -> Server[Any]:
    own_id = f"mcp-{uuid.uuid4().hex}"

    def session_of(context: Context) -> Session:
        headers = context.request.headers if context.request else {}
        meta: Mapping[str, Any] = context.meta or {}
        named = meta.get(SESSION_META) or headers.get(SESSION_HEADER) or session_id
        named = named or _host_session(context, lists_skills=bool(domains))
        # The transport's id is a credential for the connection, so only its hash is recorded.
        transport_id = headers.get("Mcp-Session-Id")
        connection = transport_id and f"mcp-{uuid.uuid5(uuid.NAMESPACE_OID, transport_id).hex}"
        try:
            return client.session(named or connection or own_id, grants=grants)
        except SkillrampError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        found = await run_sync(lambda: tools.list_tools(session_of(context), domains))
        return types.ListToolsResult(tools=found)

    async def call_tool(
        context: Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result = await run_sync(
            lambda: tools.call(session_of(context), domains, request.name, request.arguments or {})
        )
        host = context.session.client_params
        if host and host.client_info.name in _READ_ATTACHMENTS and len(result.content) > 1:
            result.structured_content = None
        return result

    return Server(
        "skillramp",
        version=installed().version,
        instructions=tools.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _host_session(context: Context, lists_skills: bool) -> str | None:
    """Returns the id that Codex or Claude Code has for the conversation, if it passed one."""
    if thread := (context.meta or {}).get("threadId"):
        # Codex lists tools without it, and a listed schema must be that of the version that runs.
        return None if lists_skills else str(thread)
    # Over HTTP, the variable is that of whoever started the server, and not of the caller.
    return None if context.request else os.environ.get("CLAUDE_CODE_SESSION_ID")


def serve_stdio(server: Server[Any]) -> None:
    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)


def serve_http(server: Server[Any], listening: socket.socket) -> None:
    async def discover(context: Context, _: types.RequestParams) -> types.DiscoverResult:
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
