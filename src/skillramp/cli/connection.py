"""Opens the catalog for a command: the chosen server, or else the local database."""

import os
from pathlib import Path

import click

from skillramp.agent.credentials import Credentials, find_credentials, login_file
from skillramp.agent.http import Api
from skillramp.cli.output import warn
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.layout import SKILLS

_OWN_DATABASE = ".skillramp/catalog.db"


def chosen_server(root: Path) -> Credentials | None:
    """Returns None if the command is to use a local database.

    A marketplace's own database wins over a saved login, so that trying things out never reaches
    production. Where either could be meant, a note says which it is.
    """
    if os.environ.get("SKILLRAMP_URL", "").strip():
        return find_credentials()
    if os.environ.get("SKILLRAMP_DB", "").strip() or not login_file().exists():
        return None
    if (root / _OWN_DATABASE).exists():
        from skillramp.core.distribution import is_slim

        if not is_slim():  # the slim client cannot open a database
            warn(
                "note: using this folder's database. To use your login instead, set SKILLRAMP_URL."
            )
            return None
    if (login := find_credentials()) and (root / SKILLS).is_dir():
        warn(f"note: using {login.url}, until you run `skillramp logout`.")
    return login


def open_catalog(root: Path, *, to_change: bool = False, login: Credentials | None = None) -> Api:
    """Returns a connection that is closed when the command ends. `login` overrides the choice.

    With `to_change`, a request that changes nothing goes first. A server that does not check the
    protocol would otherwise carry out a command that is then reported as having failed.
    """
    if credentials := login or chosen_server(root):
        api = Api(*credentials, timeout=limits.COMMAND_WAIT_S)
    else:
        from skillramp.catalog.in_process import transport

        api = Api("http://local", None, transport(root))
    click.get_current_context().call_on_close(lambda: _close(api))
    if credentials and to_change:
        api.request("GET", "openapi.json")
    return api


def _close(api: Api) -> None:
    api.close()
    if warning := api.expiry_warning():
        warn(f"warning: {warning}")


def visit_catalog(root: Path) -> Api | None:
    """Returns a connection with no token, or None if there is neither a server nor a database."""
    if credentials := chosen_server(root):
        api = Api(credentials.url, None, timeout=limits.COMMAND_WAIT_S)
    elif os.environ.get("SKILLRAMP_DB", "").strip() or (root / _OWN_DATABASE).exists():
        from skillramp.catalog.in_process import visitor_transport

        api = Api("http://local", None, visitor_transport(root))
    else:
        return None
    click.get_current_context().call_on_close(api.close)
    return api


def require_catalog(root: Path) -> None:
    """Raises if no catalog is configured, so that a command does not create an empty one."""
    named = find_credentials() or os.environ.get("SKILLRAMP_DB", "").strip()
    if not named and not (root / ".skillramp").is_dir():
        raise SkillrampError(
            "there is no catalog: run `skillramp login URL`, set SKILLRAMP_URL, "
            "or run `skillramp sync` in a marketplace"
        )
