"""HTTP transports that call the app directly, so that commands work without a running server."""

import getpass
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx

from skillramp.catalog.app import create_app
from skillramp.catalog.node import Node
from skillramp.catalog.store.database import Store
from skillramp.catalog.sync.branch import Branch
from skillramp.core.snapshot import Caller


def transport(root: Path) -> httpx.WSGITransport:
    """Returns an operator's transport, since anyone who can open the database is an operator."""
    return _transport(Node(Store.of(root), Branch(root)), Caller(_user(), "operator"))


def visitor_transport(root: Path) -> httpx.WSGITransport:
    return _transport(Node(Store.of(root), Branch(root)), Caller())


def agent_transport(root: Path) -> httpx.WSGITransport:
    """Returns the transport of an agent in every team. Only an agent's calls count as evidence."""
    node = Node(Store.of(root), Branch(root))
    return _transport(node, Caller(_user(), "agent", node.watcher.current().view.teams))


def address(root: Path) -> str:
    """Returns a placeholder URL unique to the database, because clients key their cache by URL."""
    state = os.fsencode(os.environ.get("SKILLRAMP_DB") or root)
    return f"http://local-{hashlib.sha256(state).hexdigest()[:16]}.invalid"


def _transport(node: Node, caller: Caller) -> httpx.WSGITransport:
    app = create_app(node, caller)

    def wsgi_app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # httpx gives the path as text, where WSGI asks for its bytes as Latin-1.
        environ["PATH_INFO"] = environ["PATH_INFO"].encode().decode("latin-1")
        return app(environ, start_response)

    return httpx.WSGITransport(wsgi_app)


def _user() -> str:
    try:
        return f"{getpass.getuser()} (local)"
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown (local)"
