"""How a command reaches the catalog: the server that SKILLRAMP_URL names, or else its own state."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import httpx

from skillramp.errors import NotFound, Refused, SkillrampError

_FAILURES = {401: SkillrampError, 403: Refused, 404: NotFound, 409: Refused}


class Api:
    def __init__(self, root: Path) -> None:
        url, token = (os.environ.get(f"SKILLRAMP_{name}", "").strip() for name in ("URL", "TOKEN"))
        if not url:
            from skillramp.catalog.in_process import transport

            self.http = httpx.Client(transport=transport(root), base_url="http://local")
        elif not (token.isascii() and token.isprintable()):
            raise SkillrampError("SKILLRAMP_TOKEN is not a token: it holds other characters")
        else:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            try:
                self.http = httpx.Client(base_url=url, headers=headers, timeout=300)
            except httpx.InvalidURL:
                raise SkillrampError("SKILLRAMP_URL is not an address") from None
        click.get_current_context().call_on_close(self.http.close)

    def get(self, *path: str, **query: Any) -> Any:
        return self.send("GET", *path, params={k: v for k, v in query.items() if v is not None})

    def post(self, *path: str, **body: Any) -> Any:
        return self.send("POST", *path, json=body)

    def send(self, method: str, *path: str, **options: Any) -> Any:
        where = self.http.base_url.copy_with(userinfo=b"")
        route = "/".join(quote(part, safe="", errors="replace") for part in path)
        try:
            answer = self.http.request(method, f"/api/v1/{route}", **options)
            data = answer.json()
        except httpx.HTTPError as error:
            raise SkillrampError(f"cannot reach {where}: {error}") from None
        except ValueError:
            raise SkillrampError(f"{where} does not answer as a skillramp catalog does") from None
        if answer.is_success:
            return data
        hint = ": check SKILLRAMP_TOKEN" if answer.status_code == 401 else ""
        raise _FAILURES.get(answer.status_code, SkillrampError)(f"{data.get('error')}{hint}")
