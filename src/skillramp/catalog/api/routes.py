"""A route is a typed function. Its types check requests and also write the OpenAPI document."""

import gzip
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, get_type_hints

import msgspec
from flask import Response, request
from werkzeug.datastructures import Headers
from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth import access

F = TypeVar("F", bound=Callable[..., Any])

JSON = "application/json"


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    rule: access.Rule
    function: Callable[..., Any]
    answer: Any  # the type of the 200 answer's JSON, or the media type of one that is not JSON
    body: Any  # the type that the document gives for the request's JSON, or a tuple of them
    errors: Mapping[int, Any]  # answers whose JSON is not the usual {"error"}

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @property
    def view(self) -> Callable[..., Response]:
        @access.open_to(self.rule)
        def view(**arguments: Any) -> Response:
            try:
                if "body" in self.types:
                    raw = request.get_data() or b"{}"
                    arguments["body"] = msgspec.json.decode(raw, type=self.types["body"])
                if "query" in self.types:
                    given = request.args.to_dict() if request.query_string else {}
                    arguments["query"] = msgspec.convert(given, self.types["query"], strict=False)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise BadRequest(f"the request is not valid: {error}") from None
            answer = self.function(access.current(), **arguments)
            if isinstance(answer, Response):
                return answer
            return Response(msgspec.json.encode(answer), content_type=JSON)

        return view


ROUTES: list[ApiRoute] = []


def route(
    method: str,
    path: str,
    rule: access.Rule,
    *,
    answer: Any = None,
    body: Any = None,
    errors: Mapping[int, Any] | None = None,
) -> Callable[[F], F]:
    """The function takes the context, the path's parts, and any typed `body` or `query`.

    It returns data, or a `Response` that `answer` describes.
    """

    def register(function: F) -> F:
        ROUTES.append(ApiRoute(method, path, rule, function, answer, body, errors or {}))
        return function

    return register


class _AsItIs(Response):
    """Werkzeug would copy and correct the headers, in a sixth of the whole request's time."""

    default_mimetype = None

    def get_wsgi_headers(self, environ: Any) -> Headers:
        return self.headers


@dataclass(frozen=True)
class Prepared:
    """JSON that is encoded and compressed once, and then sent many times."""

    compressed: bytes
    etag: str

    @classmethod
    def of(cls, data: Any) -> Self:
        encoded = msgspec.json.encode(data)
        return cls(gzip.compress(encoded, 3), f'"{hashlib.sha256(encoded).hexdigest()[:24]}"')

    def response(self) -> Response:
        headers = {
            "ETag": self.etag,
            "Vary": "Accept-Encoding, Authorization",
            "Cache-Control": "private, no-cache",
        }
        if self.etag in request.environ.get("HTTP_IF_NONE_MATCH", ""):
            return _AsItIs(status=304, headers=headers)
        if request.accept_encodings["gzip"]:
            headers["Content-Encoding"] = "gzip"
            return _AsItIs(self.compressed, content_type=JSON, headers=headers)
        return Response(gzip.decompress(self.compressed), content_type=JSON, headers=headers)
