"""This marketplace's own state, behind the same routes as a server's."""

import getpass
import hashlib
import os
from pathlib import Path

import httpx

from skillramp.catalog.app import create_app
from skillramp.catalog.node import Node
from skillramp.releases.source import Source
from skillramp.snapshot.model import Caller
from skillramp.store.database import Store


def transport(root: Path) -> httpx.WSGITransport:
    """Whoever can open the database is its operator, under their login name."""
    node = Node(Store.of(root), Source(root))
    return httpx.WSGITransport(create_app(node, Caller(_user(), "operator")))


def agent_transport(root: Path) -> httpx.WSGITransport:
    """Only an agent's calls are evidence. This one is in every team, as it could make any token."""
    node = Node(Store.of(root), Source(root))
    view = node.watcher.current().view
    teams = {*view.settings.teams, *(each.owner for each in view.skills.values() if each.owner)}
    return httpx.WSGITransport(create_app(node, Caller(_user(), "agent", tuple(sorted(teams)))))


def address(root: Path) -> str:
    """One for each database, since a client keeps its cache by address. It is never looked up."""
    state = os.fsencode(os.environ.get("SKILLRAMP_DB") or root)
    return f"http://local-{hashlib.sha256(state).hexdigest()[:16]}.invalid"


def _user() -> str:
    try:
        return f"{getpass.getuser()} (local)"
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown (local)"
