import os
import re
import signal
import socket
from importlib.util import find_spec
from pathlib import Path

import click

from skillramp.agent.client.client import Client
from skillramp.cli.connection import chosen_server, require_catalog
from skillramp.cli.output import warn
from skillramp.core.errors import SkillrampError


@click.command("mcp")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Serve streamable HTTP on 127.0.0.1, and not stdio. 0 takes a free port.",
)
@click.option(
    "--domain", "domains", metavar="NAME", multiple=True, help="List this domain's skills as tools."
)
@click.option("--session", metavar="ID", help="Resume this session. [default: a new one]")
@click.option(
    "--grant", "grants", metavar="PERMISSION", multiple=True, help="A permission that the user has."
)
@click.option(
    "--folder", "folders", metavar="DIR", multiple=True, help="A folder that skills may access."
)
@click.option("--local-keys", is_flag=True, help="Keep idempotency keys in this process alone.")
@click.pass_obj
def command(
    root: Path,
    port: int | None,
    domains: tuple[str, ...],
    session: str | None,
    grants: tuple[str, ...],
    folders: tuple[str, ...],
    local_keys: bool,
) -> None:
    """Offer the catalog's skills to an MCP host, and run them on this machine."""
    if find_spec("mcp") is None:
        raise SkillrampError(
            "this needs the `mcp` extra: run `pip install '.[mcp]'` in skillramp's folder, "
            "or `pip install 'mcp>=2'`"
        )
    from skillramp.agent import mcp

    _drop_placeholders()
    paths = [root / Path(folder).expanduser() for folder in folders]
    with _connect(root, paths, local_keys=local_keys) as client:
        for caveat in mcp.check(client, session, domains):
            warn(f"warning: {caveat}")
        _close_on_signals(client)
        made = mcp.create_server(client, session_id=session, domains=domains, grants=grants)
        if port is None:
            mcp.serve_stdio(made)
            return
        # Whoever connects acts with this process's token, so only this machine may.
        with socket.create_server(("127.0.0.1", port)) as listening:
            warn(f"Serving MCP at http://127.0.0.1:{listening.getsockname()[1]}/mcp")
            mcp.serve_http(made, listening)


def _drop_placeholders() -> None:
    """Claude Code passes `${NAME}` from its settings unchanged if that variable is not set."""
    for name, value in list(os.environ.items()):
        if name.startswith("SKILLRAMP_") and re.fullmatch(r"\$\{(env:)?\w+(:-)?\}", value):
            warn(f"warning: {name} is ignored, because the host passed the placeholder {value}")
            del os.environ[name]


def _connect(root: Path, folders: list[Path], *, local_keys: bool) -> Client:
    require_catalog(root)
    if credentials := chosen_server(root):
        return Client(*credentials, folders=folders, local_keys=local_keys)
    from skillramp.catalog import in_process

    return Client._in_process(in_process.agent_transport(root), in_process.address(root), folders)


def _close_on_signals(client: Client) -> None:
    """Sends the pending events before exiting, because MCP hosts stop a server with a signal."""

    def close(number: int, frame: object) -> None:
        client.close()
        os._exit(0)  # a thread is blocked on stdin, and an orderly exit would wait for it

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, close)
