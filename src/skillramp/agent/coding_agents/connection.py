"""A hook's connection to the catalog, which gives up in time.

Importing httpx takes several times as long as starting Python, and `http.client` would make a
prompt's hook about 40% slower. So the usual request is written to a socket, directly or through an
HTTP proxy. Any other route, and the meaning of any answer but a success, is left to `Api`.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

from skillramp.agent.credentials import Credentials
from skillramp.core import limits
from skillramp.core.protocol.version import HEADER, PROTOCOL, why_incompatible

if TYPE_CHECKING:
    import socket
    import ssl

    from skillramp.agent.http import Api

T = TypeVar("T")

_DIRECT = "direct"
_MAX_REPLY_BYTES = 8 << 20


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


class Failure(NamedTuple):
    text: str
    is_outage: bool = True  # it may pass with nobody here doing anything
    needs_token: bool = False
    refused: str = ""  # why the catalog itself refused this token, such as "revoked"


class _Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Connection:
    """After one request has failed, it makes no other."""

    def __init__(self, credentials: Credentials, budget: TimeBudget) -> None:
        self.credentials, self.budget = credentials, budget
        self.failure: Failure | None = None
        self._route = ""
        # The socket's timeout is a little longer, so that the budget ends a request that hangs.
        self._timeout = max(limits.HOOK_WAIT_S, budget.left) + 0.1

    @cached_property
    def api(self) -> "Api":
        from skillramp.agent.http import Api

        return Api(*self.credentials, timeout=self._timeout)

    @property
    def token_hash(self) -> str:
        return _short_hash(self.credentials.token)

    def choose_route(self, known: dict[str, str]) -> None:
        """Finds the way to the catalog. That is slow, so `known` keeps it for the next hook."""
        proxies = sorted(each for each in os.environ.items() if each[0].lower().endswith("_proxy"))
        setting = _short_hash([self.credentials.url, proxies])
        if setting not in known:
            known.clear()
            known[setting] = _find_route(self.credentials.url, proxies)
        self._route = known[setting]

    def post(self, route: str, body: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the catalog's JSON, {} for status 204, or None if it failed."""
        encoded = json.dumps(body).encode()
        reply = self.attempt(lambda: self._exchange(route, encoded)) if self._route else None
        if reply and (answer := _accepted(reply)) is not None:
            return answer
        if self.failure:
            return None
        import httpx

        from skillramp.agent.http import Api

        def ask() -> dict[str, Any]:
            if reply:
                got = httpx.Response(reply.status, headers=reply.headers, content=reply.body)
                api = Api(*self.credentials, httpx.MockTransport(lambda _: got))
            else:
                api = self.api
            response = api.request("POST", route, send=encoded)
            return {} if response.status_code == 204 else api.decode(response, dict[str, Any])

        return self.attempt(ask)

    def attempt(self, work: Callable[[], T], budget: TimeBudget | None = None) -> T | None:
        """Returns what `work` returns, or None if the catalog failed."""
        if self.failure is None:
            try:
                return (budget or self.budget).run(work)
            except OSError as error:
                self.failure = Failure(str(error))
            except Exception as error:
                self.failure = _as_failure(error)
        return None

    def _exchange(self, route: str, body: bytes) -> _Reply | None:
        """Returns None if httpx may do better, as it also knows the authorities of macOS."""
        import socket

        url, token = urlsplit(self.credentials.url), self.credentials.token
        proxy = None if self._route == _DIRECT else _proxy_address(os.environ[self._route])
        target, is_secure = f"{url.path.rstrip('/')}/api/v1/{route}", url.scheme == "https"
        headers = {"Host": url.netloc, HEADER: str(PROTOCOL), "Connection": "close"}
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        if proxy and not is_secure:
            target, headers = f"http://{url.netloc}{target}", headers | _proxy_login(proxy)
        if not all(each.isascii() and each.isprintable() for each in (target, *headers.values())):
            return None
        first = proxy or url
        try:
            connection = socket.create_connection((first.hostname, _port(first)), self._timeout)
        except OSError as error:
            raise OSError(f"cannot reach {self.credentials.url} ({error})") from None
        try:
            if proxy and is_secure:
                host = url.netloc if url.port else f"{url.netloc}:443"
                _send(connection, f"CONNECT {host}", {"Host": host} | _proxy_login(proxy))
                with connection.makefile("rb") as stream:
                    if _read_head(stream)[0] != 200:
                        return None
            if is_secure:
                connection = _tls_context().wrap_socket(connection, server_hostname=url.hostname)
            _send(connection, f"POST {target}", headers, body)
            with connection.makefile("rb") as stream:
                return _read_reply(stream)
        except (OSError, ValueError):
            return None
        finally:
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "api" in vars(self):
            self.api.close()


def _short_hash(secret: object) -> str:
    return hashlib.sha256(ascii(secret).encode()).hexdigest()[:16]


def _accepted(reply: _Reply) -> dict[str, Any] | None:
    server = reply.headers.get(HEADER.lower())
    if reply.status not in (200, 204) or why_incompatible(client=str(PROTOCOL), server=server):
        return None
    try:
        answer = json.loads(reply.body) if reply.status == 200 else {}
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None


def _as_failure(error: Exception) -> Failure:
    """Raises what is no failure of the catalog's, but a bug."""
    from skillramp.agent.http import Incompatible, TokenRefused, Unreachable, WrongToken
    from skillramp.core.errors import SkillrampError

    if not isinstance(error, SkillrampError):
        raise error
    is_outage = isinstance(error, Unreachable) and not isinstance(error, Incompatible)
    refused = error.why if isinstance(error, TokenRefused) else ""
    return Failure(str(error), is_outage, isinstance(error, WrongToken), refused)


def _find_route(address: str, variables: list[tuple[str, str]]) -> str:
    """Returns `_DIRECT`, the name of the variable that holds the proxy, or "" for httpx."""
    from skillramp.core.network import proxy_for

    try:
        url = urlsplit(address)
        if url.username or url.scheme not in ("http", "https") or not (url.hostname and _port(url)):
            return ""
        if not (proxy := proxy_for(address)):
            return _DIRECT
        if not (proxy.startswith("http://") and _port(urlsplit(proxy))):
            return ""
    except ValueError:
        return ""
    return next((name for name, value in variables if proxy in (value, f"http://{value}")), "")


def _proxy_address(text: str) -> SplitResult:
    return urlsplit(text if "://" in text else f"http://{text}")


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    from binascii import b2a_base64

    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
    return {"Proxy-Authorization": f"Basic {b2a_base64(login, newline=False).decode()}"}


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _send(to: "socket.socket", request: str, headers: dict[str, str], body: bytes = b"") -> None:
    lines = [f"{request} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    to.sendall("\r\n".join([*lines, "", ""]).encode() + body)


def _read_head(stream: BinaryIO) -> tuple[int, dict[str, str]]:
    status, headers = int(stream.readline(1000).partition(b" ")[2][:3]), {}
    while line := stream.readline(65536).decode("ascii", errors="replace").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip().replace("\ufffd", "?")
    return status, headers


def _read_reply(stream: BinaryIO) -> _Reply:
    (status, headers), body = _read_head(stream), b""
    if headers.pop("transfer-encoding", "").lower() == "chunked":
        while size := int(stream.readline(100).partition(b";")[0], 16):
            body += stream.read(min(size, _MAX_REPLY_BYTES - len(body)))
            stream.readline(2)
    elif status != 204:
        length = int(headers.get("content-length", _MAX_REPLY_BYTES))
        body = stream.read(min(length, _MAX_REPLY_BYTES))
    if status < 200 or "content-encoding" in headers:
        raise ValueError("this reply needs a whole HTTP client")
    return _Reply(status, headers, body)


def _tls_context() -> "ssl.SSLContext":
    import ssl

    # Parsing the system's file of all authorities takes as long as starting Python. A folder of
    # them, where the system has one, is read only for the one that is needed.
    folder = None if os.environ.get("SSL_CERT_FILE") else ssl.get_default_verify_paths().capath
    is_indexed = folder and any(Path(folder).glob("*.0"))
    return ssl.create_default_context(capath=folder if is_indexed else None)
