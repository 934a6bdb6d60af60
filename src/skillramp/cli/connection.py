"""Opens the catalog for a command: the chosen server, or else the local database."""

import os
from pathlib import Path

import click

from skillramp.client.credentials import Credentials, find_credentials
from skillramp.client.http import Api

TIMEOUT_S = 300


def chosen_server(root: Path) -> Credentials | None:
    """A local database wins over a saved login, so that trying things out never hits production."""
    is_local = (
        os.environ.get("SKILLRAMP_DB", "").strip() or (root / ".skillramp/catalog.db").exists()
    )
    if is_local and not os.environ.get("SKILLRAMP_URL", "").strip():
        return None
    return find_credentials()


def open_catalog(root: Path) -> Api:
    """Returns a connection that is closed when the command ends."""
    if credentials := chosen_server(root):
        api = Api(*credentials, timeout=TIMEOUT_S)
    else:
        from skillramp.catalog.in_process import transport

        api = Api("http://local", None, transport(root))
    click.get_current_context().call_on_close(api.close)
    return api
