"""Runs a skill of type service, by making the one HTTP request that its manifest declares."""

import json
import os
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib import request as http
from urllib.parse import quote, urlencode, urlsplit

from skillramp.core import limits
from skillramp.core.skill import templates
from skillramp.core.skill.result import SkillError

# The service understood and said no. Any other status is its fault, or that of the credentials.
_REFUSALS = {400, 404, 409, 410, 422}


def call(service: Mapping[str, Any], declared: list[str], params: dict[str, Any]) -> Any:
    env = {}
    for name in (path[4:] for path in templates.references(service) if path.startswith("env.")):
        if name not in declared:
            raise SkillError(f"The manifest must list {name} in access.env.", "INTERNAL_ERROR")
        if name not in os.environ:
            raise SkillError(f"The host has not set the variable {name}.", "UNAVAILABLE")
        env[name] = os.environ[name]
    request = _build(service, templates.workspace(params, env=env))
    status, body = _send(request)
    if not 200 <= status < 300:
        if status in _REFUSALS:
            raise SkillError(f"The service answered {status}: {body[:300]}".rstrip(": "))
        raise SkillError(f"The service answered {status}.", "DEPENDENCY_ERROR")
    try:
        return json.loads(body or "{}")
    except ValueError:
        return {"text": body}


def _build(service: Mapping[str, Any], values: Mapping[str, Any]) -> http.Request:
    url = _address(service["url"], values)
    query = [
        (name, templates.as_text(item))
        for name, value in templates.fill(service.get("query", {}), values).items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    if query:
        url += ("&" if "?" in url else "?") + urlencode(query)
    request = http.Request(url, method=service.get("method", "GET"))
    request.add_header("Accept", "application/json")
    request.add_header("User-Agent", "skillramp")
    if "body" in service:
        request.data = json.dumps(templates.fill(service["body"], values)).encode()
        request.add_header("Content-Type", "application/json")
    for name, value in templates.fill(service.get("headers", {}), values).items():
        text = templates.as_text(value)
        if any(letter < " " for letter in text):
            message = f"The value for the header {name} must be one line of text."
            raise SkillError(message, "INVALID_INPUT")
        request.add_header(name, text.encode().decode("latin-1"))
    return request


def _address(template: str, values: Mapping[str, Any]) -> str:
    def text_for(path: str, placeholder: str | None = None) -> str:
        text = templates.as_text(templates.value_of(values, path))
        return text if path.startswith("env.") else placeholder or quote(text, safe="")

    url = templates.substitute(template, text_for)
    shape = urlsplit(templates.substitute(template, lambda path: text_for(path, "\0")))
    if shape.scheme not in ("http", "https") or "\0" in shape.netloc:
        message = "service.url must start with http(s) and a host that no parameter chooses."
        raise SkillError(message, "INTERNAL_ERROR")
    for segment, written in zip(urlsplit(url).path.split("/"), shape.path.split("/"), strict=True):
        if "\0" in written and segment in ("", ".", ".."):
            message = "A parameter in the address must not be empty, `.` or `..`."
            raise SkillError(message, "INVALID_INPUT")
    return quote(url, safe="%/:?&=@!$'()*+,;[]~")


def _send(request: http.Request) -> tuple[int, str]:
    # No handler for redirects, which would carry the secret headers to another host.
    opener = http.OpenerDirector()
    for handler in (http.ProxyHandler(), http.HTTPHandler(), http.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(request) as response:
            body = response.read(limits.CALL_DATA_BYTES + 1)
            if len(body) > limits.CALL_DATA_BYTES:
                message = f"The service's answer is over {limits.CALL_DATA_BYTES >> 20} MiB."
                raise SkillError(message, "INVALID_OUTPUT")
            if response.length:
                raise SkillError("The service's answer was cut short.", "DEPENDENCY_ERROR")
            charset = response.headers.get_content_charset("utf-8-sig")
            return response.status, body.decode(charset, "replace")
    except (OSError, HTTPException) as error:
        cause = type(getattr(error, "reason", error)).__name__
        raise SkillError(f"The service did not answer ({cause}).", "DEPENDENCY_ERROR") from None
