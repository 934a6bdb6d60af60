"""Asks the catalog, before each prompt and within a time limit, whether anything has changed.

This writes one request to a socket and reads only its status. `http.client` would make a prompt's
hook about 40% slower, since it imports `email` and `ssl`. `check_in` does everything else.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from skillramp.agent.credentials import Credentials
from skillramp.core import limits
from skillramp.core.protocol.version import HEADER, PROTOCOL

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")


class TimeBudget:
    """A total time for several requests.

    A socket's timeout is not enough: it covers neither a name lookup nor a response that trickles.
    """

    def __init__(self, seconds: float = limits.HOOK_WAIT_S) -> None:
        self.left = seconds

    def run(self, work: Callable[[], T]) -> T:
        """Returns what `work` returns, or raises `TimeoutError` and leaves it behind."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        if self.left > 0:
            started, thread = time.monotonic(), threading.Thread(target=attempt, daemon=True)
            thread.start()
            thread.join(self.left)
            self.left -= time.monotonic() - started
        if results:
            return results[0]
        raise errors[0] if errors else TimeoutError("the catalog did not answer in time")


def has_news(credentials: Credentials, check_in: dict[str, Any]) -> bool:
    """Returns whether the catalog has another answer than last time, or asks for an upgrade."""
    import socket

    url, body = urlsplit(credentials.url), json.dumps(check_in)
    lines = [
        f"POST {url.path.rstrip('/')}/api/v1/check-in HTTP/1.1",
        f"Host: {url.netloc}",
        *([f"Authorization: Bearer {credentials.token}"] if credentials.token else []),
        f"{HEADER}: {PROTOCOL}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "Connection: close",
    ]
    if not all(line.isascii() and line.isprintable() for line in lines):
        return True
    is_secure = url.scheme == "https"
    try:
        connection = socket.create_connection(
            (url.hostname, url.port or (443 if is_secure else 80))
        )
    except OSError:
        return False
    try:
        if is_secure:
            connection = _tls_context().wrap_socket(connection, server_hostname=url.hostname)
        connection.sendall("\r\n".join([*lines, "", body]).encode())
        with connection.makefile("rb") as response:
            return response.readline(100).split()[1:2] in ([b"200"], [b"426"])
    except OSError:
        return True  # httpx has its own certificate authorities, and may get through
    finally:
        connection.close()


def _tls_context() -> "ssl.SSLContext":
    import ssl

    # Parsing the system's file of all authorities takes as long as starting Python. A folder of
    # them, where the system has one, is read only for the one that is needed.
    folder = None if os.environ.get("SSL_CERT_FILE") else ssl.get_default_verify_paths().capath
    is_indexed = folder and any(Path(folder).glob("*.0"))
    return ssl.create_default_context(capath=folder if is_indexed else None)
