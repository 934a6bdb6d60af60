"""`skillramp serve`: runs the application under granian, and starts the background jobs."""

import contextlib
import ipaddress
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog
import truststore
from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels
from werkzeug.middleware.proxy_fix import ProxyFix

from skillramp.catalog.app import create_app
from skillramp.catalog.controller.notifications import configured_format
from skillramp.catalog.fair_share import FairShare
from skillramp.catalog.node import Node
from skillramp.catalog.store import lease
from skillramp.catalog.store.database import Store, Unavailable
from skillramp.catalog.sync.branch import Branch, checked_out
from skillramp.core import limits
from skillramp.core.errors import SkillrampError

THREADS = 8 + limits.FAIR_WAITERS  # A request that waits for its turn holds a thread.
STOP_WITHIN_S = 8
_WAKE_S = 0.5

log = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    source: Branch
    host: str
    port: int
    interval_s: float
    rate_limit: int
    keep_events_s: float
    behind_proxy: bool
    clock: Callable[[], float] = time.time


def serve(options: Options) -> None:
    """Checks the webhook's format, the port, the repository and the database, and then serves."""
    configured_format()
    address, port = _free_address(options.host, options.port)
    source = options.source
    if not source.url:
        with source.open() as (repo, _):
            # Checking out another branch later must not publish it.
            source = replace(source, branch=source.branch or checked_out(repo))
    Store.of(source.root).close()
    node_name = f"{socket.gethostname()}:{port}:{secrets.token_hex(2)}"
    _set_up_logging()
    host = f"[{address}]" if ":" in address else address
    log.info("serving", url=f"http://{host}:{port}", node=node_name)
    server = Granian(
        "skillramp",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        blocking_threads=THREADS,
        backpressure=4096,  # it counts open connections, and every agent keeps one
        log_level=LogLevels.error,
        workers_kill_timeout=STOP_WITHIN_S,
    )
    is_exposed = options.behind_proxy or not ipaddress.ip_address(address).is_loopback
    load = partial(_load, replace(options, source=source), node_name, is_exposed)
    _wake_main_thread_every(_WAKE_S)
    try:
        server.serve(target_loader=load, wrap_loader=False)
    finally:
        _wake_main_thread_every(0)
        with contextlib.suppress(Unavailable):
            lease.release(Store.of(source.root), node_name)
        log.info("stopped")


def _load(options: Options, node_name: str, is_exposed: bool) -> Any:
    """Builds the application and starts its jobs, in granian's worker process."""
    _set_up_logging()
    truststore.inject_into_ssl()  # the identity provider may have a company's own certificate
    _wake_main_thread_every(_WAKE_S)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    store = Store.of(options.source.root, options.clock)
    node = Node(
        store, options.source, node_name, options.rate_limit, options.keep_events_s, is_exposed
    )
    app = create_app(node, shares=FairShare())
    node.start(options.interval_s)
    return ProxyFix(app, x_for=1, x_proto=1, x_host=1, x_prefix=1) if options.behind_proxy else app


def _end_with_parent() -> None:
    """Exits when the parent is killed. An orphan would keep the port and run the controller."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _wake_main_thread_every(seconds: float) -> None:
    """Lets Python run its signal handlers although the main thread waits. 0 stops the timer.

    After SIGSTOP and SIGCONT, any thread may receive a SIGTERM. Python runs the handler only in the
    main thread, which would never wake from granian's wait.
    """
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Returns the address to listen on. It refuses a port in use, which granian would share."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])
        with socket.create_server(address[:2], family=family) as probe:
            return str(address[0]), probe.getsockname()[1]
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise SkillrampError(f"cannot listen on {host}, port {port}: {cause}") from None


def _set_up_logging() -> None:
    """Logs plain lines to a terminal, and JSON lines to anything else."""
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    as_json = (structlog.processors.format_exc_info, structlog.processors.JSONRenderer())
    # `logging` drops a line that it cannot write, so a full disk does not end a job.
    lines = logging.Logger("skillramp.catalog")
    lines.addHandler(logging.StreamHandler())
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *((plain,) if sys.stderr.isatty() else as_json),
        ],
        logger_factory=lambda *_: lines,
    )
