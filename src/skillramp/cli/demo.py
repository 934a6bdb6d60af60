import signal
import socket
from contextlib import suppress

import click

from skillramp.cli.output import say
from skillramp.demo.run import show

_DEFAULT_PORT = 8700


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8700, or a free one.")
@click.option("--exit", "leave", is_flag=True, help="Exit at the end, without serving the site.")
def command(port: int | None, leave: bool) -> None:
    """Show a review, a rollback and a promotion in a temporary marketplace."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        show(_default_or_free_port() if port is None else port, say, stay=not leave)


def _default_or_free_port() -> int:
    try:
        with socket.create_server(("127.0.0.1", _DEFAULT_PORT)):
            return _DEFAULT_PORT
    except OSError:
        return 0
