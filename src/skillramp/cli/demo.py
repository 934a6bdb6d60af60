import signal
import socket
from contextlib import suppress

import click

from skillramp.cli.output import say
from skillramp.demo.run import show

_USUAL_PORT = 8700


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8700, or a free one.")
@click.option("--exit", "leave", is_flag=True, help="Stop at the end, and do not stay to browse.")
def command(port: int | None, leave: bool) -> None:
    """Show the whole loop in a temporary marketplace: review, rollback and promotion."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        show(_a_port() if port is None else port, say, stay=not leave)


def _a_port() -> int:
    try:
        with socket.create_server(("127.0.0.1", _USUAL_PORT)):
            return _USUAL_PORT
    except OSError:
        return 0
