"""HTTP to one catalog, with each way that it fails as one message."""

import os
from typing import Any
from urllib.parse import quote

import httpx

from skillramp.errors import NotFound, Refused, SkillrampError


class Unreachable(SkillrampError):
    """The catalog is down, busy or starting. Asking again later may work."""


class WrongToken(SkillrampError):
    pass


class Api:
    def __init__(
        self, url: str, token: str | None, transport: httpx.BaseTransport | None = None
    ) -> None:
        self._transport = transport
        try:
            self._base = httpx.URL(url.strip().rstrip("/") + "/api/v1/")
        except httpx.InvalidURL as error:
            raise SkillrampError(f"the catalog's address is not a URL: {error}") from None
        if self._base.scheme not in ("http", "https") or not self._base.host:
            raise SkillrampError(f"the catalog's address must start with http(s)://, not {url!r}")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise WrongToken("the token has characters that no token has: copy it again")
        self.url = str(self._base.copy_with(userinfo=b"")).removesuffix("/api/v1/")
        self.identity = f"{self.url}\n{token}"
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._connect()

    def _connect(self) -> None:
        self._pid = os.getpid()
        self._http = httpx.Client(
            base_url=self._base, headers=self._headers, transport=self._transport
        )

    def request(self, method: str, *path: str, timeout: float = 10, **more: Any) -> httpx.Response:
        """A 200 or 304. Anything else raises."""
        if self._pid != os.getpid():  # a forked process must not speak on its parent's connections
            self._connect()
        if self._http.is_closed:
            raise Unreachable("the client is closed")
        target = "/".join(quote(part, safe="", errors="replace") for part in path)
        try:
            response = self._http.request(
                method, target, timeout=httpx.Timeout(timeout, connect=3), **more
            )
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(f"the catalog at {self.url} did not answer: {cause}") from None
        status = response.status_code
        if response.is_success or status == 304:
            return response
        try:
            said = f"{response.json()['error']:.300}"
        except (ValueError, KeyError, TypeError):
            # Not the catalog's own words, so a proxy or another program is at this address.
            raise Unreachable(f"{self.url} answered {status}, and not as a catalog") from None
        if status == 401:
            raise WrongToken(f"the catalog at {self.url} refused the token (401): {said}")
        if status == 404:
            raise NotFound(said)
        kind = Unreachable if status >= 500 or status in (408, 429) else Refused
        raise kind(f"the catalog at {self.url} answered {status}: {said}")

    def json(self, method: str, *path: str, **more: Any) -> dict[str, Any]:
        try:
            return dict(self.request(method, *path, **more).json())
        except (ValueError, TypeError):
            raise Unreachable(f"{self.url} did not answer as a catalog does") from None

    def close(self) -> None:
        self._http.close()
