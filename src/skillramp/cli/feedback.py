from pathlib import Path

import click

from skillramp.agent.coding_agents import feedback
from skillramp.cli.output import say, warn
from skillramp.core.errors import Refused


@click.command("feedback")
@click.argument("name")
@click.argument("verdict", type=click.Choice(["good", "bad"], case_sensitive=False), required=False)
@click.option("--reason", metavar="TEXT", help="For the skill's owner. At most 1,000 characters.")
@click.option("--share", is_flag=True, help="Also send that turn's prompt, after showing it.")
@click.option("--yes", is_flag=True, help="With --share, do not ask.")
@click.option(
    "--withdraw", is_flag=True, help="Delete the prompts that you shared about the skill."
)
@click.option("--id", metavar="ID", help="With --withdraw, delete only this one.")
@click.pass_obj
def command(
    root: Path,
    name: str,
    verdict: str | None,
    reason: str | None,
    share: bool,
    yes: bool,
    withdraw: bool,
    id: str | None,
) -> None:
    """Give a thumbs-up or a thumbs-down to the version of a skill that was last used here."""
    if withdraw:
        if verdict or reason or share:
            raise click.UsageError("--withdraw takes only the skill's name, and --id")
        say(f"Deleted from the catalog: {', '.join(feedback.withdraw(root, name, id))}")
        say("An eval that the skill's owner has already made of one stays in the marketplace.")
        return
    if verdict is None or id is not None:
        raise click.UsageError("say good or bad, or use --withdraw, which --id belongs to")
    if share and (verdict == "good" or not (reason or "").strip()):
        raise click.UsageError("--share needs `bad` and a --reason, which becomes the eval's test")
    given = feedback.give_feedback(root, name, verdict == "good", reason)
    event = given.event
    about = f"thumbs-{'up' if event.good else 'down'} for {event.skill} {event.version}"
    if given.delayed_by:
        warn(f"warning: {given.delayed_by}. Your {about} will be sent with a later session.")
    else:
        say(f"Sent a {about}.")
    if share:
        _share(given, asks=not yes)


def _share(given: feedback.GivenFeedback, *, asks: bool) -> None:
    (failure, hidden), name = feedback.failure_to_share(given), given.event.skill
    say(
        f"\nThis is the prompt of that turn{', without what looks like a secret' * bool(hidden)}:\n"
    )
    say("\n".join(f"  | {line}" for line in failure.prompt.split("\n")))
    say(f"\nThe owners of {name}, operators and auditors can read it. If the owners make an eval")
    say("of it, so can everyone who reads the marketplace's repository.")
    try:
        if asks and not click.confirm("Share it?"):
            say("The prompt was not shared.")
            return
    except click.Abort:
        say()
        raise Refused("the prompt was not shared, since nobody answered") from None
    id = feedback.share(given, failure)
    say(f"Shared. To take it back: skillramp feedback {name} --withdraw --id {id}")
