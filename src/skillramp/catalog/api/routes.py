"""A route is a typed function. Its types validate requests and generate the OpenAPI document."""

import gzip
import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, get_type_hints

import msgspec
from flask import Response, request
from werkzeug.datastructures import Headers

from skillramp.catalog.auth import access
from skillramp.core.errors import InvalidRequest

F = TypeVar("F", bound=Callable[..., Any])

JSON = "application/json"


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    audience: access.Audience
    function: Callable[..., Any]
    response: Any  # the type of the 200 response's JSON, or its media type if it is not JSON
    body: Any  # the type that the document gives for the request's JSON, or a tuple of them
    errors: Mapping[int, Any]  # responses whose JSON is not the usual {"error"}

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    def __call__(self, **arguments: Any) -> Response:
        """Handles a request, as Flask's view function."""
        try:
            if "body" in self.types:
                raw = request.get_data() or b"{}"
                arguments["body"] = msgspec.json.decode(raw, type=self.types["body"])
            if "query" in self.types:
                given = request.args.to_dict() if request.query_string else {}
                arguments["query"] = msgspec.convert(given, self.types["query"], strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidRequest(f"the request is not valid: {error}{_hint(error)}") from None
        result = self.function(access.current(), **arguments)
        if isinstance(result, Response):
            return result
        return Response(msgspec.json.encode(result), content_type=JSON)


def _hint(error: Exception) -> str:
    """Names NaN and Infinity, which Python's `json` writes although JSON does not have them."""
    stop = re.search(r"\(byte (\d+)\)\Z", str(error))
    if stop and request.get_data().startswith((b"NaN", b"Infinity"), int(stop[1])):
        return ". JSON has no NaN or Infinity: send finite numbers only"
    return ""


ROUTES: list[ApiRoute] = []


def route(
    method: str,
    path: str,
    audience: access.Audience,
    *,
    response: Any = None,
    body: Any = None,
    errors: Mapping[int, Any] | None = None,
) -> Callable[[F], F]:
    """Registers a function that takes the context, the path's parts and a typed `body` or `query`.

    The function returns data, or a `Response` that `response` describes.
    """

    def register(function: F) -> F:
        ROUTES.append(ApiRoute(method, path, audience, function, response, body, errors or {}))
        return function

    return register


class _RawResponse(Response):
    """Sends its headers as given. Werkzeug's copy of them takes a sixth of a request's time."""

    default_mimetype = None

    def get_wsgi_headers(self, environ: Any) -> Headers:
        return self.headers


@dataclass(frozen=True)
class EncodedJson:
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
            return _RawResponse(status=304, headers=headers)
        if request.accept_encodings["gzip"]:
            headers["Content-Encoding"] = "gzip"
            return _RawResponse(self.compressed, content_type=JSON, headers=headers)
        return Response(gzip.decompress(self.compressed), content_type=JSON, headers=headers)
