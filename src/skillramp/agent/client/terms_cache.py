"""Fetches the terms of releases for the router, and keeps them on disk for an outage."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from skillramp.agent import cache
from skillramp.agent.http import Api, encode
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.skills import ReleaseTerms, Terms, TermsRequest

log = logging.getLogger("skillramp")

_RETRY_S = 10


class TermsCache:
    """It reads and fetches nothing until a route needs it. One thread may use it at a time."""

    def __init__(self, api: Api, file: Path) -> None:
        self._api, self._file = api, file
        self._held: dict[str, Terms] | None = None
        self._retry_at = 0.0
        self._has_warned = False

    def get(self, digests: Collection[str], *, may_ask: bool) -> Mapping[str, Terms]:
        """Returns as many of these releases' terms as can be had, and forgets all others."""
        before = self._read() if self._held is None else self._held
        held = {digest: before[digest] for digest in digests if digest in before}
        missing = [digest for digest in digests if digest not in held]
        if missing and may_ask and time.monotonic() >= self._retry_at:
            try:
                for start in range(0, len(missing), limits.BATCH_TERMS):
                    held |= self._fetch(missing[start : start + limits.BATCH_TERMS])
            except SkillrampError as error:
                self._retry_at = time.monotonic() + _RETRY_S
                log.debug("%s", error)
        if held.keys() != before.keys():
            with suppress(OSError):
                cache.write_with_digest(self._file, encode(ReleaseTerms(held)))
        self._held = held
        self._warn_once(sum(digest not in held for digest in missing))
        return held

    def forget(self) -> None:
        self._held = None
        with suppress(OSError):
            self._file.unlink()

    def _read(self) -> dict[str, Terms]:
        try:
            cached = cache.read_with_digest(cache.newest_copy(self._api, self._file.name))
            return msgspec.json.decode(cached, type=ReleaseTerms).terms
        except (OSError, ValueError, msgspec.DecodeError):
            return {}

    def _fetch(self, digests: list[str]) -> Mapping[str, Terms]:
        request, wait_s = TermsRequest(digests), limits.SESSION_WAIT_S
        return self._api.call(
            "POST", "terms", send=request, expect=ReleaseTerms, wait_s=wait_s
        ).terms

    def _warn_once(self, lacking: int) -> None:
        if lacking and not self._has_warned:
            log.warning(
                "the catalog has not sent the terms of every release (%d missing), so until it "
                "does, routing does not read their titles and SKILL.md bodies",
                lacking,
            )
        self._has_warned = bool(lacking)
