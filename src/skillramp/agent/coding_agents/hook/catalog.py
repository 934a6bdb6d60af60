"""The hook's connection to the catalog, which gives up in time and remembers why."""

from collections.abc import Callable
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from skillramp.agent.coding_agents.hook.deadline import TimeBudget
from skillramp.agent.credentials import Credentials
from skillramp.agent.http import Api, WrongToken
from skillramp.core import limits
from skillramp.core.errors import NotFound, SkillrampError

T = TypeVar("T")


class Catalog:
    """After one request has failed, no other is made."""

    def __init__(self, credentials: Credentials, budget: TimeBudget) -> None:
        self.credentials, self.budget = credentials, budget
        # The socket's timeout is a little longer, so that the budget ends a request that hangs.
        self.api = Api(*credentials, timeout=max(limits.HOOK_WAIT_S, budget.left) + 0.1)
        self.failure: Exception | None = None

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Returns what `work` returns, or None if the catalog failed."""
        if self.failure is None:
            try:
                return self.budget.run(work)
            except (SkillrampError, TimeoutError) as error:
                self.failure = error
        return None

    def check_in(self, request: dict[str, Any]) -> dict[str, Any] | None:
        def ask() -> dict[str, Any]:
            try:
                response = self.api.post("check-in", **request)
            except NotFound:
                raise SkillrampError("the catalog is too old for coding agents") from None
            if not isinstance(response.get("skills"), dict):
                raise self.api.not_a_catalog()
            return dict(response)

        return self.attempt(ask)

    def advice(self) -> str | None:
        """Returns one line on why skills may be missing or out of date."""
        log_in = f"run `skillramp login {self.api.url}`"
        is_refused = isinstance(self.failure, WrongToken)
        if not self.credentials.token and (is_refused or self.failure is None):
            return f"you have no token, so your team's skills may be missing: {log_in}."
        if is_refused:
            return f"the catalog refused your token, so skills stay as they are: {log_in}."
        return f"skills stay as they are for now: {self.failure}." if self.failure else None

    def direct_url(self) -> str:
        """Returns the catalog's address if a plain socket reaches it as httpx would, or else ""."""
        url = urlsplit(self.credentials.url)
        proxied = getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.netloc)
        return "" if proxied or url.username else self.credentials.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
