from pathlib import Path

import click

from skillramp.cli.output import json_option, print_json, print_table, say, warn
from skillramp.core import limits
from skillramp.core.errors import Refused
from skillramp.core.routing.router import Router
from skillramp.core.routing.terms import routed_listing
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.worktree import read_worktree


@click.command("route")
@click.argument("text")
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="Skills to show.")
@click.option("--domain", help="Only skills of this domain.")
@click.option("--tag", help="Only skills with this tag.")
@click.option("--embeddings", metavar="MODEL", help="A model's name or folder, or `default`.")
@json_option
@click.pass_obj
def command(
    root: Path,
    text: str,
    k: int,
    domain: str | None,
    tag: str | None,
    embeddings: str | None,
    as_json: bool,
) -> None:
    """Show which skills of the working tree a request reaches, and why."""
    if len(text) > limits.ROUTE_REQUEST_CHARS:
        raise Refused(f"the request is longer than {limits.ROUTE_REQUEST_CHARS:,} characters")
    tree = read_worktree(root)
    for error in tree.broken.values():
        warn(f"left out: {error}")
    listings = [routed_listing(package) for package in tree.packages.values()]
    matches = Router(listings, embeddings=embeddings).search(text, k=k, domain=domain, tag=tag)
    if as_json:
        shown = ("name", "version", "status", "replaced_by")
        print_json(
            [
                {name: getattr(match.listing, name) for name in shown}
                | {"score": round(match.score, 3), "words": match.words}
                for match in matches
            ]
        )
    elif matches:
        rows = (_row(match.listing, match.score, match.words) for match in matches)
        print_table(("skill", "version", "score", "matched", ""), rows)
    else:
        say("No skill fits this request." if listings else f"There are no skills in {root}.")


def _row(listing: Listing, score: float, words: tuple[str, ...]) -> tuple[str, ...]:
    matched = ", ".join(words) or "(the request as a whole)"
    note = f"deprecated: use {listing.replaced_by}" if listing.replaced_by else "deprecated"
    is_deprecated = listing.status == "deprecated"
    return listing.name, listing.version, f"{score:.2f}", matched, note if is_deprecated else ""
