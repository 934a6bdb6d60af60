"""This marketplace's own state, behind the same routes as a server's."""

import getpass
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx

from skillramp.catalog.app import create_app
from skillramp.catalog.node import Node
from skillramp.releases.source import Source
from skillramp.snapshot.model import Caller
from skillramp.store.database import Store


def transport(root: Path) -> httpx.WSGITransport:
    """Whoever can open the database is its operator, under their login name."""
    node = Node(Store.of(root), Source(root))
    return _in_process(node, Caller(_user(), "operator"))


def agent_transport(root: Path) -> httpx.WSGITransport:
    """Only an agent's calls are evidence. This one is in every team, as it could make any token."""
    node = Node(Store.of(root), Source(root))
    view = node.watcher.current().view
    teams = {*view.settings.teams, *(each.owner for each in view.skills.values() if each.owner)}
    return _in_process(node, Caller(_user(), "agent", tuple(sorted(teams))))


def address(root: Path) -> str:
    """One for each database, since a client keeps its cache by address. It is never looked up."""
    state = os.fsencode(os.environ.get("SKILLRAMP_DB") or root)
    return f"http://local-{hashlib.sha256(state).hexdigest()[:16]}.invalid"


def _in_process(node: Node, caller: Caller) -> httpx.WSGITransport:
    app = create_app(node, caller)

    def answer(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # httpx gives the path as text, where WSGI asks for its bytes as Latin-1.
        environ["PATH_INFO"] = environ["PATH_INFO"].encode().decode("latin-1")
        return app(environ, start_response)

    return httpx.WSGITransport(answer)


def _user() -> str:
    try:
        return f"{getpass.getuser()} (local)"
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown (local)"
