"""Splits a long list into pages, and builds links that keep the rest of the query."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from flask import g, request
from werkzeug.exceptions import BadRequest, NotFound

from skillramp.catalog.site.language import gettext

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    last: int
    total: int

    @property
    def nearby(self) -> list[int]:
        wanted = {1, self.number - 1, self.number, self.number + 1, self.last}
        return sorted(number for number in wanted if 1 <= number <= self.last)


def page_of(rows: Sequence[T], size: int = 25) -> Page[T]:
    if "exported" in g:  # a static file has no query, so it holds the whole list
        return Page(rows, 1, 1, len(rows))
    number, last = whole_number("page", 1), max(1, -(-len(rows) // size))
    if number > last:
        raise NotFound(
            gettext("There is no page %(page)s. The last is page %(last)s.", page=number, last=last)
        )
    return Page(rows[(number - 1) * size : number * size], number, last, len(rows))


def whole_number(name: str, default: int, most: int = 10**9) -> int:
    text = request.args.get(name, "").strip()
    if text and not (re.fullmatch(r"\d{1,10}", text) and 1 <= int(text) <= most):
        raise BadRequest(
            gettext(
                "“%(name)s” takes a whole number from 1 to %(most)s, not “%(text)s”.",
                name=name,
                most=format(most, ","),
                text=text[:40],
            )
        )
    return int(text) if text else default


def here(**changes: object) -> str:
    """Returns this page's query string with some values changed. None removes a value."""
    merged = request.args.to_dict() | changes
    return "?" + urlencode({name: value for name, value in merged.items() if value})
