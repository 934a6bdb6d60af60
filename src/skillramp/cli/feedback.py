from pathlib import Path

import click

from skillramp.agent.coding_agents.feedback import give_feedback
from skillramp.cli.output import say, warn


@click.command("feedback")
@click.argument("name")
@click.argument("verdict", type=click.Choice(["good", "bad"], case_sensitive=False))
@click.option("--reason", metavar="TEXT", help="For the skill's owner. At most 1,000 characters.")
@click.pass_obj
def command(root: Path, name: str, verdict: str, reason: str | None) -> None:
    """Give a thumbs-up or a thumbs-down to the version of a skill that was last used here."""
    event, error = give_feedback(root, name, verdict == "good", reason)
    about = f"thumbs-{'up' if verdict == 'good' else 'down'} for {event.skill} {event.version}"
    if error is None:
        say(f"Sent a {about}.")
    else:
        warn(f"warning: {error}. Your {about} will be sent with a later session.")
