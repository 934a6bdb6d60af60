"""Opens the catalog for a command: the chosen server, or else the local database."""

from pathlib import Path

import click

from skillramp.client.credentials import find_credentials
from skillramp.client.http import Api

TIMEOUT_S = 300


def open_catalog(root: Path) -> Api:
    """Returns a connection that is closed when the command ends."""
    if credentials := find_credentials():
        api = Api(*credentials, timeout=TIMEOUT_S)
    else:
        from skillramp.catalog.in_process import transport

        api = Api("http://local", None, transport(root))
    click.get_current_context().call_on_close(api.close)
    return api
