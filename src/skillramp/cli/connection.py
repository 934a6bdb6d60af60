"""Opens the catalog for a command: the server at SKILLRAMP_URL, or else the local database."""

import os
from pathlib import Path

import click

from skillramp.client.http import Api

TIMEOUT_S = 300


def open_catalog(root: Path) -> Api:
    """Returns a connection that is closed when the command ends."""
    if url := os.environ.get("SKILLRAMP_URL", "").strip():
        api = Api(url, os.environ.get("SKILLRAMP_TOKEN"), timeout=TIMEOUT_S)
    else:
        from skillramp.catalog.in_process import transport

        api = Api("http://local", None, transport(root))
    click.get_current_context().call_on_close(api.close)
    return api
