from pathlib import Path

import click

from skillramp.catalog.server import Options, serve
from skillramp.catalog.sync.branch import Branch
from skillramp.cli.duration import Duration
from skillramp.core import limits


@click.command("serve", context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8700, help="0 picks a free port.")
@click.option(
    "--interval", type=click.FloatRange(0.01, 86400), default=5.0, help="Seconds between syncs."
)
@click.option("--repo", metavar="URL", help="Fetch this repository, with Git's own credentials.")
@click.option("--branch", help="Publish this branch, and not the one that is checked out.")
@click.option(
    "--rate-limit",
    type=click.IntRange(1),
    default=limits.DEFAULT_REQUESTS_A_MINUTE,
    help="Requests a minute for each token, and for each address without one.",
)
@click.option("--keep-records", type=Duration(), default="30d", help="How long records are kept.")
@click.option("--behind-proxy", is_flag=True, help="Trust one proxy's X-Forwarded-* headers.")
@click.pass_obj
def command(
    root: Path,
    host: str,
    port: int,
    interval: float,
    repo: str | None,
    branch: str | None,
    rate_limit: int,
    keep_records: float,
    behind_proxy: bool,
) -> None:
    """Run the site, the API, sync and the rollout controller."""
    url = str(root / repo) if repo and ":" not in repo else repo
    source = Branch(root, branch, url)
    serve(Options(source, host, port, interval, rate_limit, keep_records, behind_proxy))
