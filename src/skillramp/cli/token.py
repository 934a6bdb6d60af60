from pathlib import Path
from typing import get_args

import click

from skillramp.cli.connection import open_catalog
from skillramp.cli.duration import Duration
from skillramp.cli.output import format_time, json_option, print_json, print_table, say, warn
from skillramp.core.protocol.admin import (
    NewToken,
    Revoked,
    RevokeQuery,
    TokenRequest,
    TokenRole,
    Tokens,
)


@click.group("token")
def command() -> None:
    """Create, list and revoke tokens."""


@command.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(get_args(TokenRole)),
    required=True,
    help="A reader browses, and an agent also reports calls. An operator controls rollouts. "
    "An auditor reads what an operator reads, except payloads.",
)
@click.option("--team", "teams", multiple=True, help="A team whose L2 skills it sees; repeatable.")
@click.option("--expires", type=Duration(), help="How long it lasts, such as 90d.")
@json_option
@click.pass_obj
def create(
    root: Path,
    name: str,
    role: TokenRole,
    teams: tuple[str, ...],
    expires: float | None,
    as_json: bool,
) -> None:
    """Print a new token. It is not shown again."""
    wanted = TokenRequest(name, role, list(teams), expires)
    made = open_catalog(root, to_change=True).call("POST", "tokens", send=wanted, expect=NewToken)
    if as_json:
        print_json(made)
        return
    for team in made.unknown_teams:
        warn(f"warning: catalog/catalog.yaml has no team named {team!r}")
    say(made.token)


@command.command("list")
@json_option
@click.pass_obj
def list_(root: Path, as_json: bool) -> None:
    """List tokens, without their secrets."""
    tokens = open_catalog(root).call("GET", "tokens", expect=Tokens).tokens
    if as_json:
        print_json(tokens)
        return
    print_table(
        ("name", "role", "teams", "state", "expires", "last used"),
        (
            (
                t.name,
                t.role,
                ", ".join(t.teams),
                t.state,
                format_time(t.expires_at),
                format_time(t.last_used_at),
            )
            for t in tokens
        ),
    )


@command.command()
@click.argument("name")
@click.option("--discard-evidence", is_flag=True, help="Remove its sessions from live rollouts.")
@click.pass_obj
def revoke(root: Path, name: str, discard_evidence: bool) -> None:
    """Revoke a token."""
    done = open_catalog(root, to_change=True).call(
        "DELETE", "tokens", name, send=RevokeQuery(discard_evidence), expect=Revoked
    )
    discarded = f", and discarded {done.discarded_sessions:,} sessions" * discard_evidence
    say(f"Revoked {name}{discarded}.")
