from pathlib import Path

import click

from skillramp.cli.output import json_option, print_json, print_table, say, warn
from skillramp.package.worktree import read_worktree
from skillramp.routing.router import Router


@click.command("route")
@click.argument("text")
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="How many to show.")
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
    tree = read_worktree(root)
    for error in tree.broken.values():
        warn(f"left out: {error}")
    listings = [package.manifest.listing for package in tree.packages.values()]
    matches = Router(listings, embeddings=embeddings).search(text, k=k, domain=domain, tag=tag)
    rows = [
        {
            "name": match.listing.name,
            "version": match.listing.version,
            "score": round(match.score, 3),
            "words": match.words,
            "status": match.listing.status,
            "replaced_by": match.listing.replaced_by,
        }
        for match in matches
    ]
    if as_json:
        print_json(rows)
    elif not matches:
        say("No skill fits this request.")
    else:
        print_table(
            ("skill", "version", "score", "matched", ""),
            (
                (
                    match.listing.name,
                    match.listing.version,
                    f"{match.score:.2f}",
                    ", ".join(match.words),
                    f"use {match.listing.replaced_by}" if match.listing.replaced_by else "",
                )
                for match in matches
            ),
        )
