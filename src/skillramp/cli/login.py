import os
import sys
from contextlib import closing
from urllib.parse import urlsplit

import click

from skillramp.agent.credentials import (
    Credentials,
    is_same_address,
    login_file,
    save_logins,
    saved_logins,
)
from skillramp.agent.http import Api, WrongToken
from skillramp.cli.output import say, warn
from skillramp.core.errors import Refused, SkillrampError
from skillramp.core.protocol.coding_agents import CheckIn, CheckInResult


@click.command("login")
@click.argument("url")
def command(url: str) -> None:
    """Save a catalog's address and a token, which is read from stdin or a prompt.

    Only you can read the file, and the token is sent to that address alone. SKILLRAMP_URL and
    SKILLRAMP_TOKEN override it.
    """
    if sys.stdin.isatty():
        token = click.prompt("Token", hide_input=True, err=True).strip()
    else:
        token = sys.stdin.buffer.read(4096).decode("utf-8-sig", "replace").strip()
    if not token:
        raise click.UsageError("give the token on stdin")
    try:
        with closing(Api(url, token)) as api:
            standing = api.call("POST", "check-in", send=CheckIn([]), expect=CheckInResult)
    except WrongToken:
        raise Refused("the catalog does not accept this token, so nothing was saved") from None
    if not standing.may_report:
        warn("warning: this token's role is not `agent`, so your use of skills is not reported.")
    try:
        others = [each for each in saved_logins() if not is_same_address(each.url, api.url)]
    except SkillrampError:
        others = []
        warn(f"warning: {login_file()} was damaged, so log in to any other catalog again.")
    save_logins([Credentials(api.url, token), *others])
    say(f"Logged in to {api.url}. The token is in {login_file()}.")
    address = urlsplit(api.url)
    if address.scheme == "http" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
        warn("warning: this address is not https, so the token travels unencrypted.")
    for name in ("SKILLRAMP_URL", "SKILLRAMP_TOKEN"):
        if os.environ.get(name, "").strip():
            warn(f"warning: {name} is set, and overrides this login.")
