import os
import socket
import sys
import threading
import time
import webbrowser
from contextlib import closing, suppress
from urllib.parse import urlencode, urlsplit

import click

from skillramp.agent.credentials import (
    Credentials,
    is_same_address,
    login_file,
    save_logins,
    saved_logins,
)
from skillramp.agent.http import Api, Unreachable, WrongToken
from skillramp.cli.output import say, warn
from skillramp.core.errors import NotFound, Refused, SkillrampError
from skillramp.core.protocol.coding_agents import CheckIn, CheckInResult
from skillramp.core.protocol.logins import LoginOutcome, LoginPoll, LoginRequest, LoginStarted

_MAX_FAILED_POLLS = 30  # in a row, so that a node which restarts does not end the login


@click.command("login")
@click.argument("url")
@click.option(
    "--browser/--paste",
    default=None,
    help="Approve in a browser, on this machine or another, or give a token that you have.",
)
def command(url: str, browser: bool | None) -> None:
    """Log in to a catalog, and make it the one that commands use.

    In a terminal you approve the login in a browser, if the catalog has `sign_in`. Otherwise a
    token is read from stdin or a prompt.

    Only you can read the saved token, and it is sent to that address alone. Logins to other
    catalogs stay. SKILLRAMP_URL and SKILLRAMP_TOKEN override them.
    """
    with closing(Api(url, None)) as api:
        address = urlsplit(api.url)
        if address.scheme == "http" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
            warn("warning: this address is not https, so the token travels unencrypted.")
        wants_browser = sys.stdin.isatty() if browser is None else browser
        started = _start(api, may_paste=not browser) if wants_browser else None
        token = _wait_for_approval(api, started) if started else _pasted_token(url)
    try:
        others = [each for each in saved_logins() if not is_same_address(each.url, api.url)]
    except SkillrampError:
        others = []
        warn(f"warning: {login_file()} was damaged, so log in to any other catalog again.")
    save_logins([Credentials(api.url, token), *others])
    say(f"Logged in to {api.url}. The token is in {login_file()}.")
    for name in ("SKILLRAMP_URL", "SKILLRAMP_TOKEN"):
        if os.environ.get(name, "").strip():
            warn(f"warning: {name} is set, and overrides this login.")


def _pasted_token(url: str) -> str:
    if sys.stdin.isatty():
        token: str = click.prompt("Token", hide_input=True, err=True).strip()
    else:
        token = sys.stdin.buffer.read(4096).decode("utf-8-sig", "replace").strip()
    if not token:
        raise click.UsageError("give the token on stdin, or use --browser")
    try:
        with closing(Api(url, token)) as api:
            standing = api.call("POST", "check-in", send=CheckIn([]), expect=CheckInResult)
    except WrongToken:
        raise Refused("the catalog does not accept this token, so nothing was saved") from None
    if not standing.may_report:
        warn("warning: this token's role is not `agent`, so your use of skills is not reported.")
    if warning := api.expiry_warning():
        warn(f"warning: {warning}")
    return token


def _start(api: Api, *, may_paste: bool) -> LoginStarted | None:
    """Returns None if the catalog has no identity provider, and a token may be pasted instead."""
    request = LoginRequest(socket.gethostname())
    try:
        return api.call("POST", "logins", send=request, expect=LoginStarted)
    except NotFound as error:
        if may_paste:
            return None
        raise Refused(f"{error}. Ask an operator for a token, and leave out --browser") from None


def _wait_for_approval(api: Api, started: LoginStarted) -> str:
    # The address is our own, so that a server cannot have this machine open any other.
    page = f"{api.url}/device?{urlencode({'code': started.user_code})}"
    say(f"Open this page in a browser, on this machine or any other:\n\n    {page}\n")
    say(f"Approve it if it shows the code {started.user_code}. Waiting...")
    _open_in_browser(page)
    poll, outcome, failures = LoginPoll(started.device_code), LoginOutcome("waiting"), 0
    while outcome.state == "waiting":  # the catalog ends this, when the login expires
        time.sleep(started.interval_s)
        try:
            outcome = api.call("POST", "logins", "poll", send=poll, expect=LoginOutcome)
            failures = 0
        except Unreachable:
            if (failures := failures + 1) == _MAX_FAILED_POLLS:
                raise
    if outcome.state == "denied":
        raise Refused("the login was denied in the browser, so nothing was saved")
    if outcome.token is None:
        raise Refused("the login has expired, so nothing was saved: run it again")
    say(f"Approved. Your token is named {outcome.name}.")
    return outcome.token


def _open_in_browser(page: str) -> None:
    """Opens none without a display, where a text browser would take over the terminal."""

    def open_page() -> None:
        with suppress(webbrowser.Error):
            webbrowser.open(page)

    has_display = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if has_display or sys.platform in ("darwin", "win32"):
        threading.Thread(target=open_page, daemon=True).start()  # some return only when closed
