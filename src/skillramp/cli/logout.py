import click

from skillramp.agent.credentials import is_same_address, login_file, save_logins, saved_logins
from skillramp.cli.output import say


@click.command("logout")
@click.argument("url", required=False)
def command(url: str | None) -> None:
    """Forget the token that `login` saved for the catalog at URL, or those of all catalogs.

    The tokens themselves stay valid.
    """
    if url is None:
        was_logged_in = login_file().exists()
        save_logins([])
        say("Logged out." if was_logged_in else "You were not logged in.")
        return
    logins = saved_logins()
    others = [each for each in logins if not is_same_address(each.url, url)]
    if others == logins:
        say(f"You were not logged in to {url}.")
        return
    save_logins(others)
    say(f"Logged out of {url}.")
    if others and others[0] != logins[0]:
        say(f"Commands now use {others[0].url}.")
