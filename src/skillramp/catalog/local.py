"""This marketplace's own state, behind the same routes as a server's."""

import getpass
from pathlib import Path

import httpx

from skillramp.catalog.app import create_app
from skillramp.catalog.node import Node
from skillramp.releases.source import Source
from skillramp.snapshot.model import Caller
from skillramp.store.database import Store


def transport(root: Path) -> httpx.WSGITransport:
    """Whoever can open the database is its operator, under their login name."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown"
    node = Node(Store.of(root), Source(root))
    return httpx.WSGITransport(create_app(node, Caller(f"{user} (local)", "operator")))
