import click

from skillramp.agent.credentials import login_file
from skillramp.cli.output import say


@click.command("logout")
def command() -> None:
    """Forget the address and token that `login` saved. The token itself stays valid."""
    was_logged_in = login_file().exists()
    login_file().unlink(missing_ok=True)
    say("Logged out." if was_logged_in else "You were not logged in.")
