"""The HTTP client for a catalog's API. Both the SDK and the commands use it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused, SkillrampError
from skillramp.core.network import http_client
from skillramp.core.protocol.errors import Error
from skillramp.core.protocol.tokens import (
    EXPIRES_HEADER,
    REFUSED_HEADER,
    expiry_warning,
    why_refused,
)
from skillramp.core.protocol.version import HEADER, PROTOCOL, why_incompatible

T = TypeVar("T")

_JSON = "application/json"
_AGENT_TIMEOUT = httpx.Timeout(10, connect=3)
_ERRORS = {403: Refused, 404: NotFound, 409: Refused}


class Unreachable(SkillrampError):
    """The catalog is down, busy or starting. Asking again later may work."""


class TimedOut(Unreachable):
    """The catalog did not answer in time, so the next request would probably wait as long."""


class Busy(Unreachable):
    """The catalog, or a proxy, did nothing with the request, and asks the caller to wait."""

    def __init__(self, message: str, wait_s: float) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Incompatible(Unreachable):
    """The client or the server must be upgraded. Until then it is an outage, so nothing is lost."""


class WrongToken(SkillrampError):
    """The catalog needs a token, and got none that works. A proxy's 401 is `Unreachable`."""


class TokenRefused(WrongToken):
    """The catalog itself refused this very token, so what the token gave should be given up."""

    def __init__(self, message: str, why: str = "unknown") -> None:
        super().__init__(message)
        self.why = why  # revoked, expired, unknown or suspended


class Api:
    """A connection to one catalog with one token. Every failure is a `SkillrampError`."""

    def __init__(
        self,
        url: str,
        token: str | None,
        transport: httpx.BaseTransport | None = None,
        timeout: float | httpx.Timeout = _AGENT_TIMEOUT,
    ) -> None:
        try:
            base = httpx.URL(url.strip().rstrip("/") + "/api/v1/")
        except httpx.InvalidURL as error:
            raise SkillrampError(f"the catalog's address is not a URL: {error}") from None
        if base.scheme not in ("http", "https") or not base.host:
            raise SkillrampError("the catalog's address must start with http:// or https://")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise WrongToken("the token has characters that no token has: check SKILLRAMP_TOKEN")
        self.url = str(base.copy_with(userinfo=b"")).removesuffix("/api/v1/")
        self._token = token
        self._token_expires_at: int | None = None
        self.identity = f"{self.url}\n{token}"
        self._settings: dict[str, Any] = {
            "base_url": base,
            "headers": {HEADER: str(PROTOCOL)}
            | ({"Authorization": f"Bearer {token}"} if token else {}),
            "transport": transport,
            "timeout": timeout,
        }
        self._pid, self._http = os.getpid(), http_client(self.url, **self._settings)

    def call(
        self,
        method: str,
        *path: str,
        send: msgspec.Struct | bytes | None = None,
        expect: type[T],
        wait_s: float | None = None,
    ) -> T:
        """Calls a route with the types of `core.protocol`."""
        return self.decode(self.request(method, *path, send=send, wait_s=wait_s), expect)

    def decode(self, response: httpx.Response, expect: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=expect, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            detail = "" if response.is_success else f" (HTTP {response.status_code})"
            raise self.not_a_catalog(detail) from None

    def request(
        self,
        method: str,
        *path: str,
        send: msgspec.Struct | bytes | None = None,
        etag: str = "",
        wait_s: float | None = None,
    ) -> httpx.Response:
        """Returns a successful or "not modified" response, and raises for any other.

        `send` is the body of a POST, and otherwise the query. Bytes are JSON that is encoded.
        """
        try:
            encoded = send if isinstance(send, bytes) else encode(send or {})
        except UnicodeEncodeError as error:
            raise InvalidRequest(f"{error.object[:100]!r} is not valid Unicode") from None
        headers = {"If-None-Match": etag} if etag else {}
        try:
            response = self._connection().request(
                method,
                _route(path),
                content=encoded if method == "POST" else None,
                params=None if method == "POST" else msgspec.json.decode(encoded),
                headers={"Content-Type": _JSON} if method == "POST" else headers,
                timeout=wait_s or httpx.USE_CLIENT_DEFAULT,
            )
        except httpx.HTTPError as error:
            cause = f"the catalog did not answer ({str(error) or type(error).__name__})"
            kind = TimedOut if isinstance(error, httpx.TimeoutException) else Unreachable
            raise kind(f"cannot reach {self.url}: {cause}") from None
        status = response.status_code
        if re.fullmatch("[0-9]{1,12}", expiry := response.headers.get(EXPIRES_HEADER, "")):
            self._token_expires_at = int(expiry)
        if response.is_success or status == 304:
            self._check_protocol(response)
            return response
        if status == 429:
            raise self._busy(response)
        message = self.decode(response, Error).error
        if status == 401:
            raise self._unauthorized(response, message)
        if status >= 500 or status == 408:
            raise Unreachable(message)
        self._check_protocol(response)
        raise _ERRORS.get(status, InvalidRequest)(message)

    @contextmanager
    def stream(self, *path: str, **query: str) -> Iterator[httpx.Response]:
        """Starts a download. The caller checks the status, and handles httpx's errors."""
        with self._connection().stream("GET", _route(path), params=query) as response:
            self._check_protocol(response)
            yield response

    def expiry_warning(self) -> str | None:
        """Returns a sentence if the catalog has said that the token expires within a week."""
        return expiry_warning(self.url, self._token_expires_at, time.time())

    def not_a_catalog(self, detail: str = "") -> Unreachable:
        """Returns the error for a response that a proxy or another program must have written."""
        return Unreachable(f"{self.url} does not answer as a skillramp catalog does{detail}")

    def close(self) -> None:
        self._http.close()

    def _busy(self, response: httpx.Response) -> Busy:
        try:
            message = self.decode(response, Error).error
        except Unreachable:
            message = f"{self.url} gets too many requests (HTTP 429)"
        asked = response.headers.get("Retry-After", "")
        seconds = int(asked) if re.fullmatch("[0-9]{1,12}", asked) else 1
        return Busy(message, min(max(seconds, 1), limits.RETRY_AFTER_S))

    def _unauthorized(self, response: httpx.Response, message: str) -> SkillrampError:
        log_in = f"run `skillramp login {self.url}`"
        if why := why_refused(response.headers.get(REFUSED_HEADER), self._token):
            cause = f"{self.url} refused the token (401): {message}"
            return TokenRefused(f"{cause}: check SKILLRAMP_TOKEN, or {log_in}", why)
        if HEADER not in response.headers:
            return self.not_a_catalog(f" (HTTP 401: {message:.200})")
        if self._token:
            return Unreachable(f"the token did not reach {self.url}: a proxy may have replaced it")
        return WrongToken(f"{self.url} needs a token for this: {log_in}, or set SKILLRAMP_TOKEN")

    def _check_protocol(self, response: httpx.Response) -> None:
        """Checks only JSON. An archive has its digest, and a page is from some other program."""
        if response.status_code == httpx.codes.UPGRADE_REQUIRED:
            response.read()
            raise Incompatible(f"{self.url}: {self.decode(response, Error).error}")
        is_json = response.headers.get("Content-Type", "").startswith(_JSON)
        server = response.headers.get(HEADER)
        if is_json and (why := why_incompatible(client=str(PROTOCOL), server=server)):
            raise Incompatible(f"{self.url}: {why}")

    def _connection(self) -> httpx.Client:
        if self._pid != os.getpid():  # A forked process must not use its parent's sockets.
            self._pid, self._http = os.getpid(), http_client(self.url, **self._settings)
        if self._http.is_closed:
            raise Unreachable("the client is closed")
        return self._http


def _base_value(value: object) -> object:
    """Converts a caller's own subclass of text or of a number, which msgspec refuses."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"JSON cannot hold {value!r:.60}")


encode = msgspec.json.Encoder(enc_hook=_base_value).encode


def _route(path: tuple[str, ...]) -> str:
    return "/".join(quote(part, safe="", errors="replace") for part in path)
