from contextlib import closing

import click

from skillramp.agent.client.prefetch import prefetch
from skillramp.agent.client.sources import CatalogSource
from skillramp.agent.credentials import find_credentials
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.errors import Refused, SkillrampError
from skillramp.core.user_folders import cache_root


@click.command("prefetch")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """Fill the cache with the catalog's state, and with skills' archives and dependencies.

    It takes the named skills and those that they call, or else all that the token is offered. A
    host with the same address and token can then start with no catalog and no package index.
    """
    if (credentials := find_credentials()) is None:
        raise SkillrampError("there is no catalog: set SKILLRAMP_URL, or run `skillramp login URL`")
    with closing(CatalogSource(*credentials)) as source:
        releases = list(prefetch(source, names))
    broken = [each for each in releases if each.error]
    for each in broken:
        warn(f"warning: {each.skill} {each.version} cannot run: {each.error}")
    if as_json:
        print_json({"cache": str(cache_root()), "releases": releases})
    else:
        for each in releases:
            if not each.error:
                say(f"{each.skill} {each.version}")
        count = len(releases) - len(broken)
        say(f"Releases in {cache_root()}, for hosts with this address and token: {count}")
    # A bad canary will be rolled back, and must not stop every image from being built meanwhile.
    if stable := [each.skill for each in broken if each.active]:
        raise Refused(f"the stable version of {', '.join(stable)} cannot run")
