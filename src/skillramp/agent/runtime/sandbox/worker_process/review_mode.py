"""During review, a process measures its coverage, may not fork, and gets only recorded replies.

The sandbox has no network anyway. This gives the same verdict on a machine without one.
"""

import errno
import json
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote_plus
from weakref import WeakSet

import coverage

from skillramp.agent.runtime.sandbox.worker_process import paired_sockets

_replies: list[Mapping[str, Any]] = []  # those of the case that is running

_LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_bound: WeakSet[socket.socket] = WeakSet()
_resolve = socket.getaddrinfo


class ReviewMode:
    """Takes this process offline, and measures the Python files below the working directory."""

    def __init__(self, data_file: str) -> None:
        paired_sockets.use_if_needed()
        sys.addaudithook(_refuse_the_network)
        socket.getaddrinfo = _resolve_to_fake_server
        sys.addaudithook(_refuse_forks)
        self.coverage = coverage.Coverage(
            data_file, data_suffix=True, branch=True, config_file=False, source=["."]
        )
        self.coverage.set_option("run:relative_files", True)
        self.coverage.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
        self.coverage.start()

    def before_call(self, request: dict[str, Any]) -> None:
        _replies[:] = request.get("recorded", ())


def _refuse_forks(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that refuses a bare fork, after which both processes would run the tests."""
    if event in ("os.fork", "os.forkpty"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if not caller.startswith("multiprocessing."):
            raise RuntimeError("it forks, which review refuses; use subprocess or multiprocessing")


def _refuse_the_network(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that refuses connections, except to a server that the test started."""
    if event == "socket.bind" and isinstance(args[0], socket.socket):
        _bound.add(args[0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and args[0] not in _LOOPBACK:
        raise socket.gaierror(socket.EAI_NONAME, f"review has no network, to find {args[0]}")
    elif event in ("socket.connect", "socket.sendto") and args[0].family in _INTERNET:
        host, port = args[1][:2]
        ours = (each for each in _bound if each.family in _INTERNET and each.fileno() >= 0)
        if host not in _LOOPBACK or port not in (each.getsockname()[1] for each in ours):
            raise OSError(errno.ENETUNREACH, f"review has no network, to reach {host}")


def _resolve_to_fake_server(host: Any, port: Any, *args: Any, **options: Any) -> Any:
    if not _replies:
        return _resolve(host, port, *args, **options)
    return _resolve(*_fake_server(), socket.AF_INET, socket.SOCK_STREAM)


@cache
def _fake_server() -> tuple[str, int]:
    """Starts a loopback server, so that any HTTP library works. It serves https unencrypted."""
    import ssl
    from http.server import BaseHTTPRequestHandler
    from socketserver import TCPServer

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := _reply_for(self.headers.get("Host", "") + self.path):
                is_text = isinstance(reply["body"], str)
                body = (reply["body"] if is_text else json.dumps(reply["body"])).encode()
                kind = "text/plain" if is_text else "application/json"
                self.send_response_only(reply["status"])
                self.send_header("Content-Type", f"{kind}; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                with suppress(OSError):
                    self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = answer

    server = TCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ssl.SSLContext.wrap_socket = lambda self, sock, *args, **options: sock  # type: ignore
    return "127.0.0.1", server.server_address[1]


def _reply_for(address: str) -> Mapping[str, Any] | None:
    for reply in _replies:
        wanted = reply["url"].removeprefix("https://").removeprefix("http://")
        if unquote_plus(wanted) in unquote_plus(address):
            return reply
    return None
