"""Imitates TCP on loopback within one process, for review in a sandbox that allows no socket.

A case's recorded replies and a test's own servers need loopback. Under bubblewrap they have a
private one, but elsewhere the only loopback is the host's. A pair of sockets reaches nothing else.
"""

import errno
import itertools
import os
import socket
import sys
from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

_FAMILIES = (-1, socket.AF_INET, socket.AF_INET6)
_KINDS = (-1, socket.SOCK_STREAM)

_free_ports = itertools.count(40000)
_listening: "WeakValueDictionary[int, _Socket]" = WeakValueDictionary()


def use_if_needed() -> None:
    try:
        socket.create_server(("127.0.0.1", 0)).close()
    except PermissionError:
        socket.socket = _Socket  # type: ignore[misc]


class _Socket(socket.socket):
    """A TCP socket is one end of a pair, and connecting hands the other end to the listener."""

    _other_end: socket.SocketType | None = None
    _address: tuple[str, int] | None = None  # None unless it imitates TCP
    _peer: tuple[str, int] | None = None

    def __init__(
        self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None
    ) -> None:
        if fileno is None and family in _FAMILIES and type in _KINDS:
            ours, self._other_end = socket.socketpair()
            self._address = ("127.0.0.1", next(_free_ports))
            self._waiting: deque[tuple[socket.SocketType, Any]] = deque()
            family, type, proto, fileno = socket.AF_INET, socket.SOCK_STREAM, 0, ours.detach()
        super().__init__(family, type, proto, fileno)

    def bind(self, address: Any) -> None:
        if not self._address:
            return super().bind(address)
        sys.audit("socket.bind", self, address)
        self._address = ("127.0.0.1", address[1] or self._address[1])
        return None

    def listen(self, *backlog: int) -> None:
        if not self._address:
            return super().listen(*backlog)
        _listening[self._address[1]] = self
        return None

    def connect(self, address: Any) -> None:
        if not self._other_end:
            return super().connect(address)
        sys.audit("socket.connect", self, address)
        listener = _listening.get(address[1])
        if not (listener and listener._other_end):
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        listener._waiting.append((self._other_end, self._address))
        self._other_end, self._peer = None, listener._address
        listener._other_end.send(b".")  # so that `select` and `accept` see the connection
        return None

    def connect_ex(self, address: Any) -> int:
        try:
            self.connect(address)
        except OSError as error:
            return error.errno or errno.EAGAIN
        return 0

    def accept(self) -> tuple[socket.socket, Any]:
        if not self._address:
            return super().accept()
        if not self.recv(1):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        end, peer = self._waiting.popleft()
        accepted = _Socket(socket.AF_INET, socket.SOCK_STREAM, 0, end.detach())
        accepted._address, accepted._peer = self._address, peer
        return accepted, peer

    def getsockname(self) -> Any:
        return self._address or super().getsockname()

    def getpeername(self) -> Any:
        return self._peer or super().getpeername()

    def setsockopt(self, *option: Any) -> None:
        with suppress(OSError):  # a pair has none of TCP's options
            super().setsockopt(*option)

    def close(self) -> None:
        super().close()
        if other_end := self._other_end:
            self._other_end = None
            other_end.close()
